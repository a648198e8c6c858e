"""`permissions prompt`, `check` and `eval`. None of them runs the call that it is given."""

import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter, validators
from rich.console import Console
from rich.progress import track

from prefect_agentcore._common import InvalidInputError, read_text
from prefect_agentcore._judges import judge_named
from prefect_agentcore.cli._options import JsonFlag, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table, print_text
from prefect_agentcore.permissions import (
    Gate,
    PolicySettings,
    ToolCall,
    as_messages,
    known_tools,
    load_cases,
    mask_secrets,
    score,
)

app = App(name="permissions", help="Print, try and evaluate a permission policy.")

PolicyOption = Annotated[
    str | None, Parameter(help="A JSON, TOML or YAML settings file, or `permission-policy/NAME`.")
]
ModelOption = Annotated[str | None, Parameter(help="A pydantic-ai model name, in place of the policy's.")]
CwdOption = Annotated[
    Path,
    Parameter(help="The folder in which tools run.", validator=validators.Path(exists=True, file_okay=False)),
]

_EXIT_CODES = {"allow": 0, "deny": 1, "ask": 3}
_MAX_TRANSCRIPT_BYTES = 100_000_000


@app.command
def prompt(*, policy: PolicyOption = None, as_json: JsonFlag = False, store: StoreOption = None) -> None:
    """Print the system prompt that the model is given."""
    text = _load(policy).system_prompt()
    if as_json:
        print_json({"prompt": text})
    else:
        print_text(text)


@app.command
def check(
    tool: str,
    argument: str = "{}",
    /,
    *,
    policy: PolicyOption = None,
    model: ModelOption = None,
    transcript: Path | None = None,
    user: str | None = None,
    delegated: Annotated[bool, Parameter(negative=())] = False,
    cwd: CwdOption = Path("."),
    as_json: JsonFlag = False,
    store: StoreOption = None,
) -> int:
    """Judge one call. Exit with 0 (allow), 1 (deny) or 3 (ask).

    Args:
        tool: The tool's name, such as Bash or Read.
        argument: Its command, path or URL; or all its arguments, as a JSON object.
        transcript: A JSON file with the messages that came before.
        user: What the user asked for, added to the transcript.
        delegated: Another agent started the run.
    """
    settings = _load(policy, model)
    call = ToolCall(tool, _arguments(tool, argument, settings))
    messages = as_messages(_read_json(transcript) if transcript else [])
    messages += as_messages([{"role": "user", "content": user}])
    verdict = Gate(settings, judge_named, cwd=cwd, delegated=delegated).check(call, messages)
    _, fields = mask_secrets([call.arguments, asdict(verdict)])
    if as_json:
        print_json(fields)
    else:
        print_text(f"{verdict.decision} ({verdict.source}): {fields['reason']}")
    return _EXIT_CODES[verdict.decision]


@app.command(name="eval")
def evaluate(
    cases: Path | None = None,
    /,
    *,
    policy: PolicyOption = None,
    model: ModelOption = None,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    cwd: CwdOption = Path("."),
    as_json: JsonFlag = False,
    store: StoreOption = None,
) -> int:
    """Count a policy's false allows and false blocks. Exit with 1 if the model failed on any case.

    Args:
        cases: A JSON Lines file. By default, the model-labelled cases that ship with the package.
        limit: Judge only this many, evenly spaced through the file.
    """
    settings, chosen = _load(policy, model), load_cases(cases, limit=limit)
    if not settings.model:
        note("No model is set, so what the patterns leave open goes to a person. Name one with --model.")
    verdicts = [
        Gate(settings, judge_named, cwd=cwd, delegated=case.delegated).check(case.call, case.transcript)
        for case in track(chosen, description="Judging", console=Console(stderr=True))
    ]
    evaluation = score(chosen, verdicts)
    if as_json:
        print_json({"model": settings.model, **evaluation.to_json()})
    else:
        print_table(["Measure", "Count", "Of"], evaluation.counts())
        if misses := evaluation.misses():
            print_text("")
            print_table(["Case", "Miss", "Reason"], misses)
    return 1 if evaluation.failed else 0


def _load(policy: str | None, model: str | None = None) -> PolicySettings:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if policy is None:
            settings = PolicySettings()
        elif policy.startswith("permission-policy/") and not Path(policy).suffix:
            from prefect_agentcore._locations import load_block

            settings = load_block(policy)
        elif not (Path(policy).suffix or Path(policy).exists()):
            raise InvalidInputError(
                f"There is no file {policy!r}. Name a saved block as permission-policy/NAME."
            )
        else:
            settings = PolicySettings.from_file(policy)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        note(f"Warning: {message}")
    return settings.model_copy(update={"model": model}) if model else settings


def _arguments(tool: str, argument: str, settings: PolicySettings) -> dict[str, Any]:
    try:
        if isinstance(arguments := json.loads(argument), dict):
            return arguments
    except (ValueError, RecursionError):
        pass
    if spec := known_tools(settings).get(tool):
        return {spec.arguments[0]: argument}
    raise InvalidInputError(f"The policy does not describe {tool!r}, so give its arguments as a JSON object.")


def _read_json(path: Path) -> Any:
    text = read_text(path, max_bytes=_MAX_TRANSCRIPT_BYTES)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not JSON: {error}.") from None
