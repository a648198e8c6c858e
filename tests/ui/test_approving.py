"""An agent's look-alike calls in the V2 UI's form."""

import re

import pytest
from playwright.sync_api import expect

from prefect_agentcore import open_run
from tests.support.deployments import PATIENCE, machine, reaches, start
from tests.support.pipelines import eventually, write_script
from tests.ui.resume_form import open_form, send

pytestmark = pytest.mark.slow

TIDYING = r"""
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from prefect_agentcore import pipeline, step
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

BODY = "Your <b>order</b> has shipped, and should reach you within three working days.\n\nThe shop"
CALLS = [
    ("send_email", {"body": BODY, "to": "ann@shop.invalid"}),
    ("send_email", {"body": BODY, "to": "\u0430nn@shop.invalid\u200b"}),
    ("run_script", {"script": "if stale:\n    backup()\n    wipe()"}),
    ("run_script", {"script": "if stale:\n    backup()\nwipe()"}),
]

def model(messages, info):
    if len(messages) > 1:
        return ModelResponse([TextPart("Done.")])
    calls = [ToolCallPart(tool, arguments, f"call-{n}") for n, (tool, arguments) in enumerate(CALLS)]
    return ModelResponse([TextPart("I will tell Ann, then tidy up."), *calls])

@step
def tidy(ctx):
    def send_email(body: str, to: str) -> None:
        ctx.state["sent"] = to

    def run_script(script: str) -> None:
        ctx.state["ran"] = script

    capabilities = [StepSupport(), PermissionGate({"ask": ["send_email", "run_script"]})]
    Agent(FunctionModel(model), tools=[send_email, run_script], capabilities=capabilities).run_sync("Go.")

@step
def wrap_up(ctx):
    return {"remark": ctx.ask("remark", "Any remarks?", kind="text")}

@pipeline(steps=[tidy, wrap_up])
def tidying(): ...

if __name__ == "__main__":
    tidying.serve(name="approving")
"""
# By what its field says of each call: what stands under its number, and the answer to give.
CALLS = {
    'Allow send_email? to: "ann@shop.invalid"': ('to: "ann@shop.invalid"\n', "yes"),
    'Allow send_email? to: "\u0430nn@shop.invalid<U+200B>"': (
        "not ASCII: U+0430 cyrillic small letter a",
        "no",
    ),
    'Allow run_script? script, line 3: "␣␣␣␣wipe()"': ("│     backup()\n  │     wipe()\n", "yes"),
    'Allow run_script? script, line 3: "wipe()"': ("│     backup()\n  │ wipe()\n", "no"),
}


def test_look_alike_calls_are_told_apart_and_an_empty_text_is_an_answer(page, tmp_path):
    script, home = write_script(tmp_path / "tidying.py", TIDYING), tmp_path / "home"
    page.set_viewport_size({"width": 1200, "height": 2600})
    with machine([script], home):
        eventually(lambda: "being served" in home.with_suffix(".log").read_text(), PATIENCE)
        run_id = start("tidying/approving")

        dialog = open_form(page, run_id)
        expect(dialog.locator("pre")).to_have_count(len(CALLS))
        expect(dialog.locator("label")).to_have_text([re.compile(rf"^{number}\. ") for number in "123455"])
        for title, (in_full, answer) in CALLS.items():
            number = dialog.locator("label").filter(has_text=title).inner_text().partition(".")[0]
            heading = dialog.get_by_role("heading", name=re.compile(rf"^{number}\. tidy: "))
            block = heading.locator("xpath=following-sibling::pre[1]")
            assert in_full in block.inner_text() and "I will tell Ann, then tidy up." in block.inner_text()
            assert block.evaluate("block => block.scrollWidth <= block.clientWidth")
            dialog.get_by_role("button", name=title).click()
            page.get_by_role("option", name=answer, exact=True).click()
            expect(page.get_by_role("option")).to_have_count(0)
        dialog.screenshot(path=tmp_path / "form.png")
        send(dialog)

        dialog = open_form(page, run_id)  # The box that was left alone is asked again.
        expect(dialog.get_by_label("1. wrap_up: Any remarks?")).to_be_empty()
        dialog.get_by_role("switch", name="1. Take an empty box as the answer").click()
        send(dialog)
        reaches(run_id, "Completed")
    assert open_run(run_id, home / ".prefect" / "agentcore").state == {
        "sent": "ann@shop.invalid",
        "ran": "if stale:\n    backup()\n    wipe()",
        "remark": "",
    }
