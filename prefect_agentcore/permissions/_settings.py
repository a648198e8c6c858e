"""A policy's settings, and the files that they load from."""

import json
import re
import tomllib
import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator, model_validator

from prefect_agentcore._common import InvalidPolicyError, read_text, without_repeats
from prefect_agentcore.permissions._coding import CODING
from prefect_agentcore.permissions._foreign import without_foreign_keys, without_foreign_rules
from prefect_agentcore.permissions._pasted_lists import with_lists_unpacked
from prefect_agentcore.permissions._patterns import check_row, parse_rule
from prefect_agentcore.permissions._prompt import DEFAULTS, Rules, build_prompt
from prefect_agentcore.permissions._read_deny import ReadDeny, read_deny_rules
from prefect_agentcore.permissions._rule_warnings import warning_about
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
_ADDED_DEFAULTS = {"routine_commands": False}
"""The fields that came after verdicts were first stored, with their defaults."""


class PolicySettings(BaseModel):
    """The fields of `PermissionPolicy`, apart from Prefect so that the command line starts quickly."""

    read_deny: list[str | ReadDeny] = Field(
        default_factory=list, description="Names that no call may read, anywhere in a path."
    )
    deny: list[str] = Field(default_factory=list, description="Patterns that are always refused.")
    ask: list[str] = Field(default_factory=list, description="Patterns that need a person's approval.")
    allow: list[str] = Field(default_factory=list, description="Patterns that run without the model.")
    routine_commands: bool = Field(
        default=False,
        description="Let Read and Edit rules also allow routine shell commands on their paths: "
        "reading, searching, plain edits, test runners and linters.",
    )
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
                rules = [parse_rule(text, tools, forbids=field != "allow") for text in getattr(self, field)]
            except InvalidPolicyError as error:
                raise InvalidPolicyError(f"{field}: {error}") from None
            for rule in rules:
                if warning := warning_about(rule, forbids=field != "allow"):
                    warnings.warn(f"The {field} rule {rule.text!r} {warning}", stacklevel=2)
        return self

    @classmethod
    def coding(cls, **overrides: Any) -> Self:
        """A policy for an agent that works on the code in its folder.

        It may read and edit there, and run the usual test runners and linters. Common files of secrets,
        `sudo` and changes inside `.git` are denied, and `git push` needs a person.

        Args:
            **overrides: Settings that replace these. In a list of rules, "$defaults" stands for this
                policy's own.
        """
        settings = {**CODING, **overrides}
        for name in ("read_deny", *_PATTERN_LISTS):
            given = settings[name]
            if isinstance(given, list | tuple) and DEFAULTS in given:
                position = given.index(DEFAULTS)
                later = [rule for rule in given[position:] if rule != DEFAULTS]
                settings[name] = [*given[:position], *CODING[name], *later]
        return cls(**settings)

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
            settings = _settings_in(_parse(text, Path(path).suffix.lower()))
            declared = overrides.get("tools", settings.get("tools"))
            for name in _PATTERN_LISTS:
                if name in settings and name not in overrides:
                    settings[name] = without_foreign_rules(settings[name], name, declared)
            return cls(**{**settings, **overrides})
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


def keyed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A policy's settings as stored keys hold them. A newer field counts only once it is set."""
    return {name: value for name, value in settings.items() if (name, value) not in _ADDED_DEFAULTS.items()}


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
    permissions = {key: value for key, value in permissions.items() if key not in _FOREIGN_PERMISSIONS}
    permissions = without_foreign_keys(permissions, "permissions", _PATTERN_LISTS)
    prose = without_foreign_keys(prose, "autoMode", list(Rules.model_fields))
    if unknown := sorted(permissions.keys() - set(_PATTERN_LISTS)):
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
