"""Pointers by which a later run finds a step's result to reuse."""

from dataclasses import dataclass

from prefect_agentcore._common import ROOT

OFFERS = f"{ROOT}reuse/"


@dataclass(frozen=True, kw_only=True)
class Offer:
    run_id: str
    record: str
    keys: tuple[str, ...] = ()
    """The state keys that the step read."""
