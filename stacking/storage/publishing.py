"""Output is whole or absent: it is staged beside its place, and then put there in one step."""

import ctypes
import json
import os
import re
import shutil
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from glob import has_magic
from typing import Any

from fsspec.utils import glob_translate

from stacking.credentials import without_credentials
from stacking.errors import CheckFailed, InputError
from stacking.storage.access import Access, close_work_folder
from stacking.storage.locations import Location, filesystem, is_folder_marker, is_local, names_in
from stacking.storage.locations import real_name as real_name
from stacking.storage.locks import FileLock, Lease
from stacking.storage.parts import content_hash, read_bytes, set_access, write_bytes

MANIFEST = "_manifest.json"
MAKER = "dask-stacking"


def _would_match(pattern: str, out: str) -> bool:
    """Whether a glob would find the output, a file in it, or a folder above it."""
    steps = (out if out.lower().endswith(".csv") else f"{out}/part-0.parquet").split("/")
    matcher = re.compile(glob_translate(pattern))
    return any(matcher.match("/".join(steps[: depth + 1])) for depth in range(len(steps)))


def refuse_overlap(out: Location, inputs: Sequence[Location]) -> None:
    """Neither may lie inside the other: the output would replace an input, or be read as one next time."""
    target = without_credentials(real_name(out))
    for location in inputs:
        source = without_credentials(real_name(location))
        is_nested = f"{target}/".startswith(f"{source}/") or source.startswith(f"{target}/")
        if is_nested or (has_magic(source) and _would_match(source, target)):
            raise InputError(
                f"The output {out} overlaps the input {location}. Choose another --out."
            )


def read_manifest(url: str) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        manifest = json.loads(read_bytes(url))
        if (
            isinstance(manifest, dict)
            and manifest.get("maker") == MAKER
            and {"kind", "files"} <= manifest.keys()
        ):
            return manifest
    return None


class Output(ABC):
    """Staged files live in a hidden folder beside the output, under a key, so that the same job can resume."""

    joins_parts = True  # whether the scores must be one file

    def __init__(self, location: Location, kind: str) -> None:
        self.kind = kind  # "model" or "scores": neither ever replaces the other
        self.url = real_name(location)
        if without_credentials(self.url) != self.url:
            raise InputError(
                f"The URL of the output {self.url} has a password or a query, which would be stored. "
                "Give the credentials in the environment, or in fsspec's configuration."
            )
        self.system, self.path = filesystem(self.url)
        self.parent, _, self.name = self.path.rpartition("/")
        self.work = self.beside("staging")
        self.manifest_url = f"{self.url}/{MANIFEST}"
        self.lock: FileLock | Lease
        self.staged: str  # the folder of this job, in `work`

    def beside(self, suffix: str) -> str:
        return f"{self.url.rpartition('/')[0]}/.{self.name}.{suffix}"

    def side_note(self, suffix: str) -> str:
        """A file beside the output, which readers of the folder that holds both will skip."""
        name = self.name.replace("=", "-")  # Spark reads any name with `=`, even after `_`
        return f"{self.url.rpartition('/')[0]}/_{name}.{suffix}"

    def write_side_note(self, suffix: str, data: bytes) -> str:
        """Returns its URL. Nobody can read it who cannot read the output."""
        url = self.side_note(suffix)
        write_bytes(url, data, self._access_beside(url))
        return url

    def _access_beside(self, url: str) -> Access | None:
        if not is_local(self.system) or not (access := Access.of(self.path)):
            return None
        if os.path.isdir(self.path):
            access = access.for_file().at_most(self._main_file_access())
        return access.at_most(Access.of(url))

    def _main_file_access(self) -> Access | None:
        names = (read_manifest(self.manifest_url) or {}).get("files")
        return Access.of(f"{self.path}/{names[0]}") if names else None

    def previous(self) -> dict[str, Any] | None:
        """The manifest of what is published. It names no job unless all that it lists is in place."""
        manifest = read_manifest(self.manifest_url)
        return (
            manifest if manifest is None or self._is_intact(manifest) else manifest | {"job": None}
        )

    def _is_intact(self, manifest: dict[str, Any]) -> bool:
        return set(manifest["files"]) <= self._present()

    def staging(self, check_paths: Callable[[list[str]], None] | None = None, key: str = "") -> str:
        """A folder that all workers can write, with what an earlier try of the job with this key left there."""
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

    def publish(self, files: Mapping[str, str], manifest: dict[str, Any]) -> dict[str, Any]:
        """`files` maps published names to staged files, the main one first."""
        self._refuse_foreign_files()
        self.lock.confirm()
        manifest = {"maker": MAKER, "kind": self.kind, **manifest, "files": list(files)}
        if is_local(self.system):
            # Workers have a umask of their own. The staging folder was made under ours.
            new_file = Access(mode=os.stat(self.staged).st_mode & 0o666)
            for staged in files.values():
                written = Access.of(staged)
                if written and written.mode != new_file.mode:
                    set_access(staged, replace(written, mode=new_file.mode))
        self._swap(files, manifest)
        return manifest

    @contextmanager
    def opened(self) -> Iterator["Output"]:
        """Holds the lock. Staged work is kept if the job is interrupted, and removed if it is done or refused."""
        if not self.name or not (self.parent.strip("/") or self.path.startswith("/")):
            raise InputError(f"{self.url} is a whole bucket or disk. Choose an --out inside it.")
        try:
            self._refuse_foreign_files()
            self.lock = self._lock()
        except OSError as error:
            raise InputError(
                f"Cannot write beside {self.url}: {error}. Choose an --out inside a writable folder."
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
        manifest = read_manifest(self.manifest_url)
        return (
            {MANIFEST, *manifest["files"]} if manifest and manifest["kind"] == self.kind else set()
        )

    def _refuse_foreign_files(self) -> None:
        # Twice, since another job may publish between the listing and the manifest.
        if self._present() - self._ours() and (foreign := self._present() - self._ours()):
            raise InputError(
                f"{self.url} holds files that no such job wrote, such as {min(foreign)!r}. "
                "Move them, or choose another --out."
            )

    def _recover(self) -> None:  # noqa: B027
        """Finish or undo a swap that was cut short."""

    @abstractmethod
    def _swap(self, files: Mapping[str, str], manifest: dict[str, Any]) -> None: ...


def _as_json(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode()


def exchange(first: str, second: str) -> bool:
    """Swap two folders in one step, where the system and the file system can."""
    library, paths = ctypes.CDLL(None), (os.fsencode(first), os.fsencode(second))
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE and RENAME_SWAP
    if sys.platform == "darwin":
        return library.renamex_np(*paths, swap) == 0
    return (
        hasattr(library, "renameat2")
        and library.renameat2(here, paths[0], here, paths[1], swap) == 0
    )


def _flush_folder(path: str) -> None:
    """Put its list of names on disk, so that a power cut cannot publish a folder with files missing."""
    descriptor = os.open(path, os.O_RDONLY)
    with suppress(OSError):  # some file systems cannot
        os.fsync(descriptor)
    os.close(descriptor)


class LocalFolder(Output):
    joins_parts = False
    FINDER_FILE = ".DS_Store"  # macOS leaves one in any folder that it shows

    def _ours(self) -> set[str]:
        return super()._ours() | {self.FINDER_FILE}

    def _lock(self) -> FileLock | Lease:
        if os.path.ismount(self.path):
            raise InputError(
                f"{self.url} is a mount point, which cannot be replaced whole. Choose a folder inside it."
            )
        return super()._lock()

    def _recover(self) -> None:
        if os.path.exists(previous := self.beside("previous")) and not os.path.exists(self.path):
            os.rename(previous, self.path)
        self._remove(previous)

    def _keep_access(self, ready: str, folder: Access) -> None:
        """Each file follows its namesake, or else the earlier main file."""
        main_file = self._main_file_access()
        for name in os.listdir(ready):
            path = f"{ready}/{name}"
            if access := Access.of(f"{self.path}/{name}") or main_file or Access.of(path):
                set_access(path, access.within(folder))
        with suppress(OSError):
            shutil.copy(f"{self.path}/{self.FINDER_FILE}", ready)
        folder.give_to(ready)

    def _swap(self, files: Mapping[str, str], manifest: dict[str, Any]) -> None:
        ready = f"{self.staged}/ready"
        self._remove(ready)
        os.makedirs(ready)
        write_bytes(f"{ready}/{MANIFEST}", _as_json(manifest))
        for name, staged in files.items():
            os.rename(staged, f"{ready}/{name}")
        _flush_folder(ready)
        if folder := Access.of(self.path):
            self._keep_access(ready, folder)
            if exchange(ready, self.path):
                return
            os.rename(self.path, self.beside("previous"))
        try:
            os.rename(ready, self.path)
        finally:
            self._recover()


class SingleFile(Output):
    """One file. Its side files stand beside it, as `_NAME.manifest.json` and so on."""

    def __init__(self, location: Location, kind: str) -> None:
        super().__init__(location, kind)
        self.manifest_url = self._side(MANIFEST)

    def _side(self, name: str) -> str:
        return f"{self.url.rpartition('/')[0]}/_{self.name}.{name[1:]}"

    def _hash(self) -> str | None:
        self.system.invalidate_cache()
        return (
            content_hash(self.url)
            if self.system.isfile(self.path) and self.system.size(self.path)
            else None
        )

    def _is_intact(self, manifest: dict[str, Any]) -> bool:
        sides = map(self._side, manifest["files"][1:])
        return manifest.get("hashes") == [self._hash()] and all(map(self.system.exists, sides))

    def _is_foreign(self) -> bool:
        found = self._hash()
        return found is not None and found not in (read_manifest(self.manifest_url) or {}).get(
            "hashes", ()
        )

    def _refuse_foreign_files(self) -> None:
        if self.system.isdir(self.path) or (
            self._is_foreign() and self._is_foreign()
        ):  # twice, as for a folder
            raise InputError(
                f"{self.url} exists, and is not as a job left it. Move it, or choose another --out."
            )

    def _swap(self, files: Mapping[str, str], manifest: dict[str, Any]) -> None:
        main, *sides = files
        manifest["hashes"] = [content_hash(files[main])]
        earlier = read_manifest(self.manifest_url) or manifest
        stale = [name for name in earlier["files"][1:] if name not in files]
        # Until the last step either file may be in place, and a rerun must know both for ours.
        hashes = [*earlier.get("hashes", ()), *manifest["hashes"]]
        interim = earlier | {"hashes": hashes, "files": [*files, *stale]}
        write_bytes(self.manifest_url, _as_json(interim), self._access_beside(self.manifest_url))
        for staged, place in [
            (files[main], self.url),
            *((files[name], self._side(name)) for name in sides),
        ]:
            set_access(staged, self._access_beside(place))
            (os.replace if is_local(self.system) else self.system.cp_file)(staged, place)
        for name in stale:
            self._remove(self._side(os.path.basename(name)))
        write_bytes(self.manifest_url, _as_json(manifest))


class ObjectFolder(Output):
    """An object store has no rename, but replaces one object in one step. So the main file is one object.

    The whole of a run is also kept under `_runs/`, where it never changes, and the manifest, written last, names it.
    """

    RUNS = "_runs"

    def _runs(self) -> list[str]:
        self.system.invalidate_cache()
        paths = self.system.find(f"{self.path}/{self.RUNS}")
        return [path for path in paths if not is_folder_marker(path)]

    def _ours(self) -> set[str]:
        if (read_manifest(self.manifest_url) or {}).get("kind", self.kind) != self.kind:
            return set()
        copies = [
            re.search(rf"/{self.RUNS}/[0-9a-f]{{32}}/([^/]+)\.copy$", path) for path in self._runs()
        ]
        return (
            super()._ours()
            | {copy[1] for copy in copies if copy}
            | ({self.RUNS} if all(copies) else set())
        )

    def _is_intact(self, manifest: dict[str, Any]) -> bool:
        # Copies of another run mean that a later publication was cut short.
        return super()._is_intact(manifest) and all(
            f"/{manifest.get('run')}/" in path for path in self._runs()
        )

    def _swap(self, files: Mapping[str, str], manifest: dict[str, Any]) -> None:
        manifest["run"] = run = f"{self.RUNS}/{uuid.uuid4().hex}"
        stale = [*self._runs()]
        stale[:0] = [f"{self.path}/{name}" for name in self._ours() - {MANIFEST, self.RUNS, *files}]
        for (
            name,
            staged,
        ) in files.items():  # the suffix hides them from readers that search for parquet files
            self.system.cp_file(staged, f"{self.path}/{run}/{name}.copy")
        self.lock.confirm()
        for name in files:
            self.system.cp_file(f"{self.path}/{run}/{name}.copy", f"{self.path}/{name}")
        write_bytes(self.manifest_url, _as_json(manifest))
        for path in stale:
            self._remove(path)


def _refuse_link_to_model(location: Location) -> None:
    """A link such as `models/current` names a model that is in use, and the one to roll back to."""
    system, path = filesystem(location)
    if not is_local(system) or not os.path.islink(os.path.normpath(path)):
        return
    if names_in(path):
        raise InputError(
            f"{location} is a link to {real_name(location)}, whose model would be lost. "
            "Save to a new folder and then move the link, or name that folder itself to replace it."
        )


def output_at(location: Location, kind: str, single_file: bool = False) -> Output:
    if kind == "model":
        _refuse_link_to_model(location)
    if single_file:
        return SingleFile(location, kind)
    return (
        LocalFolder(location, kind)
        if is_local(filesystem(location)[0])
        else ObjectFolder(location, kind)
    )
