"""Read a model once, so that a job keeps it whatever happens to its folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from stacking.errors import InputError
from stacking.model.stack import MODEL_FILE, Stack
from stacking.tables.files import Location, filesystem
from stacking.tables.parts import read_bytes, write_bytes
from stacking.tables.publishing import output_at, real_name
from stacking.tasks import Threads


@dataclass
class LoadedModel:
    url: str
    stack: Stack
    hash: str


def model_file(location: Location) -> str | None:
    """Given a model's folder or its file."""
    url = real_name(location)
    system, path = filesystem(url)
    if system.isfile(f"{path}/{MODEL_FILE}"):
        return f"{url}/{MODEL_FILE}"
    return url if url.endswith(".npz") and system.isfile(path) else None


def load_model(location: Location, trusted: Sequence[str] = ()) -> LoadedModel:
    folder = real_name(location)  # once, since a link may be moved at any time
    try:
        if (url := model_file(folder)) is None:
            raise InputError(
                f"There is no model at {location}: it has no {MODEL_FILE}. Name a folder that `stacking train` wrote."
            )
        data = read_bytes(url)
    except OSError as error:
        raise InputError(f"Cannot read the model at {location}: {error}.") from error
    return LoadedModel(folder, Stack.from_bytes(data, url, trusted), hashlib.sha256(data).hexdigest())


def save_model(stack: Stack, location: Location) -> None:
    data = stack.to_bytes()
    with output_at(location, "model").opened() as output:
        write_bytes(staged := f"{output.staging(Threads(1))}/model.part", data)
        output.publish({MODEL_FILE: staged}, {"model_hash": hashlib.sha256(data).hexdigest()})
