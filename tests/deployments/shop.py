"""The pipelines that the tests deploy. Each step leaves a line in a file in its machine's home."""

import os
import sys
import time
from pathlib import Path

from prefect_agentcore import Fact, nested, pipeline, step


def leave_line(label):
    with (Path.home() / "calls").open("a") as file:
        print(label, os.getpid(), file=file)
    while (Path.home() / f"hold-{label}").exists():
        time.sleep(0.1)


@step
def design(ctx):
    leave_line("design")
    ctx.results.record(facts=[Fact(kind="type", name="Order")])
    return {"sketch": ctx.artifacts.put("# Orders", kind="sketch", media_type="text/markdown").ref}


@step(after=[design])
def build(ctx):
    leave_line("build")
    return {
        "types": [fact.name for fact in ctx.results.facts(kind="type")],
        "built_from": ctx.artifacts.get(ctx.state["sketch"]).data,
    }


@step(after=[build])
def ship(ctx):
    leave_line("ship")


@pipeline(steps=[design, build, ship])
def service(topic: str = "orders"):
    return {"topic": topic}


@pipeline(steps=[design, build, ship])
async def async_service(topic: str = "orders"):
    return {"topic": topic}


@pipeline(steps=[nested(service, name="inner")])
def nested_service():
    return {}


@step(after=[design], for_each="regions", idempotent=False)
def release(ctx):
    if approved := ctx.ask("go", f"Release to {ctx.item}?"):
        leave_line(f"release-{ctx.item}")
    return approved


@step(after=[design])
def announce(ctx):
    return {"headline": ctx.ask("headline", "What is the headline?", kind="text")}


@pipeline(steps=[design, release, announce])
def rollout():
    return {"regions": ["eu", "us"]}


if __name__ == "__main__":
    service.serve(name=sys.argv[1], cron="* * * * *", parameters={"topic": "served"})
