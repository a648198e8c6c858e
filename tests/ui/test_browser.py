"""What a person sees in the real Prefect UI, in its version V2."""

import re

import pytest
from playwright.sync_api import expect
from prefect import flow

from prefect_agentcore import (
    Fact,
    PermissionPolicy,
    ResultsLedger,
    S3ArtifactStore,
    open_run,
    pipeline,
    step,
)
from prefect_agentcore.tasks import slice_backward
from tests.support.deployments import PATIENCE, form, machine, reaches, start
from tests.support.pipelines import eventually, task_runs, write_script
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
    expect(results.locator("pre")).to_contain_text("List<String> items()")
    expect(results.locator("pre")).to_contain_text(SCRIPT)
    expect(results.get_by_role("cell", name=f"List<String> {SCRIPT}", exact=True)).to_be_visible()
    assert page.evaluate("window.scriptRan") is None


def test_the_summarys_table_keeps_its_shape_whatever_is_in_it(run, page):
    summary = open_artifact(page, run.id, "Run summary")
    expect(summary.get_by_role("columnheader")).to_have_text(["Step", "Status", "Seconds", "Facts", "Note"])
    expect(summary.locator("td:first-child")).to_have_text(list(run.steps))
    failed = summary.get_by_role("row").filter(has_text="failed").get_by_role("cell")
    expect(failed).to_have_count(5)
    expect(failed.last).to_have_text(f"ValueError: {COMPLAINT}")
    assert page.evaluate("window.scriptRan") is None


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


def open_form(page, flow_run_id):
    form(flow_run_id)
    page.goto(f"runs/flow-run/{flow_run_id}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Resume").click()
    return page.get_by_role("dialog", name="Resume Flow Run")


def choose(page, question, option):
    page.get_by_role("button", name=question).click()
    page.get_by_role("option", name=option, exact=True).click()


def send(dialog):
    dialog.get_by_role("button", name="Resume").click()
    expect(dialog).to_be_hidden()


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
