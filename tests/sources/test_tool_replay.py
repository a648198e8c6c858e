"""A stored tool result is replayed only while the tool's code and the files that it read are the same."""

import pytest

from tests.support.projects import pipeline_file

FILES = {
    "notes.txt": "v1",
    "contacts.txt": "v1",
    "tools.py": """
        from pathlib import Path

        from pydantic_ai import RunContext

        CALLS = []

        def look() -> str:
            CALLS.append("look")
            return "saw " + Path("notes.txt").read_text()

        def tidy() -> str:
            CALLS.append("tidy")
            return "tidied"

        def mail() -> str:
            CALLS.append("mail")
            Path("outbox.txt").write_text(Path("contacts.txt").read_text())
            return "mailed"

        class Index:
            def search(self) -> str:
                return self._hits()

            def _hits(self):
                CALLS.append("search")
                return "few"

        def ask(ctx: RunContext) -> str:
            return ctx.deps.reply()

        class Desk:
            def reply(self):
                CALLS.append("ask")
                return "perhaps"
    """,
    "pipeline.py": pipeline_file("""
        import tools
        from pydantic_ai import Agent
        from pydantic_ai.models.test import TestModel
        from prefect_agentcore.pydantic_ai import StepSupport

        TOOLS = [tools.look, tools.tidy, tools.mail, tools.Index().search, tools.ask]
        agent = Agent(TestModel(), tools=TOOLS, capabilities=[StepSupport()])

        @step
        def work(ctx):
            output = agent.run_sync("Go.", deps=tools.Desk()).output
            if os.environ.get("EDIT"):
                Path("notes.txt").write_text("own")
            assert not os.environ.get("BROKEN"), "broken"
            return {"work": output}
    """),
}


def calls():
    import tools

    return tools.CALLS


@pytest.mark.parametrize(
    ("edit", "repeated", "output"),
    [
        (("notes.txt", "v1", "v1"), [], "saw v1"),
        (("notes.txt", "v1", "v2"), ["look"], "saw v2"),
        (("tools.py", "tidied", "cleaned"), ["tidy"], "cleaned"),
        (("tools.py", "few", "many"), ["search"], "many"),
        (("tools.py", "perhaps", "surely"), ["ask"], "surely"),
    ],
)
def test_only_the_call_whose_inputs_changed_is_made_again(project, edit, repeated, output):
    project.write(FILES).run_until_the_last_step()
    project.edit(*edit)
    assert output in project.resume().state["work"]
    assert calls() == repeated


def test_a_call_that_had_an_effect_is_replayed_with_a_warning(project, caplog):
    project.write(FILES).run_until_the_last_step()
    project.edit("contacts.txt", "v1", "v2")
    project.resume()
    assert calls() == []
    assert "work is given the earlier result of mail, although contacts.txt changed" in caplog.text


@pytest.mark.slow
def test_a_stale_step_makes_every_call_anew_whose_inputs_changed(project):
    project.write(FILES).edit(
        "pipeline.py", '    assert not os.environ.get("BROKEN"), "broken"\n    return', "    return"
    )
    project.run_until_the_last_step()
    project.edit("contacts.txt", "v1", "v2")
    project.resume()
    assert calls() == ["mail"]


def test_the_steps_own_edit_repeats_no_call(project, monkeypatch):
    monkeypatch.setenv("EDIT", "1")
    project.write(FILES).run_until_the_last_step()
    assert "saw v1" in project.resume().state["work"]
    assert calls() == []


def test_a_replayed_calls_file_is_still_an_input_of_the_step(project):
    project.write(FILES).run_until_the_last_step()
    project.resume()
    project.edit("notes.txt", "v1", "v2")
    assert project.would_be_stale() == {"work": "notes.txt changed"}
