"""Parallel steps that edit tracked files. An edit would make their stored records stale.

While `DIE` is set, the process is killed in the middle of the last step.
"""

import os
import signal

from desk_tools import note

from prefect_agentcore import durable, pipeline, step


def add(folder, path, text):
    with open(folder / path, "a") as file:
        file.write(text)


@step
def models(ctx):
    add(ctx.workdir, "shop.py", "class Order: ...\n")


@step(after=models)
def api(ctx):
    add(ctx.workdir, "shop.py", "def create(): ...\n")


@step(after=models)
def docs(ctx):
    add(ctx.workdir, "README.md", "# Shop\n")


@step(after=[api, docs])
def finish(ctx):
    @durable
    def add_version() -> None:
        note("add_version")
        add(ctx.workdir, "shop.py", "VERSION = 1\n")

    add_version()
    add(ctx.workdir, "README.md", "Half")
    if os.environ.get("DIE"):
        os.kill(os.getpid(), signal.SIGKILL)
    add(ctx.workdir, "README.md", " and half.\n")


@pipeline(steps=[models, api, docs, finish], workdir="repo", track_files=True, flow_run_name="killed")
def build(): ...
