"""A question with a schema in the V2 UI's form."""

import pytest
from playwright.sync_api import expect

from prefect_agentcore import open_run
from tests.support.deployments import PATIENCE, form, machine, reaches, start
from tests.support.pipelines import eventually, write_script
from tests.ui.resume_form import open_form, send

pytestmark = pytest.mark.slow

PLANNING = """
from pydantic import BaseModel
from prefect_agentcore import pipeline, step

class Topic(BaseModel):
    heading: str

class Plan(BaseModel):
    goal: str
    topics: list[Topic]

PLAN = Plan(goal="Queues", topics=[Topic(heading="Backlog")])

@step
def edit(ctx):
    return {"edited": ctx.ask("plan", "Edit the plan.", schema=Plan, default=PLAN)}

@step
def keep(ctx):
    return {"kept": ctx.ask("topic", "Check the topic.", schema=Topic, default=Topic(heading="Delay"))}

@step
def count(ctx):
    return {"count": ctx.ask("count", "How many?", schema=int)}

@pipeline(steps=[edit, keep, count])
def planning(): ...

if __name__ == "__main__":
    planning.serve(name="typed")
"""


def test_the_form_is_filled_in_and_what_is_left_alone_is_asked_again(page, tmp_path):
    script, home = write_script(tmp_path / "planning.py", PLANNING), tmp_path / "home"
    page.set_viewport_size({"width": 1200, "height": 2000})
    with machine([script], home):
        eventually(lambda: "being served" in home.with_suffix(".log").read_text(), PATIENCE)
        run_id = start("planning/typed")

        dialog = open_form(page, run_id)
        expect(dialog.get_by_label("Goal")).to_have_value("Queues")
        dialog.get_by_label("Goal").fill("Locks")
        dialog.screenshot(path=tmp_path / "form.png")
        dialog.get_by_role("tab", name="Answer").click()
        dialog.get_by_role("spinbutton").fill("3")
        send(dialog)

        assert set(form(run_id)) == {"topic", "topic:send"}
        send(open_form(page, run_id))  # The only question is answered by sending the form.
        reaches(run_id, "Completed")
    assert open_run(run_id, home / ".prefect" / "agentcore").state == {
        "edited": {"goal": "Locks", "topics": [{"heading": "Backlog"}]},
        "kept": {"heading": "Delay"},
        "count": 3,
    }
