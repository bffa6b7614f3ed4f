"""Read a model once, so that a job keeps it whatever happens to its folder."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stacking.credentials import without_credentials
from stacking.errors import InputError
from stacking.model.stack import MODEL_FILE, Stack
from stacking.storage.locations import Location, filesystem, inside, real_name
from stacking.storage.parts import read_bytes, write_bytes
from stacking.storage.publishing import output_at

METRICS_FILE = "metrics.json"

# Given a model's URL and its hash, the files that go beside it, by name.
SideFiles = Callable[[str, str], Mapping[str, bytes]]


@dataclass
class LoadedModel:
    url: str  # without credentials, so it may be shown and stored
    stack: Stack
    hash: str
    address: str = field(default="", repr=False)  # the URL that opens it

    def metrics(self) -> dict[str, Any] | None:
        """Those of its training, if they are beside it."""
        folder = self.address
        if self.url.endswith(f"/{MODEL_FILE}"):
            folder = folder.replace(f"/{MODEL_FILE}", "")
        try:
            metrics = json.loads(read_bytes(inside(folder, METRICS_FILE)))
        except (OSError, ValueError):
            return None
        if isinstance(metrics, dict) and metrics.get("model_hash") == self.hash:
            return metrics
        return None


def model_file(location: Location) -> str | None:
    """The URL of a model's file, given that or its folder. None if there is no model."""
    url = real_name(location)
    system, path = filesystem(url)
    if without_credentials(url).endswith(".npz") and system.isfile(path):
        return url
    if system.isfile(inside(path, MODEL_FILE)):
        return inside(url, MODEL_FILE)
    return None


def load_model(location: Location, trusted: Sequence[str] = (), exact: bool = False) -> LoadedModel:
    """With `exact`, its stack has no screen."""
    folder = real_name(location)  # once, since a link may be moved at any time
    try:
        url = model_file(folder)
        if url is None:
            raise InputError(
                f"There is no model at {location}: it has no {MODEL_FILE}. "
                "Name a folder that `stacking train` wrote."
            )
        data = read_bytes(url)
    except OSError as error:
        raise InputError(f"Cannot read the model at {location}: {error}.") from None
    stack = Stack.from_bytes(data, without_credentials(url), trusted)
    if exact and stack.is_booster_alone:
        raise InputError(
            f"{without_credentials(folder)} holds only a small booster, as its recipe has "
            'screen = "alone". Leave out --exact, or train without that.'
        )
    return LoadedModel(
        url=without_credentials(folder),
        stack=stack.exact() if exact else stack,
        hash=hashlib.sha256(data).hexdigest(),
        address=folder,
    )


def save_model(stack: Stack, location: Location, side_files: SideFiles | None = None) -> None:
    files = {MODEL_FILE: stack.to_bytes()}
    model_hash = hashlib.sha256(files[MODEL_FILE]).hexdigest()
    with output_at(location, "model").opened() as output:
        if side_files:
            files.update(side_files(output.url, model_hash))
        folder = output.staging()
        staged = {name: f"{folder}/{name}.part" for name in files}
        for name, content in files.items():
            write_bytes(staged[name], content)
        output.publish(staged, {"model_hash": model_hash})
