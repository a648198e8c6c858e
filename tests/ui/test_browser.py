"""What a person sees in the real Prefect UI, in its version V2."""

import re

import pytest
from playwright.sync_api import expect
from prefect import flow
from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import (
    Fact,
    PermissionPolicy,
    ResultsLedger,
    S3ArtifactStore,
    open_run,
    pipeline,
    step,
)
from prefect_agentcore.pydantic_ai import StepSupport
from prefect_agentcore.tasks import slice_backward
from tests.support.agents import agent_step
from tests.support.deployments import PATIENCE, machine, reaches, start
from tests.support.openai_stub import OpenAIStub
from tests.support.pipelines import eventually, flow_of, flow_run, task_runs, write_script
from tests.ui import refunds
from tests.ui.resume_form import open_form, send
from tests.ui.threads import outside_the_browser

pytestmark = pytest.mark.slow

SCRIPT = "<script>window.scriptRan = true</script>"
COMPLAINT = (
    f"List<String> | {SCRIPT} **not bold** &amp; https://shop.invalid/a_b?c=1&d=2 www.shop.invalid/e_f"
)
ITEMS = ["List<String>", "<script>", 'a|"b"_']
STEPS = ["design", *(f"build[{item}]" for item in ITEMS), "lint", "report"]

# The graph is a canvas. This is the hook through which its library, PixiJS, lets developer tools read one.
WATCH_GRAPH = """
const texts = node => node.visible ? [node.text, ...node.children.flatMap(texts)] : [];
window.__PIXI_APP_INIT__ = app => { window.drawn = () => texts(app.stage) };
"""

ASKING = """
from prefect_agentcore import pipeline, step

@step(for_each="regions")
def release(ctx):
    return ctx.ask("go", f"Release List<String> to {ctx.item}?")

@step
def announce(ctx):
    draft = "Orders are <b>faster</b>. " * 12 + "The end."
    return {"headline": ctx.ask("headline", f"What is the headline?\\n{draft}", kind="text")}

@pipeline(steps=[release, announce])
def launch():
    return {"regions": ["eu.west", "us"]}

if __name__ == "__main__":
    launch.serve(name="asking")
"""

FLAKY = """
from pathlib import Path
from prefect_agentcore import pipeline, step

@step
def build(ctx):
    with open(Path.home() / "builds", "a") as file:
        print("built", file=file)
    return {"image": "v1"}

@step(after=[build])
def push(ctx):
    if not (Path.home() / "mended").exists():
        raise RuntimeError("The registry is away.")
    return {"pushed": ctx.state["image"]}

@pipeline(steps=[build, push])
def release(): ...

if __name__ == "__main__":
    release.serve(name="flaky")
"""


@step
def design(ctx):
    facts = [Fact(kind="type", name="Cart", signature="List<String> items()"), Fact(kind="tag", name=SCRIPT)]
    ctx.results.record(facts=facts)
    ctx.artifacts.put("x", kind="sketch", media_type="text/plain", label=f"List<String> {SCRIPT}")
    return {"parts": ITEMS}


@step(after=[design], for_each="parts")
def build(ctx):
    return len(ctx.item)


@step(after=[design], optional=True)
def lint(ctx):
    raise ValueError(COMPLAINT)


@step(after=[build, lint])
def report(ctx):
    return {"size": sum(ctx.state["build"])}


@pipeline(steps=[design, build, lint, report])
def cart():
    return {}


@pytest.fixture(scope="module")
def run(chromium, prefect_server, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_INTEGRATIONS_AGENTCORE_STORE", str(tmp_path_factory.mktemp("store")))
        run = cart()
    task_runs(run.id, len(STEPS))
    return run


def open_artifact(page, flow_run_id, description):
    page.goto(f"runs/flow-run/{flow_run_id}?tab=Artifacts")
    page.get_by_role("link").filter(has_text=description).click()
    return page.get_by_role("tabpanel", name="Artifact", exact=True)


def test_the_graph_draws_every_step(run, page):
    page.add_init_script(WATCH_GRAPH)
    page.goto(f"runs/flow-run/{run.id}")
    page.wait_for_function("steps => steps.every(step => window.drawn?.().includes(step))", arg=STEPS)


def test_a_steps_results_show_markup_as_text(run, page):
    results = open_artifact(page, run.id, "Results of design")
    produced = results.locator("pre").filter(has_text="List<String> items()")
    expect(produced).to_contain_text(SCRIPT)
    expect(results.get_by_text('parts: ["List<String>", "<script>", "a|\\"b\\"_"]')).to_be_visible()
    expect(results.get_by_role("cell", name=f"List<String> {SCRIPT}", exact=True)).to_be_visible()
    assert page.evaluate("window.scriptRan") is None


def test_the_summarys_table_keeps_its_shape_whatever_is_in_it(run, page):
    summary = open_artifact(page, run.id, "Run summary").get_by_role("table").first
    expect(summary.get_by_role("columnheader")).to_have_text(["Step", "Status", "Seconds", "Facts", "Note"])
    expect(summary.locator("td:first-child")).to_have_text(list(run.steps))
    failed = summary.get_by_role("row").filter(has_text="failed").get_by_role("cell")
    expect(failed).to_have_count(5)
    expect(failed.last).to_have_text(f"ValueError: {COMPLAINT}")
    assert page.evaluate("window.scriptRan") is None


def test_a_failed_agent_run_tells_its_story_from_the_report_to_the_log(page, monkeypatch, tmp_path):
    with OpenAIStub(refunds.SCRIPT) as stub:
        stub.use(monkeypatch)
        state = outside_the_browser(lambda: refunds.support(refunds.TICKET, return_state=True))
    run = open_run(state.state_details.flow_run_id)
    task_runs(run.id, 2)
    error = "A refund of 59.00 is more than the 49.00 paid"

    shown = open_artifact(page, run.id, "Run summary")
    expect(shown.get_by_role("heading").first).to_have_text("support: failed")
    expect(shown.locator("blockquote")).to_contain_text([error, refunds.TICKET])
    expect(shown.get_by_role("row").filter(has_text="gpt-4o-mini")).to_contain_text(str(run.bill.paid))
    expect(shown.get_by_role("row").filter(has_text="denied")).to_contain_text("delete_order")
    page.screenshot(path=tmp_path / "report.png")

    shown.get_by_role("link", name="resolve").first.click()
    expect(shown.get_by_role("heading").first).to_have_text("resolve: failed")
    expect(shown.get_by_role("table").last.locator("td:last-child")).to_contain_text(
        [
            refunds.TICKET,
            "Calls read_order",
            "Allowed",
            "Teapot",
            "Calls delete_order",
            "Denied",
            "amount: 59.0",
        ]
    )
    page.screenshot(path=tmp_path / "card.png")

    shown.get_by_role("link", name="its task run").click()
    page.wait_for_url("**/v2/runs/task-run/*")
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_role("heading", name="support-step-resolve")).to_be_visible()


def test_a_long_value_and_a_long_message_unfold_as_text(page):
    essay = f"The start.\n{'And more. ' * 150}\n  </details> | {SCRIPT} The end."
    agent = Agent(FunctionModel(lambda *_: ModelResponse([TextPart(essay)])), capabilities=[StepSupport()])
    run = outside_the_browser(flow_of(agent_step(agent)))
    folds = open_artifact(page, run.id, "Results of work").locator("details")
    expect(folds).to_have_count(2)
    for fold in folds.all():
        expect(fold).not_to_contain_text("The end.", use_inner_text=True)
        fold.locator("summary").click()
        expect(fold).to_contain_text(f"</details> | {SCRIPT} The end.", use_inner_text=True)
    assert page.evaluate("window.scriptRan") is None


def test_a_click_on_retry_finishes_the_run_and_its_one_report(page, tmp_path):
    script, home = write_script(tmp_path / "flaky.py", FLAKY), tmp_path / "home"
    with machine([script], home):
        eventually(lambda: "being served" in home.with_suffix(".log").read_text(), PATIENCE)
        run_id = start("release/flaky")
        reaches(run_id, "Failed")
        shown = open_artifact(page, run_id, "Run summary")
        expect(shown).to_contain_text(
            re.compile("release: failed.*The registry is away.*choose Retry", re.DOTALL)
        )
        report_url = page.url

        (home / "mended").touch()
        shown.get_by_role("link").first.click()
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Retry").click()
        page.get_by_role("alertdialog").get_by_role("button", name="Retry").click()
        eventually(lambda: flow_run(run_id).state.is_completed(), PATIENCE)

    page.goto(report_url)
    expect(shown.get_by_role("heading").first).to_have_text("release: done")
    expect(shown.get_by_text('pushed: "v1"')).to_be_visible()
    expect(shown.locator("td:nth-child(2)")).to_have_text(["restored", "done"])
    assert (home / "builds").read_text() == "built\n"
    page.goto(f"runs/flow-run/{run_id}?tab=Artifacts")
    expect(page.get_by_role("heading", level=3, name="release-")).to_have_count(3)


def test_a_trace_tasks_graph_is_drawn(run, page):
    @flow
    def explain():
        slice_backward(run.log, "size")

    explained = outside_the_browser(explain, return_state=True).state_details.flow_run_id
    graph = open_artifact(page, explained, "The causes of size").locator("svg.flowchart")
    for label in set(STEPS) - {"lint"}:
        expect(graph.locator(".node").get_by_text(label, exact=True)).to_be_visible()
    expect(page.get_by_text(re.compile("(syntax|parse) error", re.IGNORECASE))).to_have_count(0)


@pytest.mark.parametrize(
    ("block", "label", "field", "value"),
    [
        (ResultsLedger, "Window (Optional)", "window", 5),
        (S3ArtifactStore, "Bucket", "bucket", "reports"),
        (PermissionPolicy, "Max Entries (Optional)", "max_entries", 7),
    ],
)
def test_a_blocks_form_explains_each_field_and_saves_a_block(registered, page, block, label, field, value):
    page.goto(f"blocks/catalog/{block.get_block_type_slug()}/create")
    properties = block.model_json_schema()["properties"]
    for name, each in block.model_fields.items():
        description = properties[name]["description"]
        assert description.startswith(each.description)
        expect(page.get_by_text(description, exact=True).first).to_be_visible()
    page.get_by_label("Name", exact=True).fill("from-the-form")
    page.get_by_label(label, exact=True).fill(str(value))
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/blocks/block/*")
    assert getattr(outside_the_browser(block.load, "from-the-form"), field) == value


def choose(page, question, option):
    page.get_by_role("button", name=question).click()
    page.get_by_role("option", name=option, exact=True).click()


def test_questions_are_answered_in_the_form(page, tmp_path):
    script, home = write_script(tmp_path / "asking.py", ASKING), tmp_path / "home"
    with machine([script], home):
        eventually(lambda: "being served" in home.with_suffix(".log").read_text(), PATIENCE)
        run_id = start("launch/asking")

        dialog = open_form(page, run_id)
        draft = dialog.locator("pre")
        expect(draft).to_contain_text(re.compile(r"<b>faster</b>\.\s+The\s+end\."))
        assert draft.evaluate("block => block.scrollWidth <= block.clientWidth")
        choose(page, "Release List<String> to eu.west?", "yes")
        dialog.get_by_label("What is the headline?").fill("Faster {{ orders }}")
        page.screenshot(path=tmp_path / "form.png")
        send(dialog)

        dialog = open_form(page, run_id)
        expect(dialog.locator("label")).to_have_text(
            [re.compile(r"release\[us\]: Release List<String> to us")]
        )
        choose(page, "Release List<String> to us?", "no")
        send(dialog)
        reaches(run_id, "Completed")
    state = open_run(run_id, home / ".prefect" / "agentcore").state
    assert (state["release"], state["headline"]) == ([True, False], "Faster {{ orders }}")
