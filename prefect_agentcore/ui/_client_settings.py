"""The settings of the Prefect clients that show a run."""

from prefect.context import SettingsContext, get_settings_context


def without_retries() -> SettingsContext:
    """A context in which a client sends each request once.

    `temporary_settings` would read every setting anew, which costs each run as much as several steps.
    """
    current = get_settings_context()
    client = current.settings.client.model_copy(update={"max_retries": 0})
    settings = current.settings.model_copy(update={"client": client})
    return SettingsContext(profile=current.profile, settings=settings)
