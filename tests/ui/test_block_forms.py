"""Blocks that a person creates, edits and opens again in the V2 UI."""

import uuid

import pytest
from playwright.sync_api import expect

from prefect_agentcore import (
    GCSArtifactStore,
    LocalArtifactStore,
    PermissionPolicy,
    ResultsLedger,
    S3ArtifactStore,
)
from prefect_agentcore.errors import BadBlockError
from prefect_agentcore.permissions import ToolCall
from tests.ui.threads import outside_the_browser

pytestmark = pytest.mark.slow

KEYS = {"access_key_id": "id", "secret_access_key": "hush"}


class BlockForm:
    """The form of one new block."""

    def __init__(self, page, block_type):
        self.page, self.block_type, self.name = page, block_type, f"v2-{uuid.uuid4().hex}"
        page.goto(f"blocks/catalog/{block_type.get_block_type_slug()}/create")
        page.get_by_label("Name", exact=True).fill(self.name)

    def field(self, title):
        """The label of a list or of an optional value is not tied to its boxes."""
        label = self.page.get_by_text(title, exact=True).or_(
            self.page.get_by_text(f"{title} (Optional)", exact=True)
        )
        return label.first.locator("xpath=ancestor::div[fieldset][1]/fieldset")

    def box(self, title):
        return self.field(title).locator("input, textarea, [contenteditable]").last

    def fill(self, title, text):
        field = self.field(title)
        field.wait_for()
        if field.get_by_role("tab", name="None").count():
            field.get_by_role("tab").first.click()
        self.box(title).fill(text)

    def add(self, title, *items):
        for item in items:
            self.field(title).get_by_role("button", name="Add item").click()
            expect(self.box(title)).to_be_empty()
            self.box(title).fill(item)

    def save(self):
        """Gives the block as a program then loads it."""
        self.page.get_by_role("button", name="Save").click()
        self.page.wait_for_url("**/blocks/block/*")
        return outside_the_browser(self.block_type.load, self.name)

    def edit(self):
        self.page.goto(f"{self.page.url}/edit")


@pytest.fixture
def new(registered, page):
    return lambda block_type: BlockForm(page, block_type)


def values(block):
    return {name: values(value) if name == "store" and value else value for name, value in block}


@pytest.mark.parametrize(
    ("texts", "meant"),
    [
        ({"Basepath": "kept"}, LocalArtifactStore(basepath="kept")),
        (
            {"Bucket": "b", "Access Key ID": "id", "Secret Access Key": "hush"},
            S3ArtifactStore(bucket="b", **KEYS),
        ),
        (
            {"Bucket": "b", "Service Account Info": '{"private_key": "hush"}'},
            GCSArtifactStore(bucket="b", service_account_info={"private_key": "hush"}),
        ),
        ({"Bucket": "b"}, GCSArtifactStore(bucket="b")),
    ],
    ids=["local", "s3", "gcs", "gcs without a key"],
)
def test_a_store_keeps_its_secrets_through_an_edit(new, page, texts, meant):
    form = new(type(meant))
    for title, text in texts.items():
        form.fill(title, text)
    assert values(form.save()) == values(meant)

    form.edit()
    form.fill("Max Count Per Scope", "3")
    assert values(form.save()) == values(meant) | {"max_count_per_scope": 3}

    form.edit()
    expect(form.box("Max Count Per Scope")).to_have_value("3")
    assert "hush" not in page.content()


def test_a_ledger_keeps_its_store_through_an_edit(new, page):
    store = S3ArtifactStore(bucket="b", **KEYS)
    outside_the_browser(store.save, store_name := f"v2-{uuid.uuid4().hex}")
    form = new(ResultsLedger)
    form.fill("Store", f"s3-artifact-store/{store_name}")
    assert values(form.save()) == values(ResultsLedger(store=store))
    expect(page.get_by_text("from prefect_agentcore import ResultsLedger")).to_be_visible()

    form.edit()
    form.fill("Window", "5")
    edited = form.save()
    assert values(edited) == values(ResultsLedger(store=store, window=5))
    assert edited.store.get_block_placeholder() == store.get_block_placeholder()

    form.edit()
    expect(form.box("Store")).to_have_value(f"s3-artifact-store/{store_name}")
    form.fill("Store", "")
    assert values(form.save()) == values(ResultsLedger(window=5))


def test_a_ledger_that_a_program_saved_keeps_its_store_through_an_edit(new, page):
    form, store = new(ResultsLedger), S3ArtifactStore(bucket="b", **KEYS)
    document_id = outside_the_browser(ResultsLedger(store=store).save, form.name)
    page.goto(f"blocks/block/{document_id}/edit")
    form.fill("Window", "5")
    assert values(form.save()) == values(ResultsLedger(store=store, window=5))


def test_a_policy_is_filled_in_as_its_hints_say(new):
    form = new(PermissionPolicy)
    form.add("Read Deny", ".env")
    form.add("Hard Deny", "$defaults", "Never drop a table.")
    form.fill("Tools", '{"run_script": {"kind": "shell", "arguments": ["script"]}}')
    meant = PermissionPolicy(
        read_deny=[".env"],
        classifier_rules={"hard_deny": ["$defaults", "Never drop a table."]},
        tools={"run_script": {"kind": "shell", "arguments": ["script"]}},
    )
    assert values(form.save()) == values(meant)

    form.edit()
    form.add("Read Deny", '["*.pem", "id_rsa"]')
    with pytest.warns(UserWarning, match="whole list"):
        edited = form.save()
    assert values(edited) == values(meant) | {"read_deny": [".env", "*.pem", "id_rsa"]}
    assert edited.check(ToolCall("run_script", {"script": "cat key.pem"})).decision == "deny"

    form.edit()
    expect(form.box("Hard Deny")).to_have_value("Never drop a table.")
    form.fill("Read Deny", "../key")
    with pytest.raises(BadBlockError, match=rf"{form.name}' is not valid\. read_deny: .*'\.\./key'"):
        form.save()
