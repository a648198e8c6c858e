"""What the block forms of Prefect's UI store for a field that holds nothing, or a secret."""

from typing import Any, Literal, get_origin

from pydantic import BaseModel, model_validator


class DefaultsWhenCleared(BaseModel):
    """The V1 form stores a cleared number or choice as null, while it shows the default in its place."""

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


def is_masked(value: object) -> bool:
    """Whether a secret, or a part of one, is the asterisks that the form shows in its place."""
    if not callable(reveal := getattr(value, "get_secret_value", None)):
        return False
    secret = reveal()
    parts = secret.values() if isinstance(secret, dict) else [secret]
    return any(isinstance(part, str) and set(part.strip()) == {"*"} for part in parts)


def show_as(field: dict[str, Any], json_type: str) -> dict[str, Any]:
    """Give an optional field's schema one type, and so one box in the form. An empty box then means None."""
    del field["anyOf"], field["default"]
    field["type"] = json_type
    return field
