"""Starts an example as the manual does."""

from pathlib import Path

from tests.support.pipelines import command

FLOWS = Path(__file__).parents[2] / "flows"


def run_example(name, parameters, *options, **process_options):
    params = [part for key, value in parameters.items() for part in ("--param", f"{key}={value}")]
    return command("run", f"{FLOWS / name}.py:{name}", *params, *options, **process_options)
