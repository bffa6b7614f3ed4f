"""Records: dataclasses of JSON values and arrays, which are stored and loaded without running code.

An archive is an .npz file of a `version`, a `header` and one flat array for each dtype. The header
is JSON. It lists records and slices of those arrays, each after all that it refers to.
"""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import xxhash
from numpy.typing import NDArray

Array = NDArray[Any]
Fields = dict[str, Any]  # a record's values, by the names of its fields

ARRAY_TAG = "array"
UNVERSIONED = 0

TAGGED_RECORDS: dict[str, type["Record"]] = {}
_ALL_RECORDS: dict[str, type["Record"]] = {}


@dataclass(eq=False)
class Record:
    """A record that may be in a model file has a tag: `class Trees(Form, tag="trees")`.

    The tag and the names of the fields are the model format. A record with no tag is stored under
    its import path, which is enough for work in progress, such as checkpoints.
    """

    stored_name: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        cls.stored_name = tag or _import_path(cls)
        if tag:
            holder = TAGGED_RECORDS.get(tag, cls)
            if tag == ARRAY_TAG or _import_path(holder) != _import_path(cls):
                raise TypeError(f"The tag {tag!r} is taken. Give {cls.__name__} another.")
            TAGGED_RECORDS[tag] = cls
        _ALL_RECORDS[cls.stored_name] = cls

    def stored(self) -> Fields:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def restore(self, trusted: Sequence[str]) -> None:
        """Called on unpacking. Raises ValueError if the fields are not safe to use."""


def _import_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {what}")


def within(indices: Array, size: int) -> bool:
    """Whether these are integers that can index an array of that size."""
    if indices.dtype.kind not in "iu":
        return False
    return indices.size == 0 or (indices.min() >= 0 and indices.max() < size)


class Flattened:
    """A value as a header, and as the cells of its arrays. Shared objects stay shared."""

    def __init__(self, value: object) -> None:
        self.cells_by_dtype: dict[str, list[Array]] = defaultdict(list)
        self.record_types: set[type[Record]] = set()
        self._cell_counts: dict[str, int] = defaultdict(int)
        self._entries: list[tuple[str, object]] = []
        self._places_by_id: dict[int, int] = {}
        self._kept_alive: list[object] = []  # so that no id is used twice
        header = {"root": self._flatten(value), "objects": self._entries}
        self.header = json.dumps(header, separators=(",", ":")).encode()

    def _flatten(self, value: object) -> object:
        if isinstance(value, np.ndarray | Record):
            return {"ref": self._place_of(value)}
        if isinstance(value, list | tuple):
            return [self._flatten(item) for item in value]
        if isinstance(value, dict):
            return {"map": {key: self._flatten(item) for key, item in value.items()}}
        if isinstance(value, np.generic):
            return value.item()
        return value

    def _place_of(self, value: Array | Record) -> int:
        if id(value) not in self._places_by_id:
            if isinstance(value, Record):
                self._add_record(value)
            else:
                self._add_array(value)
            self._places_by_id[id(value)] = len(self._entries) - 1
            self._kept_alive.append(value)
        return self._places_by_id[id(value)]

    def _add_record(self, record: Record) -> None:
        content = {name: self._flatten(value) for name, value in record.stored().items()}
        self._entries.append((record.stored_name, content))
        self.record_types.add(type(record))

    def _add_array(self, array: Array) -> None:
        dtype = array.dtype.str[1:]
        start = self._cell_counts[dtype]
        self._entries.append((ARRAY_TAG, [dtype, start, array.size, array.shape]))
        self.cells_by_dtype[dtype].append(array.ravel())
        self._cell_counts[dtype] += array.size

    def to_bytes(self, version: int) -> bytes:
        pools: dict[str, Any] = {
            dtype: np.concatenate(parts) for dtype, parts in self.cells_by_dtype.items()
        }
        out = io.BytesIO()
        np.savez(out, version=version, header=np.frombuffer(self.header, np.uint8), **pools)
        return out.getvalue()


class Archive:
    """Stored bytes, opened, with no record built yet."""

    def __init__(self, data: bytes | Array) -> None:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:  # type: ignore[arg-type]
            self._arrays = dict(archive)
        self.version = int(self._arrays["version"])

    def build(self, make_record: Callable[[str, Fields], Record], trusted: Sequence[str]) -> Any:
        """The stored value. `make_record` is given each record's stored name and its fields."""
        header = json.loads(self._arrays["header"].tobytes())
        objects: list[Array | Record] = []

        def resolve(value: object) -> object:
            if isinstance(value, list):
                return [resolve(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "ref" in value:
                return objects[value["ref"]]
            return {key: resolve(item) for key, item in value["map"].items()}

        for name, content in header["objects"]:
            if name == ARRAY_TAG:
                dtype, start, size, shape = content
                objects.append(self._arrays[dtype][start : start + size].reshape(shape))
            else:
                record = make_record(name, {key: resolve(item) for key, item in content.items()})
                record.restore(trusted)
                objects.append(record)
        return resolve(header["root"])


def pack(value: object) -> bytes:
    """Store work in progress, which only the same code reads back. For models see `file_format`."""
    return Flattened(value).to_bytes(UNVERSIONED)


def unpack(data: bytes | Array, trusted: Sequence[str] = ()) -> Any:
    return Archive(data).build(lambda name, values: _ALL_RECORDS[name](**values), trusted)


def digest(value: object) -> str:
    """A hash of the content of anything that packs."""
    flattened = Flattened(value)
    hashed = xxhash.xxh3_128(flattened.header)
    for parts in flattened.cells_by_dtype.values():
        for part in parts:
            hashed.update(part.view(np.uint8).data)
    return hashed.hexdigest()
