"""The research example, with the real OpenAI client and a scripted server."""

import json
from pathlib import Path

import pytest
from deep_research import deep_research

from prefect_agentcore import open_run, resume
from prefect_agentcore.errors import InvalidInputError, RunWaiting
from tests.flows.examples import run_example
from tests.support.folders import write
from tests.support.openai_stub import OpenAIStub, tool_calls, tool_results
from tests.support.pipelines import command, statuses

SCRIPT = Path(__file__).parents[2] / "flows" / "deep_research.py"
LIBRARY = {
    "tea.md": "Green tea is steamed.\nBlack tea is oxidised.\n",
    "more/oolong.txt": "Oolong is bruised.\n",
}


def model(follow_up):
    """Each agent passes on what it was given, so the report holds only what the library's files do."""

    def reply(request):
        job = " ".join(each["content"] for each in request["messages"] if each["role"] == "system")
        prompt = next(each["content"] for each in request["messages"] if each["role"] == "user")
        if "You plan" in job:
            return tool_calls(("final_result", {"questions": ["green", "coffee"]}))
        if "You answer one question" in job:
            results = tool_results(request)
            return results[0] if results else tool_calls(("search", {"words": prompt}))
        if "raw notes" in job:
            lines = (line.partition(": ") for line in prompt.partition("\n\n")[2].splitlines())
            findings = [{"source": source, "claim": claim} for source, _, claim in lines if claim]
            return tool_calls(("final_result", {"response": findings}))
        if "new questions" in job:
            return tool_calls(("final_result", {"response": follow_up(prompt)}))
        return prompt

    return OpenAIStub(reply)


@pytest.mark.slow
def test_a_person_edits_the_plan_and_a_second_round_follows_up(prefect_server, tmp_path):
    write(tmp_path / "library", LIBRARY)
    write(tmp_path, {"plan.json": json.dumps({"questions": ["green", "black"]})})
    with model(lambda found: [] if "Oolong" in found else ["oolong"]) as stub:
        parameters = {"topic": "tea", "folder": "library", "model": stub.model}
        waiting = run_example("deep_research", parameters, env=stub.env, cwd=tmp_path)
        assert (waiting.returncode, "coffee" in waiting.stderr) == (3, True), waiting.stderr
        done = command("answer", "last", "plan", "@plan.json", env=stub.env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr

    run = open_run("last")
    assert run.state["report"].splitlines()[2:5] == [
        "- Green tea is steamed. (tea.md:1)",
        "- Black tea is oxidised. (tea.md:2)",
        "- Oolong is bruised. (more/oolong.txt:1)",
    ]
    steps = statuses(run)
    assert (steps["investigate#2/researcher[oolong]/condense"], steps["give_up"]) == ("done", "skipped")
    assert run.bill.paid.calls == len(stub.requests) == 1 + 3 * 3 + 2 + 1


@pytest.mark.slow
def test_with_nothing_found_it_says_so_after_its_last_round(prefect_server, tmp_path, monkeypatch):
    with model(lambda found: ["cocoa"]) as stub:
        stub.use(monkeypatch)
        with pytest.raises(RunWaiting):
            deep_research("coffee", str(write(tmp_path, LIBRARY)), stub.model)
        run = resume(deep_research, "last", answers={"plan": {"questions": ["coffee"]}})
    assert (statuses(run)["write"], "found nothing" in run.state["report"]) == ("skipped", True)
    assert "used up its 3 rounds" in run.steps["investigate"].reason


def test_without_a_model_it_says_what_to_set(prefect_server, tmp_path):
    with pytest.raises(InvalidInputError, match="Pass --param model="):
        deep_research("tea", str(tmp_path))


def test_the_pipeline_is_short():
    assert len(SCRIPT.read_text().splitlines()) < 150
