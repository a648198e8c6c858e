"""A pipeline with parallel editors, a fan-out and a fix loop, and a driver that kills it.

Every edit appends, in two writes, so one that is repeated or cut short shows in the files. Each line of the
driver's input names the moment to die at and a folder. Forking spares each child its imports.
"""

import itertools
import os
import signal
import sys
from pathlib import Path

from pydantic_ai import Agent, RunContext

from prefect_agentcore import StepContext, pipeline, step
from prefect_agentcore.pydantic_ai import StepSupport
from prefect_agentcore.storage import LocalBucket
from tests.support.folders import append, numbered, replace_in, write
from tests.support.openai_stub import OpenAIStub, conversation, tool_calls

moments = {"next": lambda: None}
agent = Agent(deps_type=StepContext, capabilities=[StepSupport()])


def script(request):
    """The prompt is a file's name, and then the lines to add."""
    path, *lines = next(each for each in request["messages"] if each["role"] == "user")["content"].split()
    calls = (tool_calls(("define", {"path": path, "name": name})) for name in lines)
    return conversation(*calls, "Done.")(request)


def add_function(path, name):
    append(path, f"def {name}():\n")
    moments["next"]()
    append(path, "    pass\n")
    moments["next"]()


@agent.tool
def define(ctx: RunContext[StepContext], path: str, name: str) -> str:
    append(Path(ctx.deps.state["folder"], "called"), f"{name}\n")
    add_function(ctx.deps.workdir / path, name)
    return f"Defined {name}."


def ask(ctx, prompt):
    agent.run_sync(prompt, deps=ctx, model=OpenAIStub.model)


@step
def plan(ctx):
    (ctx.workdir / "old.py").rename(ctx.workdir / "new.py")
    add_function(ctx.workdir / "app.py", "planned")
    ask(ctx, "app.py first second")


@step(after=[plan])
def api(ctx):
    ask(ctx, "app.py api")


@step(after=[plan])
def docs(ctx):
    replace_in(ctx.workdir / "app.py", "line 2\n", "line 2\n# Documented.\n")
    moments["next"]()


@step(after=[api, docs], for_each="modules")
def tests(ctx):
    add_function(ctx.workdir / f"test_{ctx.item}.py", "test")


@step(after=[tests], until=lambda state: state["rounds"] == 2, max_rounds=3, watch="*.py")
def fix(ctx):
    ask(ctx, f"new.py fix{ctx.round}")
    return {"rounds": ctx.round}


@pipeline(
    steps=[plan, api, docs, tests, fix],
    workdir=lambda state: Path(state["folder"], "repo"),
    track_files=True,
    publish="none",
)
def editors(folder: str):
    return {"folder": folder, "modules": ["a", "b"]}


def new_project(folder):
    write(folder, {"repo/app.py": numbered(20), "repo/old.py": "old = True\n", "called": ""})
    return folder


def die_at(fatal, *, at_writes):
    """The moments are those within each edit, and before each write to a local store."""
    numbers = itertools.count(1)

    def moment():
        if next(numbers) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def deadly(store):
        def die_or_store(self, key, body):
            moment()
            return store(self, key, body)

        return die_or_store

    moments["next"] = moment
    if at_writes:
        LocalBucket.write, LocalBucket.create = deadly(LocalBucket.write), deadly(LocalBucket.create)


def serve_kills():
    for line in sys.stdin:
        fatal, folder, store = line.split()
        if (child := os.fork()) == 0:
            os.environ["PREFECT_INTEGRATIONS_AGENTCORE_STORE"] = store
            die_at(int(fatal), at_writes=os.path.isabs(store))
            editors(folder)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
