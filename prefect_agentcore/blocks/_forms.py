"""What the block forms of Prefect's V1 UI store for a field that holds nothing."""

from typing import Any, Literal, get_origin

from pydantic import BaseModel, model_validator


class DefaultsWhenCleared(BaseModel):
    """The form stores a cleared number or choice as null, while it shows the default in its place."""

    @model_validator(mode="before")
    @classmethod
    def _default_cleared_fields(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        never_null = {
            name
            for name, field in cls.model_fields.items()
            if field.annotation in (int, float) or get_origin(field.annotation) is Literal
        }
        return {name: value for name, value in values.items() if value is not None or name not in never_null}


def is_blank(value: object) -> bool:
    """The form stores `{}` for a block that was not chosen, and its text for an emptied JSON editor."""
    return value == {} or (isinstance(value, str) and not value.strip())
