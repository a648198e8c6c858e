"""A pipeline with a diamond, fan-outs, loops, nested pipelines and a branch. Each step notes that it ran."""

import os

from prefect_agentcore import nested, pipeline, step
from prefect_agentcore.extractors import python_symbols


def work(ctx, label):
    with open(ctx.workdir / "ran", "a") as ran:
        ran.write(f"{label}\n")
    name = "".join(filter(str.isalnum, label))
    (ctx.workdir / f"{name}.py").write_text(f"class {name.title()}: ...\n")
    ctx.results.record(files=[f"{name}.py"])
    ctx.state.append(
        "trail", {"step": label, "saw": len(ctx.state.get("trail", [])), "deps": ctx.deps["made"]}
    )


def declare(label, name=None, **options):
    def body(ctx):
        work(ctx, label.format(ctx=ctx))
        return ctx.item

    return step(body, name=name or label, extract=python_symbols("recorded-only.py"), **options)


def connect():
    return {"made": True, "unpicklable": open(os.devnull)}


@pipeline(steps=[declare("design/sketch", "sketch"), declare("design/polish", "polish", after="sketch")])
def design(trail: list):
    return {"trail": trail}


@step
def dig(ctx):
    work(ctx, f"research[{ctx.state['topic']}]/dig")
    if ctx.state["topic"] == "bad":
        raise ValueError("nothing to find")


@pipeline(steps=[dig])
def research(topic: str):
    return {"topic": topic}


@pipeline(
    steps=[
        declare("top"),
        declare("left", after="top"),
        declare("right", after="top"),
        declare("each[{ctx.item}]", "each", after=["left", "right"], for_each="items"),
        declare(
            "fix#{ctx.round}", "fix", after="each", until=lambda state: len(state["trail"]) == 7, max_rounds=3
        ),
        nested(design, after="fix", inputs=["trail"], outputs={"design": "trail"}),
        nested(
            research,
            after="design",
            for_each="topics",
            item="topic",
            outputs=["topic"],
            appends=["trail"],
            max_failures=1,
        ),
        declare("refund", after="research", when=lambda state: len(state["research"]) > 1),
        declare("send", after="refund"),
        declare(
            "reply#{ctx.round}",
            "reply",
            after="research",
            when=lambda state: len(state["research"]) == 1,
            until=lambda state: False,
            max_rounds=1,
            if_exhausted="continue",
        ),
        declare("last", after=["send", "reply"]),
    ],
    workdir=lambda state: state["folder"],
    deps=connect,
)
def every_shape(folder: str):
    return {"folder": folder, "items": ["a", "b"], "topics": ["good", "bad"]}


def outcome(run):
    """All that must not depend on where, when or in how many goes it ran."""
    state = {key: value for key, value in run.state.items() if key != "folder"}
    log = [
        (bundle["stage"], bundle["parents"], bundle["trace"]) for bundle in run.log.to_snapshot()["commitLog"]
    ]
    return state, log, {label: run.told(label).prompt for label in run.steps}
