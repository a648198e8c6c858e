"""The support agent and its tools."""

from pathlib import Path
from typing import Any

from policy import policy
from pydantic_ai import Agent

from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

PROMPTS = Path(__file__).parent / "prompts"
ORDERS = {1001: {"item": "kettle", "dollars": 40, "status": "delivered"}}


def look_up_order(order: int) -> dict[str, Any] | str:
    """What was ordered, its price, and where it is."""
    return ORDERS.get(order, "There is no such order.")


def refund(order: int, dollars: int) -> str:
    """Pay money back to the customer."""
    return f"Refunded ${dollars} for order {order}."  # Call your payment service here.


agent = Agent(
    instructions=(PROMPTS / "support.md").read_text(encoding="utf-8"),
    tools=[look_up_order, refund],
    # The first stores and bills each call, so that none is paid for twice. The second applies the policy.
    capabilities=[StepSupport(), PermissionGate(policy)],
)
