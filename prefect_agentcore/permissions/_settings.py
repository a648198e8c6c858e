"""A policy's settings, and the files that they load from."""

import json
import re
import tomllib
import warnings
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator, model_validator

from prefect_agentcore._common import InvalidPolicyError, read_text, without_repeats
from prefect_agentcore.permissions._pasted_lists import with_lists_unpacked
from prefect_agentcore.permissions._patterns import check_row, parse_rule
from prefect_agentcore.permissions._prompt import Rules, build_prompt
from prefect_agentcore.permissions._read_deny import ReadDeny, read_deny_rules
from prefect_agentcore.permissions._tools import DEFAULT_TOOLS, ToolSpec

_MAX_FILE_BYTES = 1_000_000
_MAX_FAULTS_SHOWN = 10
_PREFECT_FIELD = re.compile("block_type_slug|_block_|_is_anonymous")
_PATTERN_LISTS = ("allow", "ask", "deny")
_SECTIONS = ("permissions", "autoMode", "agentcore")
_SECTION_OF = {
    **dict.fromkeys(_PATTERN_LISTS, "permissions"),
    **dict.fromkeys(("soft_deny", "hard_deny"), "autoMode"),
    **dict.fromkeys(("read_deny", "classifier_rules"), "agentcore"),
}
# Other programs keep these in the same file.
_FOREIGN_PERMISSIONS = ("defaultMode", "additionalDirectories", "disableBypassPermissionsMode")


class PolicySettings(BaseModel):
    """The fields of `PermissionPolicy`, apart from Prefect so that the command line starts quickly."""

    read_deny: list[str | ReadDeny] = Field(
        default_factory=list, description="Names that no call may read, anywhere in a path."
    )
    deny: list[str] = Field(default_factory=list, description="Patterns that are always refused.")
    ask: list[str] = Field(default_factory=list, description="Patterns that need a person's approval.")
    allow: list[str] = Field(default_factory=list, description="Patterns that run without the model.")
    classifier_rules: Rules = Field(
        default_factory=Rules, description="Prose rules for the calls that no pattern settles."
    )
    model: str | None = Field(
        default=None, description="A pydantic-ai model name. Without one, a person is asked instead."
    )
    tools: dict[str, ToolSpec] = Field(
        default_factory=dict, description="Your tools that run commands, open files or fetch URLs, by name."
    )
    session_context: list[str] = Field(default_factory=list, description="Facts to tell the model.")
    cross_session_rule: str | None = Field(
        default=None, description="How the model should treat messages from other agents' sessions."
    )
    window: Literal["calls", "full"] = Field(
        default="calls",
        description="`calls` shows the model the user's messages and the tool calls. `full` adds tool "
        "results and the agent's prose, through which injected text can reach it.",
    )
    max_entries: int = Field(default=40, ge=0, description="Entries shown, besides the user's messages.")
    max_chars: int = Field(default=2000, ge=0, description="Characters shown of each such entry.")
    max_call_chars: int = Field(
        default=100_000, gt=0, description="A longer call is refused, since the model must see all of it."
    )
    timeout_seconds: float = Field(default=30, gt=0, le=3600, description="For each request to the model.")
    retries: int = Field(default=2, ge=0, le=10, description="Further attempts after a failed request.")

    def __init__(self, /, **settings: Any) -> None:
        # A block accepts any field, and a misspelt `deny` must not pass for a policy.
        known = type(self).model_fields
        if unknown := [name for name in settings if name not in known and not _PREFECT_FIELD.match(name)]:
            raise InvalidPolicyError(f"A policy has no setting {unknown[0]!r}. It has {', '.join(known)}.")
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise InvalidPolicyError(describe_faults(error)) from None

    @field_validator("read_deny", *_PATTERN_LISTS, "session_context", mode="before")
    @classmethod
    def _unpack_lists(cls, items: Any, info: ValidationInfo) -> Any:
        return with_lists_unpacked(items, str(info.field_name), is_prose=info.field_name == "session_context")

    @field_validator("read_deny")
    @classmethod
    def _check_rows(cls, rows: list[str | ReadDeny]) -> list[str | ReadDeny]:
        for row in rows:
            check_row(row)
        return rows

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        tools = known_tools(self)
        for field in _PATTERN_LISTS:
            try:
                for text in getattr(self, field):
                    parse_rule(text, tools)
            except InvalidPolicyError as error:
                raise InvalidPolicyError(f"{field}: {error}") from None
        for text in self.allow:
            if parse_rule(text, tools).runs_anything:
                warnings.warn(
                    f"The allow rule {text!r} lets almost any command run without the model, so the prose "
                    "rules will not apply. List the commands that you trust instead.",
                    stacklevel=2,
                )
        return self

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> Self:
        """Load a JSON, TOML or YAML settings file.

        No file is ever looked for: a checkout under review must not configure its own gate.

        Args:
            path: A file with any of the sections `permissions`, `autoMode` and `agentcore`.
            **overrides: Settings that replace the file's.
        """
        text = read_text(path, max_bytes=_MAX_FILE_BYTES)
        try:
            return cls(**{**_settings_in(_parse(text, Path(path).suffix.lower())), **overrides})
        except InvalidPolicyError as error:
            raise InvalidPolicyError(f"{path}: {error}") from None

    def system_prompt(self) -> str:
        """The system prompt that the model is given."""
        return build_prompt(
            self.classifier_rules,
            settings_deny_rules=self.deny,
            derived_deny_rules=read_deny_rules(self.read_deny),
            session_context=self.session_context,
            cross_session_rule=self.cross_session_rule,
        )


def known_tools(policy: PolicySettings) -> dict[str, ToolSpec]:
    """The built-in tools, and those that the policy declares."""
    return {**DEFAULT_TOOLS, **policy.tools}


def describe_faults(error: ValidationError) -> str:
    """Pydantic's findings, each with its place."""
    faults = []
    for fault in error.errors(include_input=False)[:_MAX_FAULTS_SHOWN]:
        cause = fault.get("ctx", {}).get("error")
        place = ".".join(map(str, fault["loc"]))
        if not isinstance(cause, ValueError):
            faults.append(f"{place or 'It'}: {fault['msg']}.")
        elif place:
            faults.append(f"{place}: {cause}")
        else:
            faults.append(str(cause))
    return " ".join(faults)


def _parse(text: str, suffix: str) -> object:
    try:
        if suffix == ".json":
            return json.loads(text, object_pairs_hook=without_repeats)
        if suffix == ".toml":
            return tomllib.loads(text)
        if suffix in (".yaml", ".yml"):
            return yaml.load(text, _StrictYaml)
    except RecursionError:
        raise InvalidPolicyError("It is nested too deeply.") from None
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InvalidPolicyError(f"It cannot be parsed: {error}") from None
    raise InvalidPolicyError("A settings file must end in .json, .toml, .yaml or .yml.")


class _StrictYaml(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return without_repeats(self.construct_pairs(node, deep))


def _settings_in(document: object) -> dict[str, Any]:
    if not isinstance(document, dict) or document.keys().isdisjoint(_SECTIONS):
        raise InvalidPolicyError(f"It has none of the sections {', '.join(_SECTIONS)}.")
    for key in document:
        _check_top_level(str(key))
    permissions, prose, ours = (_section(document, name) for name in _SECTIONS)
    if unknown := sorted(permissions.keys() - {*_PATTERN_LISTS, *_FOREIGN_PERMISSIONS}):
        raise InvalidPolicyError(f"permissions.{unknown[0]} is not known. Use allow, ask or deny.")
    settings = {name: permissions[name] for name in _PATTERN_LISTS if name in permissions}
    if prose:
        settings["classifier_rules"] = prose
    if twice := sorted(settings.keys() & ours.keys()):
        raise InvalidPolicyError(f"agentcore.{twice[0]} is also set in another section. Keep one.")
    return settings | ours


def _check_top_level(key: str) -> None:
    """Other programs' keys are passed over, but rules that slipped out of their section must not be."""
    if key in _SECTION_OF:
        raise InvalidPolicyError(f"{key} is outside every section. Move it into {_SECTION_OF[key]}.")
    if key not in _SECTIONS and (near := get_close_matches(key.lower(), _SECTIONS, n=1, cutoff=0.82)):
        raise InvalidPolicyError(f"There is no section {key!r}. Did you mean {near[0]}?")


def _section(document: dict[str, Any], name: str) -> dict[str, Any]:
    section = {} if document.get(name) is None else document[name]
    if not isinstance(section, dict):
        raise InvalidPolicyError(f"{name} must be a mapping.")
    return {str(key): value for key, value in section.items() if value is not None}
