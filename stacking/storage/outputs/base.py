"""What all kinds of output share: the lock, the staging folder, and respect for others' files."""

import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from stacking.credentials import without_credentials
from stacking.errors import CheckFailed, InputError
from stacking.storage.access import Access, close_work_folder
from stacking.storage.locations import Location, filesystem, is_local, names_in, real_name
from stacking.storage.locks import FileLock, Lease
from stacking.storage.outputs.manifests import MAKER, MANIFEST, Manifest, read_manifest
from stacking.storage.parts import set_access, write_bytes


class Output(ABC):
    """A place that a job fills whole, or not at all.

        with output_at(location, "model").opened() as output:
            staged = f"{output.staging()}/model.part"
            write_bytes(staged, data)
            output.publish({"model.npz": staged}, manifest)

    Staged files live in a hidden folder beside the output, under a key, so that a job can resume.
    """

    joins_parts = True  # whether the scores must be one file

    def __init__(self, location: Location, kind: str) -> None:
        self.kind = kind  # "model" or "scores": neither ever replaces the other
        self.url = real_name(location)
        if without_credentials(self.url) != self.url:
            raise InputError(
                f"The URL of the output {self.url} has a password or a query, "
                "which would be stored. "
                "Give the credentials in the environment, or in fsspec's configuration."
            )
        self.system, self.path = filesystem(self.url)
        self.parent, _, self.name = self.path.rpartition("/")
        self.parent_url = self.url.rpartition("/")[0]
        self.work = self.beside("staging")
        self.manifest_url = f"{self.url}/{MANIFEST}"
        self.lock: FileLock | Lease
        self.staged: str  # the folder of this job, in `work`

    def beside(self, suffix: str) -> str:
        """The URL of a hidden neighbour, such as the lock."""
        return f"{self.parent_url}/.{self.name}.{suffix}"

    def side_note(self, suffix: str) -> str:
        """A file beside the output, which readers of the folder that holds both will skip."""
        name = self.name.replace("=", "-")  # Spark reads any name with `=`, even after `_`
        return f"{self.parent_url}/_{name}.{suffix}"

    def write_side_note(self, suffix: str, data: bytes) -> str:
        """Returns its URL. Nobody can read it who cannot read the output."""
        url = self.side_note(suffix)
        write_bytes(url, data, self._access_beside(url))
        return url

    def _access_beside(self, url: str) -> Access | None:
        if not is_local(self.system):
            return None
        access = Access.of(self.path)
        if access is None:
            return None
        if os.path.isdir(self.path):
            access = access.for_file().at_most(self._main_file_access())
        return access.at_most(Access.of(url))

    def _main_file_access(self) -> Access | None:
        manifest = read_manifest(self.manifest_url)
        if not manifest or not manifest["files"]:
            return None
        main_file = manifest["files"][0]
        return Access.of(f"{self.path}/{main_file}")

    def previous(self) -> Manifest | None:
        """The manifest of what is published. It names no job unless all its files are in place."""
        manifest = read_manifest(self.manifest_url)
        if manifest is None or self._is_intact(manifest):
            return manifest
        return manifest | {"job": None}

    def _is_intact(self, manifest: Manifest) -> bool:
        return set(manifest["files"]) <= self._present()

    def staging(self, check_paths: Callable[[list[str]], None] | None = None, key: str = "") -> str:
        """A folder that all workers can write. It keeps what an earlier try with this key left."""
        self.staged = f"{self.work}/{key or uuid.uuid4().hex}"
        self.system.invalidate_cache()
        if not self.system.exists(self.staged):
            self._remove(self.work)
        if is_local(self.system):
            os.makedirs(self.staged, exist_ok=True)
            published = Access.of(self.path)
            close_work_folder(self.work, output_mode=published.mode if published else 0o777)
        if check_paths:  # which raises unless every worker sees them
            check_paths([self.beside("lock")])
        return self.staged

    def publish(self, files: Mapping[str, str], manifest: Manifest) -> Manifest:
        """`files` maps published names to staged files, the main one first."""
        self._refuse_foreign_files()
        self.lock.confirm()
        manifest = {"maker": MAKER, "kind": self.kind, **manifest, "files": list(files)}
        if is_local(self.system):
            self._apply_our_umask(files)
        self._swap(files, manifest)
        return manifest

    def _apply_our_umask(self, files: Mapping[str, str]) -> None:
        """Workers have a umask of their own. The staging folder was made under ours."""
        mode = os.stat(self.staged).st_mode & 0o666
        for staged in files.values():
            written = Access.of(staged)
            if written and written.mode != mode:
                set_access(staged, replace(written, mode=mode))

    @contextmanager
    def opened(self) -> Iterator["Output"]:
        """Hold the lock. Staged work outlives an interruption, but not success or a refusal."""
        if not self.name or not (self.parent.strip("/") or self.path.startswith("/")):
            raise InputError(f"{self.url} is a whole bucket or disk. Choose an --out inside it.")
        try:
            self._refuse_foreign_files()
            self.lock = self._lock()
        except OSError as error:
            raise InputError(
                f"Cannot write beside {self.url}: {error}. "
                "Choose an --out inside a writable folder."
            ) from error
        try:
            self._recover()
            yield self
            self._remove(self.work)
        except (InputError, CheckFailed):
            self._remove(self.work)
            raise
        finally:
            self.lock.release()

    def _lock(self) -> FileLock | Lease:
        if not is_local(self.system):
            return Lease(self.system, self.beside("lock"), self.url)
        os.makedirs(self.parent or "/", exist_ok=True)
        return FileLock(self.beside("lock"), self.url)

    def _remove(self, url: str) -> None:
        for _ in range(3):  # tasks of a failed job may still be writing there
            self.system.invalidate_cache()
            with suppress(OSError):
                if self.system.exists(url):
                    self.system.rm(url, recursive=True)
                return

    def _present(self) -> set[str]:
        self.system.invalidate_cache()
        if self.system.isfile(self.path):
            raise InputError(
                f"{self.url} is a file, and the output is a folder. Choose another --out."
            )
        return names_in(self.url)

    def _ours(self) -> set[str]:
        """The names that an earlier job of this kind wrote, and that may be replaced."""
        manifest = read_manifest(self.manifest_url)
        if manifest and manifest["kind"] == self.kind:
            return {MANIFEST, *manifest["files"]}
        return set()

    def _foreign(self) -> set[str]:
        return self._present() - self._ours()

    def _refuse_foreign_files(self) -> None:
        # Twice, since another job may publish between the listing and the manifest.
        foreign = self._foreign() and self._foreign()
        if foreign:
            raise InputError(
                f"{self.url} holds files that no such job wrote, such as {min(foreign)!r}. "
                "Move them, or choose another --out."
            )

    def _recover(self) -> None:  # noqa: B027
        """Finish or undo a swap that was cut short."""

    @abstractmethod
    def _swap(self, files: Mapping[str, str], manifest: Manifest) -> None:
        """Put the staged files and the manifest in place of the earlier output."""
