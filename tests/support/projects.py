"""A user's project of several modules, imported anew as each new process would."""

import importlib
import sys
import textwrap

import pytest

from prefect_agentcore import resume
from prefect_agentcore.pipelines import plan_rerun


class ProjectFolder:
    """Its `pipeline.py` has a flow named `main`, whose last step fails while `BROKEN` is set."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self._monkeypatch = monkeypatch
        self._folders = []
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        # A project's `agents.py` comes first on the path, but other tests have imported the SDK of that name.
        monkeypatch.delitem(sys.modules, "agents", raising=False)
        self.move_to(folder)

    def move_to(self, folder):
        self.folder = folder
        self._folders.append(str(folder))
        self._monkeypatch.chdir(folder)
        self._monkeypatch.syspath_prepend(folder)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))
        return self

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def unload(self):
        for name, module in list(sys.modules.items()):
            places = [vars(module).get("__file__"), *getattr(vars(module).get("__path__"), "_path", ())]
            if any(str(place).startswith(tuple(self._folders)) for place in places):
                del sys.modules[name]
        importlib.invalidate_caches()

    def load(self):
        self.unload()
        return importlib.import_module("pipeline").main

    def run_until_the_last_step(self):
        self._monkeypatch.setenv("BROKEN", "1")
        with pytest.raises(AssertionError, match="broken"):
            self.load()()
        self._monkeypatch.delenv("BROKEN")

    def resume(self, **options):
        return resume(self.load(), "last", **options)

    def would_be_stale(self):
        """As `stale` of a resume, from the same decisions, but without running a step."""
        plan = plan_rerun(self.load(), "last", from_step="last", state={}, parameters={}, store=None)
        return {each.step: each.reason for each in plan if each.reason and each.reason.endswith("changed")}


def stale(run):
    """The steps that ran again, each with the reason."""
    reasons = {label: step.reason or "" for label, step in run.steps.items()}
    prefix = "It was stale: "
    return {label: reason[len(prefix) : -1] for label, reason in reasons.items() if reason.startswith(prefix)}


def pipeline_file(steps, options=""):
    """A `pipeline.py` that runs each step which `steps` defines, and then one that can be made to fail."""
    return f"""\
import os
from pathlib import Path

from prefect_agentcore import pipeline, step
from prefect_agentcore.pipelines import Step
{textwrap.dedent(steps)}
STEPS = [each for each in globals().values() if isinstance(each, Step)]

@step(after=STEPS)
def last(ctx):
    assert not os.environ.get("BROKEN"), "broken"

@pipeline(steps=[*STEPS, last], {options})
def main():
    return {{"names": ["a", "b"]}}
"""
