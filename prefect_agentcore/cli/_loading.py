"""Loading a pipeline from the local file that a person or a run's record names."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.exceptions import MissingFlowError
from prefect.flows import load_flow_from_entrypoint

from prefect_agentcore._common import AgentcoreError, InvalidInputError, RunRefusedError
from prefect_agentcore._locations import load_block
from prefect_agentcore.cli._assignments import typed_value
from prefect_agentcore.cli._output import note
from prefect_agentcore.pipelines import is_pipeline, loading
from prefect_agentcore.runs import Claim

_ADVICE = "Name it with --entrypoint FILE:FLOW."


def load_pipeline(claim: Claim, entrypoint: str | None) -> Flow[..., Any]:
    """It also goes to the folder that the run was started in, where its relative paths point."""
    if (entrypoint := entrypoint or claim.entrypoint) is None:
        raise RunRefusedError(
            f"The pipeline was not at the top level of a file, so it cannot be found. {_ADVICE}"
        )
    name, _, flow_name = entrypoint.rpartition(":")
    file = Path(name).absolute()
    if not file.is_file():
        raise RunRefusedError(f"There is no file for the pipeline {entrypoint}. {_ADVICE}")
    note(f"Loading {file}:{flow_name}")
    if os.path.isdir(claim.cwd):
        os.chdir(claim.cwd)
    return _load(file, flow_name)


def load_entrypoint(entrypoint: str) -> Flow[..., Any]:
    """The pipeline that a person has named as `FILE:FLOW`."""
    name, _, flow_name = entrypoint.strip().rpartition(":")
    if not (name and flow_name.isidentifier()):
        raise InvalidInputError(
            f"Name the pipeline as FILE:FLOW, as in pipeline.py:support, not {entrypoint!r}."
        )
    file = Path(name).expanduser().absolute()
    if not file.is_file():
        raise InvalidInputError(f"There is no file {file}.")
    flow = _load(file, flow_name)
    if not is_pipeline(flow):
        raise InvalidInputError(f"{flow_name!r} is not a flow made by @pipeline.")
    return flow


def _load(file: Path, flow_name: str) -> Flow[..., Any]:
    token = loading.set(True)
    try:
        return _import(file, flow_name)
    except AgentcoreError:
        raise
    except MissingFlowError:
        raise RunRefusedError(f"Cannot load {file}:{flow_name}. It is no flow made by @pipeline.") from None
    except Exception as error:
        cause = error.__cause__ or error
        raise RunRefusedError(f"Cannot load {file}:{flow_name}. {type(cause).__name__}: {cause}") from error
    finally:
        loading.reset(token)


def _import(file: Path, flow_name: str) -> Flow[..., Any]:
    # As for a script, its folder stays on the path: its steps may import their neighbours as they run.
    sys.path.append(str(file.parent))
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    if root == file.parent:
        return load_flow_from_entrypoint(f"{file}:{flow_name}", use_placeholder_flow=False)
    sys.path.insert(0, str(root))
    module = import_module(".".join(file.relative_to(root).with_suffix("").parts))
    flow: Flow[..., Any] = getattr(module, flow_name)
    return flow


def typed_parameters(flow: Flow[..., Any], texts: dict[str, str]) -> dict[str, Any]:
    """A value is text if its parameter accepts text, and otherwise JSON, or a block by its slug."""
    return {name: _typed(flow, name, text) for name, text in texts.items()}


def _typed(flow: Flow[..., Any], name: str, text: str) -> Any:
    schema = flow.parameters.properties.get(name, {})
    options = [schema, *schema.get("anyOf", ()), *schema.get("allOf", ())]
    definitions = [
        flow.parameters.definitions.get(option.get("$ref", "").rpartition("/")[2], {}) for option in options
    ]
    if any("block_type_slug" in definition for definition in definitions):
        return load_block(text)
    return text if any(option.get("type") == "string" for option in options) else typed_value(name, text)
