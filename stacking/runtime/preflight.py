"""Checks of a cluster, and of each worker that joins it: versions, and the paths that it sees."""

import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import Any

from distributed import get_worker

from stacking.errors import InputError
from stacking.runtime.link import Link
from stacking.storage.files import filesystem

LEARNERS = ("scikit-learn", "lightgbm", "xgboost")
OPTIONAL = ("xgboost",)
Versions = tuple[tuple[str, str], ...]  # each library's name and version


def _named(workers: dict[str, Any]) -> dict[str, Any]:
    return {f"Worker {address}": answer for address, answer in workers.items()}


def _refuse_differences(ours: dict[str, str], members: dict[str, Any]) -> None:
    for member, theirs in members.items():
        if isinstance(theirs, Exception):
            raise InputError(
                f"{member} cannot run our code ({theirs}). Install the same packages on every machine."
            )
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


def _version_reader(libraries: Sequence[str]) -> Callable[[], dict[str, str]]:
    def versions() -> dict[
        str, str
    ]:  # local, so that it travels to machines that lack this package
        found = {}
        for name in libraries:
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
        with suppress(ImportError, AttributeError):
            found["dask-stacking"] = __import__("stacking").__version__
        return found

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
    reports = link.ask_each(workers, broadcast)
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
                    f"Worker {worker} cannot see {url}{reason}. Use storage that all workers share, at one path."
                )
