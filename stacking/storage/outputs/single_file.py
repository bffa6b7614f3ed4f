"""One file, such as scores in CSV, on a file system or in an object store."""

import os
from collections.abc import Mapping

from stacking.errors import InputError
from stacking.storage.locations import Location, is_local
from stacking.storage.outputs.base import Output
from stacking.storage.outputs.manifests import MANIFEST, Manifest, encode_manifest, read_manifest
from stacking.storage.parts import content_hash, set_access, write_bytes


class SingleFile(Output):
    """One file. Its side files stand beside it, as `_NAME.manifest.json` and so on."""

    def __init__(self, location: Location, kind: str) -> None:
        super().__init__(location, kind)
        self.manifest_url = self._side(MANIFEST)

    def _side(self, name: str) -> str:
        return f"{self.url.rpartition('/')[0]}/_{self.name}.{name[1:]}"

    def _hash(self) -> str | None:
        """None if the file is missing or empty."""
        self.system.invalidate_cache()
        if self.system.isfile(self.path) and self.system.size(self.path):
            return content_hash(self.url)
        return None

    def _is_intact(self, manifest: Manifest) -> bool:
        sides = map(self._side, manifest["files"][1:])
        return manifest.get("hashes") == [self._hash()] and all(map(self.system.exists, sides))

    def _is_foreign(self) -> bool:
        present = self._hash()
        if present is None:
            return False
        manifest = read_manifest(self.manifest_url) or {}
        return present not in manifest.get("hashes", ())

    def _refuse_foreign_files(self) -> None:
        # Twice, since another job may publish between the hash and the manifest.
        if self.system.isdir(self.path) or (self._is_foreign() and self._is_foreign()):
            raise InputError(
                f"{self.url} exists, and is not as a job left it. Move it, or choose another --out."
            )

    def _put(self, staged: str, place: str) -> None:
        set_access(staged, self._access_beside(place))
        if is_local(self.system):
            os.replace(staged, place)
        else:
            self.system.cp_file(staged, place)

    def _swap(self, files: Mapping[str, str], manifest: Manifest) -> None:
        main, *sides = files
        manifest["hashes"] = [content_hash(files[main])]
        earlier = read_manifest(self.manifest_url) or manifest
        stale = [name for name in earlier["files"][1:] if name not in files]
        # Until the last step either file may be in place, and a rerun must know both for ours.
        hashes = [*earlier.get("hashes", ()), *manifest["hashes"]]
        interim = earlier | {"hashes": hashes, "files": [*files, *stale]}
        write_bytes(
            self.manifest_url, encode_manifest(interim), self._access_beside(self.manifest_url)
        )
        self._put(files[main], self.url)
        for name in sides:
            self._put(files[name], self._side(name))
        for name in stale:
            self._remove(self._side(os.path.basename(name)))
        write_bytes(self.manifest_url, encode_manifest(manifest))
