"""What `desk.py` calls. An edit would make its stored records stale."""

from pathlib import Path

from prefect_agentcore import durable

SORT = "Sort this ticket."


def note(call):
    with open("calls.log", "a") as calls:
        calls.write(f"{call}\n")


def rules():
    return Path(__file__).with_name("rules.md").read_text()


@durable
def look_up(order: int) -> str:
    note(f"look_up {order}")
    return f"Order {order} is a kettle. " * 20


@durable(idempotent=False)
def refund(order: int) -> str:
    note(f"refund {order}")
    return f"Order {order} is refunded."
