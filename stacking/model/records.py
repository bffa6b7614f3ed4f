"""Records: dataclasses of JSON values and arrays, which pack into bytes and unpack without running code."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import xxhash
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(eq=False)
class Record:
    """The names of subclasses and of their fields are part of the model format."""

    classes_by_name: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls) -> None:
        Record.classes_by_name[cls.__name__] = cls

    def restore(self, trusted: Sequence[str]) -> None:
        """Called on unpacking. Raises ValueError if the fields are not safe to use."""

    def stored(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {what}")


def within(indices: Array, size: int) -> bool:
    return indices.dtype.kind in "iu" and (
        indices.size == 0 or (indices.min() >= 0 and indices.max() < size)
    )


class _Flattener:
    """Turns a value into JSON and a pool of array cells for each dtype. Shared objects stay shared."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.pools: dict[str, list[Array]] = defaultdict(list)
        self.sizes: dict[str, int] = defaultdict(int)
        self.seen: dict[
            int, tuple[int, Any]
        ] = {}  # holds each object, so that its id is not reused

    def flatten(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | Record):
            if id(value) not in self.seen:
                self.objects.append(self._describe(value))
                self.seen[id(value)] = len(self.objects) - 1, value
            return {"ref": self.seen[id(value)][0]}
        if isinstance(value, list | tuple):
            return [self.flatten(each) for each in value]
        if isinstance(value, dict):
            return {"map": {key: self.flatten(each) for key, each in value.items()}}
        return value.item() if isinstance(value, np.generic) else value

    def _describe(self, value: Array | Record) -> list[Any]:
        if isinstance(value, Record):
            return [
                type(value).__name__,
                {name: self.flatten(each) for name, each in value.stored().items()},
            ]
        dtype = value.dtype.str[1:]
        self.pools[dtype].append(value.ravel())
        self.sizes[dtype] += value.size
        return ["array", [dtype, self.sizes[dtype] - value.size, value.size, value.shape]]

    def header(self, value: Any) -> bytes:
        return json.dumps(
            {"root": self.flatten(value), "objects": self.objects}, separators=(",", ":")
        ).encode()


def pack(value: Any, version: int = 0) -> bytes:
    """An .npz archive of `version`, `header` (JSON) and one flat array for each dtype."""
    flattener, out = _Flattener(), io.BytesIO()
    header = np.frombuffer(flattener.header(value), np.uint8)
    pools: dict[str, Any] = {
        dtype: np.concatenate(parts) for dtype, parts in flattener.pools.items()
    }
    np.savez(out, version=version, header=header, **pools)
    return out.getvalue()


def packed_version(data: bytes) -> int:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return int(archive["version"])


def unpack(data: bytes | Array, trusted: Sequence[str] = ()) -> Any:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:  # type: ignore[arg-type]
        pools = dict(archive)
    header = json.loads(pools["header"].tobytes())
    objects: list[Any] = []

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return [build(each) for each in value]
        if isinstance(value, dict):
            return (
                objects[value["ref"]]
                if "ref" in value
                else {key: build(each) for key, each in value["map"].items()}
            )
        return value

    for kind, content in header["objects"]:
        if kind == "array":
            dtype, start, size, shape = content
            objects.append(pools[dtype][start : start + size].reshape(shape))
        else:
            objects.append(
                Record.classes_by_name[kind](
                    **{name: build(each) for name, each in content.items()}
                )
            )
            objects[-1].restore(trusted)
    return build(header["root"])


def digest(value: Any) -> str:
    """A hash of the content of anything that packs."""
    flattener = _Flattener()
    hashed = xxhash.xxh3_128(flattener.header(value))
    for parts in flattener.pools.values():
        for part in parts:
            hashed.update(part.view(np.uint8).data)
    return hashed.hexdigest()
