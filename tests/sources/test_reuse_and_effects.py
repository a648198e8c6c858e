"""What an edit means for later runs, for effects that must not repeat, and for the run's own edits."""

import functools
import json
import shutil
import subprocess
import sys

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from prefect_agentcore import open_run, resume, step
from prefect_agentcore.cli import main
from prefect_agentcore.errors import RunRefusedError
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.pipelines import Switch, flow_of, statuses
from tests.support.projects import pipeline_file, stale

LABELLING = {
    "prompts.py": "TRIAGE = 'Sort it.\\nBe brief.'\n",
    "rules.md": "v1",
    "pipeline.py": pipeline_file("""
        import prompts
        from pydantic_ai import Agent
        from pydantic_ai.messages import ModelResponse, TextPart
        from pydantic_ai.models.function import FunctionModel
        from prefect_agentcore.pydantic_ai import StepSupport

        def echo(messages, info):
            return ModelResponse([TextPart(info.instructions + messages[-1].parts[-1].content)])

        agent = Agent(FunctionModel(echo), instructions=prompts.TRIAGE, capabilities=[StepSupport()])

        @step(reuse=True)
        def classify(ctx):
            return {"label": agent.run_sync(Path("rules.md").read_text()).output}
    """),
}


def said(capsys, *arguments):
    capsys.readouterr()
    assert main(list(arguments)) == 0
    return "".join(capsys.readouterr())


@pytest.mark.slow
def test_a_later_run_takes_a_result_only_while_its_code_and_files_are_the_same(project):
    def classify():
        return statuses(project.load()())["classify"]

    project.write(LABELLING)
    assert [classify(), classify()] == ["done", "restored"]
    project.edit("prompts.py", "Sort", "File")
    assert [classify(), classify()] == ["done", "restored"]
    project.edit("rules.md", "v1", "v2")
    assert classify() == "done"
    (project.folder / "rules.md").unlink()
    with pytest.raises(FileNotFoundError):
        classify()


def test_diff_names_the_code_and_the_file_and_shows_the_prompts(project, capsys):
    first = project.write(LABELLING).load()()
    project.edit("prompts.py", "brief", "thorough")
    project.edit("rules.md", "v1", "v2")
    second = project.load()()
    causes = said(capsys, "diff", first.id, second.id).partition("classify: differs in state label\n")[2]
    assert causes.splitlines()[:10] == [
        "    code: prompts.TRIAGE differs",
        "    file: files that it read differ: rules.md",
        "    prompt: its prompts differ",
        "        Sort it.",
        "      - Be brief.",
        "      + Be thorough.",
        "        [user]",
        "      - v1",
        "      + v2",
        "",
    ]


@pytest.mark.slow
def test_a_reused_step_names_its_source_and_keeps_its_conversation_when_that_is_pruned(
    project, default_store, capsys
):
    flow = project.write(LABELLING).load()
    first, second, third = flow(), flow(), flow()
    for run in (first, second):
        shutil.rmtree(default_store / ".agentcore/runs" / run.id)
    assert open_run(third.id).steps["classify"].reused_from == second.id
    assert "[instructions] Sort it." in said(capsys, "told", third.id, "classify")
    assert f"Reused from run {second.id}" in said(capsys, "show", third.id)
    assert said(capsys, "why", third.id, "label").splitlines()[1:] == [
        f"set by classify (commit 1) [reused from run {second.id}]",
        "└─ read the file rules.md",
    ]
    assert json.loads(said(capsys, "why", third.id, "label", "--json"))["nodes"][0]["files"] == ["rules.md"]
    assert (open_run(third.id).bill.paid.calls, open_run(third.id).bill.reused.calls) == (0, 1)


@pytest.mark.parametrize("supported", [True, False])
def test_a_result_made_under_an_override_is_neither_offered_nor_taken(project, supported):
    agent = Agent(TestModel(custom_output_text="real"), capabilities=[StepSupport()] if supported else [])
    flow = flow_of(step(lambda ctx: {"label": agent.run_sync("Go.").output}, name="label", reuse=True))

    def faked():
        with agent.override(model=TestModel(custom_output_text="fake")):
            return flow()

    runs = [faked(), flow(), faked(), flow()]
    assert [run.state["label"] for run in runs] == ["fake", "real", "fake", "real"]
    assert statuses(runs[-1]) == {"label": "restored"}


def test_an_override_of_an_agent_that_a_function_keeps_is_not_offered(project):
    @functools.cache
    def agent():
        return Agent(TestModel(custom_output_text="real"))

    flow = flow_of(step(lambda ctx: {"label": agent().run_sync("Go.").output}, name="label", reuse=True))
    with agent().override(model=TestModel(custom_output_text="fake")):
        flow()
    assert flow().state["label"] == "real"


def test_an_override_inside_the_step_is_not_offered(project):
    def label(ctx):
        agent = Agent(TestModel(), capabilities=[StepSupport()])
        with agent.override(model=TestModel()):
            return {"label": agent.run_sync("Go.").output}

    flow = flow_of(step(label, reuse=True))
    assert statuses(flow()) == statuses(flow()) == {"label": "done"}


SENDING = {
    "prompts.py": "DRAFT = 'one'\n",
    "address.txt": "v1",
    "pipeline.py": pipeline_file("""
        import prompts

        @step
        def draft(ctx):
            return {"draft": prompts.DRAFT + " text"}

        @step
        def aside(ctx):
            return {"aside": prompts.DRAFT}

        @step(after=draft, idempotent=False)
        def send(ctx):
            return {"sent": Path("address.txt").read_text()}
    """),
}


def test_a_finished_effect_and_its_ancestors_are_kept_with_a_warning(project, caplog):
    project.write(SENDING).run_until_the_last_step()
    project.edit("prompts.py", "one", "two")
    project.edit("address.txt", "v1", "v2")
    run = project.resume()
    assert (stale(run), run.state["draft"]) == ({"aside": "prompts.DRAFT changed"}, "one text")
    assert "draft is kept, although prompts.DRAFT changed" in caplog.text
    assert (
        f"not idempotent. To run it again: prefect-agentcore rerun {run.id} --from send --force"
        in caplog.text
    )
    assert run.steps["send"].reason == "It was kept, although address.txt changed."


def test_an_edit_to_its_own_file_still_stops_before_an_effect_is_repeated(project):
    project.write(SENDING).run_until_the_last_step()
    project.edit("pipeline.py", " text", " words")
    with pytest.raises(RunRefusedError, match="'send' is not idempotent"):
        project.resume()


def test_a_missing_input_only_warns_on_a_resume(project, caplog):
    project.write(LABELLING).run_until_the_last_step()
    (project.folder / "rules.md").unlink()
    assert statuses(project.resume())["classify"] == "restored"
    assert "classify is kept, but what it read is not here to be checked: rules.md" in caplog.text


EDITS = {
    "write": "Path('spec.txt').write_text('v2')",
    "append": "open('spec.txt', 'a').write('v2')",
    "replace": "Path('new.tmp').write_text('v2'); os.replace('new.tmp', 'spec.txt')",
    "delete": "os.remove('spec.txt')",
    "process": "import subprocess; subprocess.run('echo v2 > spec.txt', shell=True)",
}


def reading_then(edit, watch):
    steps = f"""
        @step(watch={watch!r})
        def read(ctx):
            return {{"spec": Path("spec.txt").read_text()}}

        @step(after=read)
        def edit(ctx):
            {edit}
    """
    return {"spec.txt": "v1", "pipeline.py": pipeline_file(steps)}


@pytest.mark.parametrize("edit", EDITS)
def test_a_steps_own_edit_to_what_an_earlier_one_read_is_not_staleness(project, edit, caplog):
    project.write(reading_then(EDITS[edit], ())).run_until_the_last_step()
    assert project.would_be_stale() == {}
    project.write({"spec.txt": "v3"})
    assert project.would_be_stale() == {"read": "spec.txt changed"}
    assert "not here" not in caplog.text


@pytest.mark.parametrize("watch", [(), "*.txt"])
def test_someone_elses_edit_while_a_step_runs_is_staleness(project, watch):
    script = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\nos.truncate('spec.txt', 3)"
    wait = "os.mkdir('go'); all(iter(lambda: os.stat('spec.txt').st_size, 3))"
    project.write(reading_then(wait, watch))
    with subprocess.Popen([sys.executable, "-c", script]):
        project.run_until_the_last_step()
    assert project.would_be_stale() == {"read": "spec.txt changed"}


def test_a_file_read_between_two_writes_of_a_parallel_step_is_not_stale(project):
    steps = """
        import threading
        written, read = threading.Event(), threading.Event()

        @step
        def writer(ctx):
            Path("notes.md").write_text("one")
            written.set(), read.wait(60)
            Path("notes.md").write_text("two")
            written.clear()

        @step
        def reader(ctx):
            written.wait(60)
            ctx.state["notes"] = Path("notes.md").read_text()
            read.set()
            while written.is_set():
                read.wait(0.01)
    """
    project.write({"pipeline.py": pipeline_file(steps)}).run_until_the_last_step()
    assert stale(project.resume()) == {}


def test_a_class_as_the_deps_factory_counts(project):
    steps = "from services import Services\n@step\ndef ask(ctx):\n    return {'ask': ctx.deps.answer()}\n"
    services = "class Services:\n    def answer(self):\n        return 'old'\n"
    files = {"pipeline.py": pipeline_file(steps, "deps=Services"), "services.py": services}
    project.write(files).run_until_the_last_step()
    project.edit("services.py", "old", "new")
    assert project.would_be_stale() == {"ask": "services.Services (in deps) changed"}


def test_a_list_that_collects_calls_is_no_part_of_a_step(project):
    def building(calls, switch):
        first = step(lambda ctx: calls.append(1), name="first")
        return flow_of(first, step(switch.check, after=first))

    with pytest.raises(RuntimeError):
        building([], switch := Switch())()
    switch.broken, later_calls = False, []
    assert (resume(building(later_calls, switch), "last").status, later_calls) == ("done", [])


def test_a_watch_glob_that_matches_nothing_warns_once(project, caplog):
    project.write({"a.md": ""})
    each = step(lambda ctx: None, name="each", for_each="n", watch=["*.md", "prompts/*.md", "!logs/**"])
    flow_of(each, initial={"n": [1, 2]})()
    (warning,) = [record.message for record in caplog.records if "matches no file" in record.message]
    assert "'each' watches 'prompts/*.md'" in warning
