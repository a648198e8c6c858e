"""Our settings as Prefect reads those of any integration."""

from prefect.settings.base import PrefectBaseSettings, build_settings_config
from pydantic import Field


class AgentcoreSettings(PrefectBaseSettings):
    """The values as they were written. Each is checked where it is used, so a bad one spoils no other."""

    model_config = build_settings_config(("integrations", "agentcore"))

    store: object = Field(default=None, description="The store of pipelines and commands that name none.")
    hold_seconds: object = Field(
        default=None, description="How long finished work is held while its store cannot be written."
    )
