"""The extractors of hooked tasks, which a later task needs to refresh their entries."""

import pickle
import uuid
from contextlib import suppress

import cloudpickle

from prefect_agentcore.results import Extractor

recipes: dict[str, tuple[Extractor, ...]] = {}


def register(extractors: tuple[Extractor, ...]) -> str:
    recipes[name := uuid.uuid4().hex] = extractors
    return name


def packed() -> dict[str, bytes]:
    """For a task that is sent to another process. Another task's extractor must not keep it from going."""
    packs = {}
    for name, extractors in list(recipes.items()):
        with suppress(Exception):
            packs[name] = cloudpickle.dumps(extractors)
    return packs


def unpack(packs: dict[str, bytes]) -> None:
    for name in packs.keys() - recipes.keys():
        with suppress(Exception):
            recipes[name] = pickle.loads(packs[name])
