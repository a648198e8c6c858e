"""Blocks that a person creates and edits in the V1 UI, which a server shows at its root."""

import uuid

import httpx
import pytest

from prefect_agentcore import (
    GCSArtifactStore,
    LocalArtifactStore,
    PermissionPolicy,
    ResultsLedger,
    S3ArtifactStore,
)
from tests.ui.threads import outside_the_browser

pytestmark = pytest.mark.slow


@pytest.fixture
def page(page, registered, prefect_server):
    if "v1" not in httpx.get(f"{prefect_server}/ui-settings").json().get("available_uis", ()):
        pytest.skip("This Prefect has no V1 UI.")
    page.add_init_script("localStorage.setItem('join-the-community-modal-dismissed', 'true')")
    return page


def field(page, title):
    """The form's labels are not tied to their inputs."""
    label = page.get_by_text(title, exact=True).or_(page.get_by_text(f"{title} (Optional)", exact=True))
    return page.locator(".schema-form-property").filter(has=label).last


def submit(page, button, block_type, name, texts):
    for title, text in texts.items():
        field(page, title).locator("input, textarea").fill(text)
    page.get_by_role("button", name=button, exact=True).click()
    page.wait_for_url("**/blocks/block/*")
    return outside_the_browser(block_type.load, name)


def create(page, block_type, texts):
    page.goto(f"/blocks/catalog/{block_type.get_block_type_slug()}/create")
    page.get_by_role("textbox").first.fill(name := f"v1-{uuid.uuid4().hex}")
    return submit(page, "Create", block_type, name, texts)


def saved(block):
    outside_the_browser(block.save, f"v1-{uuid.uuid4().hex}")
    return block


def edit(page, block, texts):
    page.goto(f"/blocks/block/{block._block_document_id}/edit")
    return submit(page, "Save", type(block), block._block_document_name, texts)


def values(block):
    return type(block), {name: values(value) if name == "store" and value else value for name, value in block}


@pytest.mark.parametrize(
    ("block_type", "required", "optional"),
    [
        (ResultsLedger, {}, {"Window": ("0", 0), "Ledger Name": ("team", "team")}),
        (
            PermissionPolicy,
            {},
            {"Read Deny": ('[".env"]', [".env"]), "Model": ("test", "test"), "Retries": ("5", 5)},
        ),
        (LocalArtifactStore, {"Basepath": "kept"}, {"Max Count Per Scope": ("3", 3)}),
        (S3ArtifactStore, {"Bucket": "b"}, {"Prefix": ("team", "team"), "Retries": ("0", 0)}),
        (
            GCSArtifactStore,
            {"Bucket": "b"},
            {"Service Account Info": ('{"key": "hush"}', {"key": "hush"}), "Timeout Seconds": ("9", 9)},
        ),
    ],
)
def test_a_block_is_created_then_filled_in_then_cleared(page, block_type, required, optional):
    fields = {title.lower(): text for title, text in required.items()}
    block = create(page, block_type, required)
    assert values(block) == values(block_type(**fields))

    more = {title.lower().replace(" ", "_"): value for title, (_, value) in optional.items()}
    filled = edit(page, block, {title: text for title, (text, _) in optional.items()})
    assert values(filled) == values(block_type(**fields, **more))

    assert values(edit(page, block, dict.fromkeys(optional, ""))) == values(block)


def test_an_edit_keeps_the_secrets_that_it_did_not_touch(page):
    for store in (
        S3ArtifactStore(bucket="b", access_key_id="id", secret_access_key="hush", session_token="quiet"),
        GCSArtifactStore(bucket="b", service_account_info={"private_key": "hush"}),
    ):
        edited = edit(page, saved(store), {"Bucket": "other"})
        assert values(edited) == values(store.model_copy(update={"bucket": "other"}))


def test_an_edit_keeps_the_store_that_a_ledger_was_saved_with(page):
    for store in (None, S3ArtifactStore(bucket="b", access_key_id="id", secret_access_key="hush")):
        edited = edit(page, saved(ResultsLedger(store=store)), {"Window": "3"})
        assert values(edited) == values(ResultsLedger(store=store, window=3))


def test_a_ledger_is_pointed_at_a_store_that_was_made_in_the_form(page):
    store = create(page, GCSArtifactStore, {"Bucket": "b"})
    slug = f"gcs-artifact-store/{store._block_document_name}"
    assert values(edit(page, saved(ResultsLedger()), {"Store": slug}).store) == values(store)
