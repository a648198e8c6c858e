"""The results Block and its store."""

import asyncio
import uuid
from abc import ABC

import pytest
from prefect import get_client
from pydantic import ValidationError

from prefect_agentcore import LocalArtifactStore, ResultsLedger, S3ArtifactStore
from prefect_agentcore.blocks import StoreBlock
from prefect_agentcore.testing import bucket_of
from tests.support.blocks import saved_unchecked


class OwnStore(StoreBlock, ABC):  # ABC keeps it out of Prefect's catalogue.
    def _open_bucket(self):
        return bucket_of(LocalArtifactStore(basepath="unused"))


async def save_in_async_code(ledger, name, **options):
    await ledger.save(name, **options)


SAVES = {
    "sync": lambda ledger, name, **options: ledger.save(name, **options),
    "async": lambda ledger, name, **options: asyncio.run(ledger.asave(name, **options)),
    "awaited": lambda ledger, name, **options: asyncio.run(save_in_async_code(ledger, name, **options)),
}


def test_a_store_of_ones_own_is_refused_with_what_to_do_instead():
    with pytest.raises(ValidationError, match=r"not OwnStore\. Use pipeline\(results=my_store\)"):
        ResultsLedger(store=OwnStore())


def test_a_refused_store_shows_no_secret():
    with pytest.raises(ValidationError, match="both") as refusal:
        ResultsLedger(store={"bucket": "b", "secret_access_key": "hush"})
    assert "hush" not in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_an_unsaved_store_is_saved_with_its_ledger(prefect_server, save):
    name = f"test-{uuid.uuid4().hex}"
    save(ResultsLedger(store=S3ArtifactStore(bucket="first")), name)
    with pytest.raises(ValueError, match="overwrite"):
        save(ResultsLedger(store=S3ArtifactStore(bucket="refused")), name)
    assert ResultsLedger.load(name).store.bucket == "first"
    save(ResultsLedger(store=S3ArtifactStore(bucket="second")), name, overwrite=True)
    store = ResultsLedger.load(name).store
    assert store.bucket == "second"
    assert store.get_block_placeholder() == f"prefect.blocks.s3-artifact-store.results-ledger-{name}"


def test_a_saved_store_keeps_its_name(prefect_server):
    name, store = f"test-{uuid.uuid4().hex}", LocalArtifactStore(basepath="kept")
    store.save(name)
    ResultsLedger(store=store).save(name)
    assert ResultsLedger.load(name).store.get_block_placeholder() == store.get_block_placeholder()


def stored(name):
    with get_client(sync_client=True) as client:
        return client.read_block_document_by_name(name, "results-ledger")


@pytest.mark.slow
def test_a_ledger_names_its_store_by_slug_and_follows_its_edits(prefect_server):
    name = f"test-{uuid.uuid4().hex}"
    S3ArtifactStore(bucket="first").save(name)
    ResultsLedger(store=f"s3-artifact-store/{name}").save(name)
    S3ArtifactStore(bucket="second").save(name, overwrite=True)
    assert stored(name).data["store"] == f"s3-artifact-store/{name}"
    assert asyncio.run(ResultsLedger.aload(name)).store.bucket == "second"


def test_a_ledger_with_a_nested_store_loads_and_is_saved_with_the_slug(prefect_server):
    store = S3ArtifactStore(bucket="b", access_key_id="id", secret_access_key="hush")
    store_id = store.save(store_name := f"test-{uuid.uuid4().hex}")
    name = saved_unchecked(ResultsLedger, {"store": {"$ref": {"block_document_id": str(store_id)}}})
    ledger = ResultsLedger.load(name)
    assert ledger.store.secret_access_key.get_secret_value() == "hush"
    ledger.save(overwrite=True)
    document = stored(name)
    assert (document.data["store"], document.block_document_references) == (
        f"s3-artifact-store/{store_name}",
        {},
    )
