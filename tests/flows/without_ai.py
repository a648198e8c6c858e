"""Runs an example as it would run without the `ai` extra."""

from tests.support.pipelines import python

_LAUNCHER = """
import os, runpy, sys
sys.modules["pydantic_ai"] = None
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_without_ai(script, *arguments):
    return python("-c", _LAUNCHER, script, *arguments)
