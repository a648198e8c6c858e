"""The form in which a suspended run is answered, in the V2 UI."""

from playwright.sync_api import expect

from tests.support.deployments import form


def open_form(page, flow_run_id):
    form(flow_run_id)
    page.goto(f"runs/flow-run/{flow_run_id}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Resume").click()
    return page.get_by_role("dialog", name="Resume Flow Run")


def send(dialog):
    dialog.get_by_role("button", name="Resume").click()
    expect(dialog).to_be_hidden()
