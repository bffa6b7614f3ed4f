"""Validation whose messages say where the mistake is and what was probably meant."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from stacking.errors import InputError, suggestion


def one_or_more(value: object) -> object:
    """Where a recipe may list several names, it may also give one alone."""
    return (value,) if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(one_or_more)]


class Strict(BaseModel):
    model_config: ClassVar[ConfigDict] = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: object) -> object:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {key!r}. {suggestion(key, cls.model_fields)}")
        return data


Model = TypeVar("Model", bound=Strict)


def validate(model: type[Model], data: object, where: str) -> Model:
    """`where` begins the message about a mistake, which counts list entries from 1."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        path = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            message += f", not {first['input']!r}."
        if path:
            where = f"{where}, {path}"
        raise InputError(f"{where}: {message}") from None
