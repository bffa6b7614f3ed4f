"""A backtest's folder, in which whatever is published is up to date.

A ledger has, for each model and night, a digest of all that decides it. A run first withdraws
those whose digest has changed, then writes the new ledger, and then makes whatever is absent.
"""

import json
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from stacking.errors import InputError
from stacking.scoring.job import remove_stopped_page
from stacking.storage.access import Access
from stacking.storage.locations import Location, filesystem, is_local, names_in, real_name
from stacking.storage.outputs.manifests import MAKER
from stacking.storage.parts import write_bytes
from stacking.storage.publishing import Output, output_at, read_manifest

LEDGER = "_backtest.json"
FIGURES = "figures.json"
PAGE = "report.html"
DAYS = "days"
MODELS = "models"
SCORES = "scores"
KINDS = {MODELS: "model", SCORES: "scores"}


def model_name(as_of: date) -> str:
    return f"{MODELS}/{as_of}"


def night_name(day: date) -> str:
    return f"{SCORES}/date={day}"


def _visible_names(folder: str) -> set[str]:
    return {name for name in names_in(folder) if not name.startswith((".", "_"))}


def _keep_strangers_out(output: Output) -> None:
    """What is made anew cannot follow what it replaces, so the folder above does."""
    paths = [output.path, *(f"{output.path}/{name}" for name in os.listdir(output.path))]
    modes = [os.stat(path).st_mode for path in paths]
    mode = stat.S_IMODE(os.stat(output.parent).st_mode)
    for may_read, all_rights in ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO)):
        if not all(withdrawn & may_read for withdrawn in modes):
            mode &= ~all_rights
    if mode != stat.S_IMODE(os.stat(output.parent).st_mode):
        os.chmod(output.parent, mode)


def _withdraw(output: Output) -> None:
    with output.opened():  # which refuses a folder with files of others, and clears the staging
        if output.system.exists(output.path) and is_local(output.system):
            _keep_strangers_out(output)
            os.rename(output.path, f"{output.staging()}/withdrawn")
        elif output.system.exists(output.path):
            output.system.rm(output.path, recursive=True)
    remove_stopped_page(output)


@dataclass(frozen=True)
class BacktestFolder:
    url: str

    @classmethod
    def at(cls, location: Location) -> "BacktestFolder":
        folder = cls(real_name(location))
        folder._refuse_foreign_files()
        return folder

    def url_of(self, name: str) -> str:
        return f"{self.url}/{name}"

    def output(self, name: str) -> Output:
        return output_at(self.url_of(name), KINDS.get(name.partition("/")[0], name))

    def is_published(self, name: str) -> bool:
        manifest = self.output(name).previous()
        return manifest is not None and manifest.get("job", "intact") is not None

    def _ledger(self) -> dict[str, str]:
        ledger = read_manifest(self.url_of(LEDGER))
        return ledger["files"] if ledger else {}

    def _refuse_foreign_files(self) -> None:
        """Such as real nights, which a backtest would replace or count as its own."""
        system, path = filesystem(self.url)
        if system.isfile(path):
            raise InputError(f"{self.url} is a file, and the output is a folder. Choose another.")
        ledger = self._ledger()
        ours = {DAYS, *ledger}
        if ledger:
            ours |= {FIGURES, PAGE, *KINDS}
        present = {name for name in _visible_names(self.url) if not name.endswith(".draft")}
        for folder in present & KINDS.keys():
            present |= {f"{folder}/{name}" for name in _visible_names(self.url_of(folder))}
        if foreign := present - ours:
            raise InputError(
                f"{self.url} holds files that no backtest wrote, such as {min(foreign)!r}. "
                "Move them, or choose another --out."
            )

    def withdraw_outdated(self, digests: Mapping[str, str]) -> None:
        """`digests` are those of the models and nights that this run is to have, by name."""
        earlier = self._ledger()
        if earlier == digests:
            return
        for name in (FIGURES, PAGE):
            system, path = filesystem(self.url_of(name))
            if system.exists(path):
                system.mv(path, self._outdated(name))
        for name, digest in earlier.items():
            if digests.get(name) != digest:
                _withdraw(self.output(name))
        self.write_json(LEDGER, {"maker": MAKER, "kind": "backtest", "files": digests})

    def write_json(self, name: str, content: Mapping[str, object]) -> None:
        text = json.dumps(content, indent=1, ensure_ascii=False, default=str)
        self.write(name, text)

    def _outdated(self, name: str) -> str:
        """Where a file waits, hidden, so that the next one has the same readers."""
        return self.url_of(f".{name}.outdated")

    def write(self, name: str, text: str) -> None:
        system, outdated = filesystem(self._outdated(name))
        access = Access.of(outdated) if is_local(system) else None
        write_bytes(self.url_of(name), text.encode(), access)
        with suppress(FileNotFoundError):
            system.rm_file(outdated)
