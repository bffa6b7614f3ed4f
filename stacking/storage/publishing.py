"""Output is whole or absent: it is staged beside its place, and then put there in one step.

Jobs import all that they need for this from here. The kinds of output are in `outputs`.
"""

import os
import re
from collections.abc import Sequence
from glob import has_magic

from fsspec.utils import glob_translate

from stacking.credentials import without_credentials
from stacking.errors import InputError
from stacking.storage.locations import Location, filesystem, is_local, names_in, real_name
from stacking.storage.outputs.base import Output
from stacking.storage.outputs.local_folder import LocalFolder
from stacking.storage.outputs.manifests import MANIFEST, read_manifest
from stacking.storage.outputs.object_folder import ObjectFolder
from stacking.storage.outputs.single_file import SingleFile

__all__ = [
    "MANIFEST",
    "Output",
    "SingleFile",
    "output_at",
    "read_manifest",
    "real_name",
    "refuse_overlap",
]


def output_at(location: Location, kind: str, single_file: bool = False) -> Output:
    """The right kind of output for a place. `kind` is "model" or "scores"."""
    if kind == "model":
        _refuse_link_to_model(location)
    if single_file:
        return SingleFile(location, kind)
    system, _ = filesystem(location)
    if is_local(system):
        return LocalFolder(location, kind)
    return ObjectFolder(location, kind)


def _refuse_link_to_model(location: Location) -> None:
    """A link such as `models/current` names a model that is in use, and the one to roll back to."""
    system, path = filesystem(location)
    if not is_local(system) or not os.path.islink(os.path.normpath(path)):
        return
    if names_in(path):
        raise InputError(
            f"{location} is a link to {real_name(location)}, whose model would be lost. "
            "Save to a new folder and then move the link, "
            "or name that folder itself to replace it."
        )


def refuse_overlap(out: Location, inputs: Sequence[Location]) -> None:
    """An output around an input would replace it. One inside it would be read as input later."""
    target = without_credentials(real_name(out))
    for location in inputs:
        source = without_credentials(real_name(location))
        is_nested = f"{target}/".startswith(f"{source}/") or source.startswith(f"{target}/")
        if is_nested or (has_magic(source) and _would_match(source, target)):
            raise InputError(
                f"The output {out} overlaps the input {location}. Choose another --out."
            )


def _would_match(pattern: str, out: str) -> bool:
    """Whether a glob would find the output, a file in it, or a folder above it."""
    steps = out.split("/")
    if not out.lower().endswith(".csv"):
        steps.append("part-0.parquet")
    matcher = re.compile(glob_translate(pattern))
    return any(matcher.match("/".join(steps[: depth + 1])) for depth in range(len(steps)))
