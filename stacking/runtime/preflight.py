"""Checks of a cluster before any work: its versions, and the paths that its workers see."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from typing import Any

from stacking.errors import InputError
from stacking.runtime.link import Link
from stacking.tables.files import filesystem

LEARNERS = ("scikit-learn", "lightgbm", "xgboost")
OPTIONAL = ("xgboost",)


def _refuse_differences(ours: dict[str, str], scheduler: Any, workers: dict[str, Any]) -> None:
    # The scheduler counts too, since it unpickles tasks.
    members = {f"Worker {address}": theirs for address, theirs in workers.items()} | {"The scheduler": scheduler}
    for member, theirs in members.items():
        if isinstance(theirs, Exception):
            raise InputError(f"{member} cannot run our code ({theirs}). Install the same packages on every machine.")
        for name, version in ours.items():
            if theirs.get(name, version if name in OPTIONAL else None) != version:
                raise InputError(
                    f"{member} has {f'{name} {theirs[name]}' if name in theirs else f'no {name}'}, "
                    f"and this machine has {name} {version}. Install the same on both."
                )


def _basics(report: dict[str, Any]) -> dict[str, str]:
    return {
        "Python": ".".join(report["host"]["python"].split(".")[:2]),
        "distributed": report["packages"]["distributed"],
    }


def check_versions(link: Link, libraries: Sequence[str] = LEARNERS) -> None:
    def versions() -> dict[str, str]:  # local, so that it travels to machines that lack this package
        found = {}
        for name in libraries:
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
        with suppress(ImportError, AttributeError):
            found["dask-stacking"] = __import__("stacking").__version__
        return found

    # First without sending code, which would crash another Python.
    client, python = link.client, "{}.{}".format(*sys.version_info)
    reports = link.ask(lambda: client.scheduler.broadcast(msg={"op": "versions"}, on_error="ignore"))
    _refuse_differences(
        {"Python": python, "distributed": sys.modules["distributed"].__version__},
        _basics(link.ask(lambda: client.scheduler.versions())),
        {address: _basics(report) for address, report in reports.items()},
    )
    _refuse_differences(versions(), link.ask(partial(client.run_on_scheduler, versions)), link.on_each_worker(versions))


def _can_see(url: str) -> bool:
    with suppress(OSError):
        system, path = filesystem(url)
        return bool(system.exists(path))
    return False


def check_paths(link: Link, urls: Sequence[str]) -> None:
    for url in urls:
        for worker, answer in link.on_each_worker(_can_see, url).items():
            if answer is not True:
                reason = f" ({answer})" if answer else ""
                raise InputError(
                    f"Worker {worker} cannot see {url}{reason}. Use storage that all workers share, at one path."
                )
