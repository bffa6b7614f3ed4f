"""The model format: archives that hold only tagged records, and that say their version.

A model is one such archive, and each of its segments is another inside it.
"""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stacking.errors import InputError

# A form can be loaded once its module is imported, so each module of forms has a line here.
from stacking.model import (  # noqa: F401
    bins,
    embedded,
    frame,
    gaussians,
    generated,
    kernel,
    layers,
    neighbours,
    opaque,
    outputs,
    screen,
    transforms,
    trees,
)
from stacking.model.records import TAGGED_RECORDS, Archive, Array, Fields, Flattened, Record
from stacking.model.upgrades import FORMAT_VERSION, upgrade

_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    RuntimeError,
)


def write_archive(value: object) -> bytes:
    flattened = Flattened(value)
    for kind in flattened.record_types:
        if kind.stored_name not in TAGGED_RECORDS:
            raise TypeError(f"{kind.__name__} has no tag, so it cannot be in a model file.")
    return flattened.to_bytes(FORMAT_VERSION)


def read_archive(data: bytes | Array, name: str, trusted: Sequence[str] = ()) -> Any:
    """What an archive of this format or an older one holds, in today's records."""
    with refusing_damage(name):
        archive = Archive(data)
        if archive.version > FORMAT_VERSION:
            raise InputError(
                f"{name} has model format {archive.version}, "
                f"and this release reads up to {FORMAT_VERSION}. Upgrade dask-stacking."
            )

        def make_record(tag: str, fields: Fields) -> Record:
            tag, fields = upgrade(archive.version, tag, fields)
            return TAGGED_RECORDS[tag](**fields)

        return archive.build(make_record, trusted)


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Whatever goes wrong with the content of a model file becomes one message."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(
            f"{name} is damaged or is not a model. Restore it from a copy, or train again."
        ) from error
