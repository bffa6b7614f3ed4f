"""Read a model once, so that a job keeps it whatever happens to its folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from stacking.credentials import without_credentials
from stacking.errors import InputError
from stacking.model.stack import MODEL_FILE, Stack
from stacking.storage.locations import Location, filesystem, inside, real_name
from stacking.storage.parts import read_bytes, write_bytes
from stacking.storage.publishing import output_at


@dataclass
class LoadedModel:
    url: str  # without credentials, so it may be shown and stored
    stack: Stack
    hash: str
    address: str = field(default="", repr=False)  # the URL that opens it

    def read_side_file(self, name: str) -> bytes:
        return read_bytes(inside(self.address, name))


def model_file(location: Location) -> str | None:
    """The URL of a model's file, given that or its folder. None if there is no model."""
    url = real_name(location)
    system, path = filesystem(url)
    if without_credentials(url).endswith(".npz") and system.isfile(path):
        return url
    if system.isfile(inside(path, MODEL_FILE)):
        return inside(url, MODEL_FILE)
    return None


def load_model(location: Location, trusted: Sequence[str] = ()) -> LoadedModel:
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
    return LoadedModel(
        url=without_credentials(folder),
        stack=Stack.from_bytes(data, without_credentials(url), trusted),
        hash=hashlib.sha256(data).hexdigest(),
        address=folder,
    )


def save_model(stack: Stack, location: Location) -> None:
    data = stack.to_bytes()
    with output_at(location, "model").opened() as output:
        staged = f"{output.staging()}/model.part"
        write_bytes(staged, data)
        output.publish({MODEL_FILE: staged}, {"model_hash": hashlib.sha256(data).hexdigest()})
