"""A backtest's folder, in which whatever is published is up to date.

A ledger has, for each model and night, a digest of all that decides it. A run first withdraws
those whose digest has changed, then writes the new ledger, and then makes whatever is absent.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from stacking.errors import InputError
from stacking.scoring.job import remove_stopped_page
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


def _withdraw(output: Output) -> None:
    with output.opened():  # which refuses a folder with files of others, and clears the staging
        if output.system.exists(output.path) and is_local(output.system):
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
            with suppress(FileNotFoundError):
                system.rm_file(path)
        for name, digest in earlier.items():
            if digests.get(name) != digest:
                _withdraw(self.output(name))
        self.write_json(LEDGER, {"maker": MAKER, "kind": "backtest", "files": digests})

    def write_json(self, name: str, content: Mapping[str, object]) -> None:
        text = json.dumps(content, indent=1, ensure_ascii=False, default=str)
        write_bytes(self.url_of(name), text.encode())
