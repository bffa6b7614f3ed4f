r"""Start workers as SLURM jobs, run one command against them, and give the nodes back.

python cluster/slurm.py --jobs 4 --cores 16 --memory 64GB \
    dask-submit train /data/history --target fraud --out /data/m
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile

import dask
from dask_jobqueue import SLURMCluster

HTTP = "127.0.0.1:0"  # TLS does not cover Dask's HTTP servers
# A worker exits when its connection times out, and the queue would not start another.
TCP_TIMEOUT = "600s"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cores", type=int, default=8, help="of each job")
    parser.add_argument("--memory", default="32GB", help="of each job")
    parser.add_argument("--walltime", default="02:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network that the nodes share, such as ib0")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = vars(parser.parse_args())
    jobs, command = options.pop("jobs"), options.pop("command")
    if not command:
        parser.error("name a command to run")

    with (
        dask.config.set({"distributed.comm.timeouts.tcp": TCP_TIMEOUT}),
        tempfile.TemporaryDirectory(
            prefix=".dask-keys-", dir=os.getcwd()
        ) as keys,  # the nodes must see it
        SLURMCluster(
            **options,
            processes=options["cores"],
            security=True,
            shared_temp_directory=keys,
            scheduler_options={"dashboard": False, "dashboard_address": HTTP},
            job_script_prologue=[
                *dask.config.get("jobqueue.slurm.job-script-prologue"),
                f"export DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP={TCP_TIMEOUT}",
            ],
            worker_extra_args=["--no-dashboard", "--dashboard-address", HTTP],
        ) as cluster,
    ):
        cluster.scale(jobs=jobs)
        tls = cluster.security.get_tls_config_for_role("client")
        environment = os.environ | {
            "DASK_SCHEDULER_ADDRESS": cluster.scheduler_address,
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": tls["ca_file"],
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": tls["cert"],
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": tls["key"],
        }
        job = subprocess.Popen(command, env=environment, start_new_session=True)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: job.send_signal(received))
        status = job.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
