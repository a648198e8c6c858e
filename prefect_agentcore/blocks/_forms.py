"""What the block forms of Prefect's V1 UI store for a field that holds nothing."""

from typing import Any, Literal, get_origin

from pydantic import BaseModel


def without_cleared_fields(block: type[BaseModel], values: Any) -> Any:
    """The form stores a cleared number or choice as null, while it shows the default in its place."""
    if not isinstance(values, dict):
        return values
    never_null = {
        name
        for name, field in block.model_fields.items()
        if field.annotation in (int, float) or get_origin(field.annotation) is Literal
    }
    return {name: value for name, value in values.items() if value is not None or name not in never_null}


def is_blank(value: object) -> bool:
    """The form stores `{}` for a block that was not chosen, and its text for an emptied JSON editor."""
    return value == {} or (isinstance(value, str) and not value.strip())
