"""A look at the files that Prefect takes settings from, to tell whether Prefect must be asked.

Importing Prefect takes longer than most commands do. Values and their precedence are left to it.
"""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_PROFILES_PATH = ("profiles_path",)


def variable_of(setting: Sequence[str]) -> str:
    """The environment variable of a setting such as `("api", "url")`."""
    return "_".join(["prefect", *setting]).upper()


def may_be_in_a_file(setting: Sequence[str]) -> bool:
    """False only if no `.env`, `prefect.toml`, `pyproject.toml` or active profile sets it."""
    try:
        return _is_in_project(setting) or _is_in_project(_PROFILES_PATH) or _is_in_profile(setting)
    except (OSError, ValueError):
        return True  # Prefect says what is wrong with the file.


def _is_in_project(setting: Sequence[str]) -> bool:
    dotenv = Path(".env")
    # A password manager may serve the file through a pipe, which is not for reading twice.
    if dotenv.is_fifo():
        return True
    if dotenv.is_file() and variable_of(setting).encode() in dotenv.read_bytes().upper():
        return True
    if _has(_read_toml(Path("prefect.toml")), setting):
        return True
    return _has(_read_toml(Path("pyproject.toml")), ["tool", "prefect", *setting])


def _is_in_profile(setting: Sequence[str]) -> bool:
    home = os.environ.get("PREFECT_HOME") or "~/.prefect"
    path = os.environ.get(variable_of(_PROFILES_PATH)) or Path(home, "profiles.toml")
    profiles = _read_toml(Path(path).expanduser())
    active = os.environ.get("PREFECT_PROFILE") or str(profiles.get("active"))
    return _has(profiles, ["profiles", active, variable_of(setting)])


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _has(table: object, keys: Sequence[str]) -> bool:
    for key in keys:
        if not isinstance(table, dict) or key not in table:
            return False
        table = table[key]
    return True
