"""A folder in an object store, such as S3."""

import re
import uuid
from collections.abc import Mapping

from stacking.storage.locations import is_folder_marker
from stacking.storage.outputs.base import Output
from stacking.storage.outputs.manifests import MANIFEST, Manifest, encode_manifest, read_manifest
from stacking.storage.parts import write_bytes


class ObjectFolder(Output):
    """A store has no rename, but replaces one object in one step. So the main file is one object.

    The whole of a run is also kept under `_runs/`, where it never changes. The manifest, which is
    written last, names that run.
    """

    RUNS = "_runs"
    # The suffix hides a copy from readers that search for parquet files.
    COPY = re.compile(rf"/{RUNS}/[0-9a-f]{{32}}/(?P<name>[^/]+)\.copy$")

    def _run_files(self) -> list[str]:
        self.system.invalidate_cache()
        paths = self.system.find(f"{self.path}/{self.RUNS}")
        return [path for path in paths if not is_folder_marker(path)]

    def _ours(self) -> set[str]:
        manifest = read_manifest(self.manifest_url)
        if manifest and manifest["kind"] != self.kind:
            return set()
        # A run that was cut short has no manifest, and only its copies say what it wrote.
        copies = [self.COPY.search(path) for path in self._run_files()]
        ours = super()._ours() | {copy["name"] for copy in copies if copy}
        if all(copies):
            ours.add(self.RUNS)
        return ours

    def _is_intact(self, manifest: Manifest) -> bool:
        if not super()._is_intact(manifest):
            return False
        # Copies of another run mean that a later publication was cut short.
        run = manifest.get("run")
        return all(f"/{run}/" in path for path in self._run_files())

    def _swap(self, files: Mapping[str, str], manifest: Manifest) -> None:
        run = f"{self.RUNS}/{uuid.uuid4().hex}"
        manifest["run"] = run
        stale_copies = self._run_files()
        stale_names = self._ours() - {MANIFEST, self.RUNS, *files}

        for name, staged in files.items():
            self.system.cp_file(staged, f"{self.path}/{run}/{name}.copy")
        self.lock.confirm()
        for name in files:
            self.system.cp_file(f"{self.path}/{run}/{name}.copy", f"{self.path}/{name}")
        write_bytes(self.manifest_url, encode_manifest(manifest))

        for name in stale_names:
            self._remove(f"{self.path}/{name}")
        for path in stale_copies:  # last, since they prove that those names were ours
            self._remove(path)
