"""Models that lose nothing that a file holds."""

from functools import cache, partial
from operator import is_
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

T = TypeVar("T")


def _or_none(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


_LENIENT = WrapValidator(_or_none)

Note = Annotated[T | None, _LENIENT, Field(exclude_if=partial(is_, None))]
"""A field that released files may hold with any type. A misfit reads as None, and is written back."""


@cache
def notes_of(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(name for name, field in model.model_fields.items() if _LENIENT in field.metadata)


class Open(BaseModel):
    """Keeps fields that it does not know, and notes that it cannot read."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="wrap")
    @classmethod
    def _keep_misfits(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        model = validate(fields)
        if isinstance(fields, dict) and model.model_extra is not None:
            for name in notes_of(cls).intersection(fields):
                if getattr(model, name) is None:
                    model.model_extra[name] = fields[name]
        return model
