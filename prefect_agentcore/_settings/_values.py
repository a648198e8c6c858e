"""Our settings, from any of Prefect's sources. Prefect is imported only if one of its files may set them."""

import math
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from prefect_agentcore._common import InvalidInputError, may_be_in_a_file, variable_of

if TYPE_CHECKING:
    from prefect.settings import Settings

STORE_SLUG = re.compile(r"(local|s3|gcs)-artifact-store/[^/]+")
"""How a setting names a saved store, as against a folder or a URL."""

_STORE = ("integrations", "agentcore", "store")
_HOLD_SECONDS = ("integrations", "agentcore", "hold_seconds")
_API_URL = ("api", "url")
_DEFAULT_HOLD_SECONDS = 120.0
_FOLDER = "agentcore"


def hold_seconds() -> float:
    """How long finished work is held, and its write tried again, while the store fails."""
    value = _value_of(_HOLD_SECONDS)
    if value is None:
        return _DEFAULT_HOLD_SECONDS
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise InvalidInputError(
            f"{variable_of(_HOLD_SECONDS)} must be a number of seconds, 0 or more, and is {value!r}."
        )
    return seconds


def default_store() -> str | Path:
    """The store of a pipeline or a command that names none."""
    value = _value_of(_STORE)
    if value is None:
        return _prefect_home() / _FOLDER
    if not isinstance(value, str):
        raise InvalidInputError(
            f"{variable_of(_STORE)} must be a folder, a URL or a block's slug, and is {value!r}."
        )
    return value


def work_home() -> Path:
    """Where this machine keeps what `track_files` needs, in a folder for each run."""
    return (_prefect_home() / f"{_FOLDER}-work").resolve()


def fallback_folders() -> list[Path]:
    """The default folders that a settings file overrides. A process that did not read it left runs there."""
    if os.environ.get(variable_of(_STORE), "").strip():
        return []
    plain_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser().absolute()
    folders = [home / _FOLDER for home in (_prefect_home(), plain_home)]
    return [folder for folder in folders if os.path.isdir(folder)]


def api_url() -> str | None:
    """The address of the Prefect server, if one is set."""
    if "prefect" not in sys.modules:
        url = os.environ.get(variable_of(_API_URL))
        if url is not None or not may_be_in_a_file(_API_URL):
            return url
    return _prefect_settings().api.url


def _value_of(setting: tuple[str, ...]) -> object:
    """None if it is unset or blank."""
    value: object = os.environ.get(variable_of(setting))
    if value is None and may_be_in_a_file(setting):
        value = _ask_prefect(setting[-1])
    if isinstance(value, str):
        return value.strip() or None
    return value


def _ask_prefect(name: str) -> object:
    try:
        from prefect_agentcore._settings._prefect_settings import AgentcoreSettings

        return getattr(AgentcoreSettings(), name)
    except (OSError, ValueError) as error:
        raise _unreadable(error) from error


def _prefect_home() -> Path:
    if home := os.environ.get("PREFECT_HOME"):
        return Path(home).expanduser().absolute()
    if "prefect" not in sys.modules and not may_be_in_a_file(["home"]):
        return Path("~/.prefect").expanduser()
    return _prefect_settings().home.expanduser().absolute()


def _prefect_settings() -> "Settings":
    try:
        from prefect.settings import get_current_settings
    except (OSError, ValueError) as error:
        raise _unreadable(error) from error
    return get_current_settings()


def _unreadable(error: Exception) -> InvalidInputError:
    return InvalidInputError(f"Prefect's settings cannot be read, so ours are unknown. {error}")
