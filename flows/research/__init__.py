"""The types and the agents behind `deep_research.py`. Their instructions are in `prompts/`."""

from research._agents import condenser, planner, reviewer, searcher, writer
from research._types import Finding, Plan

__all__ = ["Finding", "Plan", "condenser", "planner", "reviewer", "searcher", "writer"]
