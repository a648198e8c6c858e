"""Our settings, from any of Prefect's sources."""

from prefect_agentcore._settings._values import (
    STORE_SLUG as STORE_SLUG,
    api_url as api_url,
    default_store as default_store,
    fallback_folders as fallback_folders,
    hold_seconds as hold_seconds,
    work_home as work_home,
)
