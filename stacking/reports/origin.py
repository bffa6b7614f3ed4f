"""What a model was made from, for `inspect` and the training report."""

from typing import TYPE_CHECKING

from stacking.errors import InputError
from stacking.reports.wording import counted
from stacking.storage.locations import Location, filesystem
from stacking.storage.parts import write_bytes

if TYPE_CHECKING:
    from stacking.training.origin import Input, Origin

HEADING = "# The recipe of the model"
SHOWN_FILES = 5


def _flag(name: str, value: object) -> str:
    values = value if isinstance(value, list) else [value]
    if isinstance(value, dict):
        values = [f"{column}={setting}" for column, setting in value.items()]
    if isinstance(value, bool) and name == "header":
        return "--header" if value else "--no-header"
    return " ".join(f"--{name.replace('_', '-')} {each}" for each in values)


def _input_lines(role: str, table: "Input") -> list[tuple[str, str]]:
    files = table["files"]
    size = sum(file["size"] for file in files)
    lines = [(role, f"{table['name']}: {counted(len(files), 'file')}, {counted(size, 'byte')}")]
    lines += [("", f"{file['url']} ({file['version']})") for file in files[:SHOWN_FILES]]
    if len(files) > SHOWN_FILES:
        lines.append(("", f"and {len(files) - SHOWN_FILES:,} more, which metrics.json lists"))
    return lines


def origin_lines(origin: "Origin") -> list[tuple[str, str]]:
    """Each is a heading, or none if it goes on with the one before, and its text."""
    lines = [line for role, table in origin["inputs"].items() for line in _input_lines(role, table)]
    if period := origin["period"]:
        lines.append(("period", f"{period['column']} from {period['start']} to {period['end']}"))
    lines.append(("flags", " ".join(_flag(*item) for item in origin["flags"].items())))
    lines.append(("seed", str(origin["seed"])))
    lines.append(("versions", ", ".join(map(" ".join, origin["versions"].items()))))
    return lines


def recipe_text(origin: "Origin") -> str:
    import tomli_w

    return tomli_w.dumps(origin["recipe"])


def write_recipe(origin: "Origin | None", model_hash: str, out: Location) -> None:
    """It replaces only an earlier file of its own."""
    if origin is None:
        raise InputError(
            "The model does not say what it was made from: release 1.0.0 trained it, "
            "or its metrics.json is not beside it."
        )
    if origin["unwritten"]:
        raise InputError(
            f"A recipe file cannot hold {', '.join(origin['unwritten'])}. "
            "Train the model again with the script that made it."
        )
    if not str(out).lower().endswith(".toml"):
        raise InputError(f"--out names the recipe, so it must end in .toml, and {out} does not.")
    system, path = filesystem(out)
    if system.exists(path) and system.cat_file(path, 0, len(HEADING)) != HEADING.encode():
        raise InputError(f"{out} exists, and `inspect` did not write it. Choose another --out.")
    write_bytes(str(out), f"{HEADING} {model_hash[:16]}.\n\n{recipe_text(origin)}".encode())
