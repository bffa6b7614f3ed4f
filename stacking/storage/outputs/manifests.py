"""The file that says which job wrote an output, and which files belong to it."""

import json
from contextlib import suppress
from typing import Any

from stacking.storage.parts import read_bytes

MANIFEST = "_manifest.json"
MAKER = "dask-stacking"
Manifest = dict[str, Any]  # JSON: "maker", "kind", "files", and whatever the job adds


def read_manifest(url: str) -> Manifest | None:
    """None if it is missing, damaged, or another program's."""
    with suppress(OSError, ValueError):
        manifest = json.loads(read_bytes(url))
        if (
            isinstance(manifest, dict)
            and manifest.get("maker") == MAKER
            and {"kind", "files"} <= manifest.keys()
        ):
            return manifest
    return None


def encode_manifest(manifest: Manifest) -> bytes:
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode()
