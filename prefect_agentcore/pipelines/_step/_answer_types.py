"""The `schema` of a question: what a person is shown of it, and the value that their answer becomes."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from pydantic import PydanticUserError, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from prefect_agentcore._common import InvalidInputError, one_line
from prefect_agentcore.pipelines._state import ValueType, first_problems
from prefect_agentcore.runs import Question


class AnswerType:
    """Answers go by the names of fields, as the state does, and not by their aliases."""

    def __init__(self, id: str, schema: Any) -> None:
        self._id = id
        self._type = ValueType(schema)
        try:
            self._json_schema = self._type.adapter.json_schema(by_alias=False, schema_generator=_NoOtherKeys)
        except (PydanticUserError, NameError, TypeError, AttributeError) as error:
            cause = one_line(str(error)).partition(". ")[0]
            raise InvalidInputError(
                f"Question {id!r}: schema must be a type that JSON can be read into. {cause}."
            ) from None
        if self._type.has_secret:
            raise InvalidInputError(f"Question {id!r}: its schema holds a secret, and answers are stored.")

    def describe(self, question: Question, default: object) -> Question:
        """The question with this schema, and with what its form is filled in with."""
        question = replace(question, kind="json", schema=self._json_schema)
        if default is None:
            return question
        adapter = self._type.adapter
        try:
            # It need not be valid: the person may be asked to complete it.
            text = adapter.dump_json(default, by_alias=False, round_trip=True, warnings=False)
        except ValueError as error:
            raise InvalidInputError(f"Question {self._id!r}: its default is not JSON. {error}") from None
        return replace(question, default=json.loads(text))

    def read(self, answer: str) -> Any:
        """Raises `InvalidAnswer` for what a JSON Schema cannot know, such as a validator's objection."""
        try:
            return self._type.adapter.validate_json(answer, by_name=True, by_alias=False)
        except ValidationError as error:
            raise InvalidAnswer(first_problems(error, self._id)) from None


class InvalidAnswer(Exception):
    """It says what is wrong with a stored answer."""


class _NoOtherKeys(GenerateJsonSchema):
    """pydantic would drop a misspelt key, and take the field's default in place of what the person wrote."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return _closed(super().typed_dict_schema(schema))


def _closed(json_schema: JsonSchemaValue) -> JsonSchemaValue:
    if "properties" in json_schema:
        json_schema.setdefault("additionalProperties", False)
    return json_schema
