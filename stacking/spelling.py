"""Messages are written with the command's flags. Here they get Python's keywords instead."""

import os
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from stacking.errors import StackingError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

SWITCHES = {
    "header": "header=True",
    "no-header": "header=False",
    "dashboard": "dashboard=True",
    "replace": "replace=True",
    "require-better": "require_better=True",
}
# The plain words that are a flag's value. After any other flag, such a word is the sentence's.
WORD_VALUES = {
    "accept": r"[a-z]+(?:-[a-z]+)*",
    "checkpoints": "none",
    "date-order": "dmy|mdy",
    "decimal": "[.,]",
    "delimiter": "tab",
    "task": "binary|multiclass|regression",
    "threshold": "cost",
    "time": "none",
    "trust": r"\w+(?:\.\w+)+(?: --trust \w+(?:\.\w+)+)*",
}
QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
FLAG = r"(?<![^\s(])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w/=-]|\.\w)"
END_OF_VALUE = r"(?=[.,;:)]?(?:\s|$))"
PLACEHOLDER = "[A-Z]+"
NUMBER = r"-?\d+(?:\.\d+)?"
CODE = r"[^\s,;]*[\d%]\S*?"  # such as 7d, cp1252 or %d%b%Y


def _value_at(message: str, place: int, flag: str) -> tuple[str, int] | None:
    """The value after a flag that ends at `place`, as Python writes it, and where it ends."""

    def following(pattern: str) -> re.Match[str] | None:
        return re.compile(f" ({pattern}){END_OF_VALUE}").match(message, place)

    # A column's name may hold anything, but the message has quoted it before.
    names = sorted((text[1:-1] for text in re.findall(QUOTED, message)), key=len, reverse=True)
    for name in filter(None, names):
        if value := following(re.escape(name)):
            return f'"{name}"', value.end()
    if value := following(f"{QUOTED}|{PLACEHOLDER}|{NUMBER}"):
        return value[1], value.end()
    if value := following(WORD_VALUES.get(flag, CODE)):
        words = [f'"{word}"' for word in value[1].split(f" --{flag} ")]
        if len(words) > 1:
            return f"[{', '.join(words)}]", value.end()
        return words[0], value.end()
    return None


def with_keywords(message: str, users_texts: Iterable[str] = ()) -> str:
    """`--drop x` becomes `drop="x"`. What is in quotes, or in `users_texts`, stays as it is."""
    kept = [re.escape(text) for text in users_texts if "--" in text]
    token = re.compile("|".join([QUOTED, *kept, FLAG]))
    parts = []
    place = 0
    while match := token.search(message, place):
        parts.append(message[place : match.start()])
        place = match.end()
        flag = match["flag"]
        if flag is None:
            parts.append(match[0])
            continue
        keyword = flag.replace("-", "_")
        if flag in SWITCHES:
            parts.append(SWITCHES[flag])
        elif value := _value_at(message, place, flag):
            text, place = value
            parts.append(f"{keyword}={text}")
        else:
            parts.append(f"`{keyword}=`")
    return "".join([*parts, message[place:]])


def errors_name_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For all that users call from Python. Under a command, the flags stay."""

    @wraps(function)
    def respelling(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except StackingError as error:
            if not on_command_line.get():
                given = [*arguments, *keywords.values()]
                texts = [os.fsdecode(text) for text in given if isinstance(text, str | os.PathLike)]
                error.args = (with_keywords(str(error), texts),)
            raise

    return respelling
