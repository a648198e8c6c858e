"""Cumulative results for the plain tasks of any flow."""

from prefect_agentcore.hooks._hooks import current_results, results_hooks

__all__ = ["current_results", "results_hooks"]
