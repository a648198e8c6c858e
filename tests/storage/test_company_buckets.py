"""Buckets that demand a KMS key, a payer, or no checksums."""

import pytest

from prefect_agentcore import GCSArtifactStore, ResultsLedger, S3ArtifactStore
from prefect_agentcore._locations import location_of
from prefect_agentcore.errors import StorageError
from prefect_agentcore.storage import delete_all
from tests.support.buckets import BUCKET, endpoint, new_store, s3_client

only_s3 = pytest.mark.parametrize("service", ["moto"])
SEVERAL_PARTS = 9 * 2**20


def use_every_operation(store):
    box, bucket = store.scope(), store._open_bucket()
    small = box.put("x", kind="k")
    large = box.put_stream([bytes(SEVERAL_PARTS)], size=SEVERAL_PARTS, kind="k")
    assert (box.get(small).data, box.head(large), len(box.list().tickets)) == ("x", large, 2)
    box.delete(small)
    assert box.head(small) is None
    assert bucket.create("a/1", b"x")
    bucket.write("a/2", b"x")
    delete_all(bucket, ["a/1", "a/2"])
    assert list(bucket.keys("a/")) == []


@only_s3
def test_every_object_is_encrypted_with_the_kms_key(service):
    store = new_store(service, kms_key_id="alias/agents")
    store.scope().put("x", kind="k")
    store.scope().put_stream([bytes(SEVERAL_PARTS)], size=SEVERAL_PARTS, kind="k")
    bucket = store._open_bucket()
    bucket.create("a/1", b"x")
    heads = [
        s3_client(endpoint("moto")).head_object(Bucket=BUCKET, Key=f"{store.prefix}/{key}")
        for key in bucket.keys("")
    ]
    encryption = [(head["ServerSideEncryption"], head["SSEKMSKeyId"]) for head in heads]
    assert encryption == [("aws:kms", "alias/agents")] * 3


@only_s3
def test_every_s3_request_accepts_the_charges(service, proxy):
    proxy.answer = lambda request: None if request.headers["x-amz-request-payer"] == "requester" else 403
    use_every_operation(new_store(service, endpoint_url=proxy.url, requester_pays=True))
    assert all(request.headers["x-amz-request-payer"] for request in proxy.requests)
    with pytest.raises(StorageError):
        new_store(service, endpoint_url=proxy.url).scope().list()


@pytest.mark.parametrize("service", ["gcs"])
def test_every_gcs_request_names_the_project_that_pays(service, proxy):
    use_every_operation(new_store(service, endpoint_url=proxy.url, billing_project="acme"))
    assert {request.query.get("userProject") for request in proxy.requests} == {"acme"}


@only_s3
def test_a_service_that_rejects_checksums_works_without_them(service, proxy):
    proxy.answer = lambda request: (
        400 if any("checksum" in name.lower() for name in request.headers) else None
    )
    with pytest.raises(StorageError):
        new_store(service, endpoint_url=proxy.url).scope().put("x", kind="k")
    use_every_operation(new_store(service, endpoint_url=proxy.url, checksums=False))


@pytest.mark.parametrize(
    "store",
    [
        S3ArtifactStore(bucket="b", kms_key_id="alias/agents"),
        S3ArtifactStore(bucket="b", requester_pays=True),
        S3ArtifactStore(bucket="b", checksums=False),
        GCSArtifactStore(bucket="b", billing_project="acme"),
    ],
)
def test_these_settings_are_not_lost_when_the_store_is_named_or_nested(store):
    assert location_of(store).startswith("unsaved-block:")
    fields = store.model_dump(exclude_defaults=True)
    fields.pop("block_type_slug", None)
    assert ResultsLedger.model_validate({"store": fields}).store.model_dump() == store.model_dump()
