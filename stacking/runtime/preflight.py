"""Checks of a cluster, and of each worker that joins it: versions, and the paths that it sees."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import TypeVar

from distributed import get_worker

from stacking.errors import InputError
from stacking.runtime.health import Report
from stacking.runtime.link import Link
from stacking.storage.locations import filesystem

LEARNERS = ("scikit-learn", "lightgbm", "xgboost")
OPTIONAL = ("xgboost",)
Versions = tuple[tuple[str, str], ...]  # each library's name and version
Answer = TypeVar("Answer")


def _named(workers: Mapping[str, Answer]) -> dict[str, Answer]:
    return {f"Worker {address}": answer for address, answer in workers.items()}


def _refuse_differences(
    ours: dict[str, str], members: Mapping[str, dict[str, str] | Exception]
) -> None:
    for member, theirs in members.items():
        if isinstance(theirs, Exception):
            raise InputError(
                f"{member} cannot run our code ({theirs}). "
                "Install the same packages on every machine."
            )
        for name, version in ours.items():
            if name in theirs:
                if theirs[name] == version:
                    continue
                installed = f"{name} {theirs[name]}"
            elif name in OPTIONAL:
                continue
            else:
                installed = f"no {name}"
            raise InputError(
                f"{member} has {installed}, and this machine has {name} {version}. "
                "Install the same on both."
            )


def _basics(report: Report) -> dict[str, str]:
    return {
        "Python": ".".join(report["host"]["python"].split(".")[:2]),
        "distributed": report["packages"]["distributed"],
    }


def _version_reader(libraries: Sequence[str]) -> Callable[[], dict[str, str]]:
    """A local function is pickled whole, so it also runs on a machine that lacks this package."""

    def versions() -> dict[str, str]:
        installed = {}
        for name in libraries:
            with suppress(metadata.PackageNotFoundError):
                installed[name] = metadata.version(name)
        with suppress(ImportError, AttributeError):
            installed["dask-stacking"] = __import__("stacking").__version__
        return installed

    return versions


def check_versions(
    link: Link,
    workers: Collection[str],
    libraries: Sequence[str] = LEARNERS,
) -> Versions:
    """Return ours. The scheduler counts too, since it unpickles tasks."""
    # First without sending code, which would crash another Python.
    client = link.client
    broadcast = partial(client.scheduler.broadcast, msg={"op": "versions"}, on_error="ignore")
    reports: dict[str, Report] = link.ask_each(workers, broadcast)
    reports = _named(reports) | {"The scheduler": link.ask_scheduler("versions")}
    basics = {
        "Python": "{}.{}".format(*sys.version_info),
        "distributed": sys.modules["distributed"].__version__,
    }
    _refuse_differences(basics, {member: _basics(report) for member, report in reports.items()})

    versions = _version_reader(libraries)
    members = _named(link.on_workers(workers, versions))
    members["The scheduler"] = link.ask(partial(client.run_on_scheduler, versions))
    ours = versions()
    _refuse_differences(ours, members)
    return tuple(ours.items())


@cache
def check_this_worker(driver_versions: Versions) -> None:
    """A late worker gets tasks before the driver hears of it, and must not save a fit meanwhile."""
    answers = {get_worker().address: _version_reader(LEARNERS)()}
    _refuse_differences(dict(driver_versions), _named(answers))


def can_see(url: str) -> bool:
    with suppress(OSError):
        system, path = filesystem(url)
        return bool(system.exists(path))
    return False


def check_paths(link: Link, workers: Collection[str], urls: Collection[str]) -> None:
    for url in urls:
        for worker, answer in link.on_workers(workers, can_see, url).items():
            if answer is not True:
                reason = f" ({answer})" if answer else ""
                raise InputError(
                    f"Worker {worker} cannot see {url}{reason}. "
                    "Use storage that all workers share, at one path."
                )
