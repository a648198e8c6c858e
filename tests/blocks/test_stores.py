"""The stores as Prefect blocks."""

import asyncio
import json
import pickle
import runpy
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from prefect import flow, task
from prefect.blocks.core import Block
from prefect.utilities.dispatch import get_registry_for_type
from pydantic import ValidationError

from prefect_agentcore import GCSArtifactStore, LocalArtifactStore, S3ArtifactStore
from prefect_agentcore.blocks import StoreBlock
from prefect_agentcore.errors import InvalidInputError
from tests.support.buckets import BUCKET, SECRET_KEY, back_end, endpoint, new_store, store  # noqa: F401
from tests.support.faults import Reply, faulty_proxy

# ruff: noqa: F811  (a test's argument has its imported fixture's name)

STORES = [LocalArtifactStore, S3ArtifactStore, GCSArtifactStore]
SCRIPTS = Path(__file__).parents[2] / "blocks"


def saved(block):
    name = f"test-{uuid.uuid4().hex}"
    block.save(name)
    return f"{block.get_block_type_slug()}/{name}"


@pytest.mark.parametrize("block_type", STORES)
def test_every_field_is_described(block_type):
    assert all(field["description"] for field in block_type.model_json_schema()["properties"].values())


@pytest.mark.parametrize("block_type", STORES)
def test_the_form_starts_with_the_required_field(block_type):
    schema = block_type.model_json_schema()
    assert [min(schema["properties"], key=lambda name: schema["properties"][name]["position"])] == schema[
        "required"
    ]


def test_only_the_three_stores_are_in_prefects_catalogue():
    slugs = {slug for slug, block in get_registry_for_type(Block).items() if issubclass(block, StoreBlock)}
    assert slugs == {"local-artifact-store", "s3-artifact-store", "gcs-artifact-store"}


def test_secrets_are_secret():
    assert S3ArtifactStore.model_json_schema()["secret_fields"] == ["secret_access_key", "session_token"]
    assert GCSArtifactStore.model_json_schema()["secret_fields"] == ["service_account_info.*"]
    s3 = S3ArtifactStore(bucket="b", access_key_id="id", secret_access_key="hush", session_token="hush")
    gcs = GCSArtifactStore(bucket="b", service_account_info={"private_key": "hush"})
    assert "hush" not in repr([s3, gcs, s3._open_bucket(), gcs._open_bucket()])
    with pytest.raises(ValidationError, match="both") as refusal:
        S3ArtifactStore(bucket="b", secret_access_key="hush")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    "fields",
    [
        {"bucket": " "},
        {"bucket": "s3://b"},
        {"prefix": "//"},
        {"prefix": " "},
        {"prefix": "a/../b"},
        {"endpoint_url": "localhost:9000"},
        {"ttl_seconds": float("nan")},
        {"max_count_per_scope": 0},
        {"timeout_seconds": float("inf")},
        {"credentials": "secret/x"},
        {"credentials": LocalArtifactStore(basepath="unsaved")},
        {"max_bytes": 10},
    ],
    ids=lambda fields: next(iter(fields)),
)
@pytest.mark.parametrize("block_type", [S3ArtifactStore, GCSArtifactStore])
def test_a_bad_setting_is_refused_by_name(block_type, fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        block_type(**{"bucket": "b", **fields})


def test_the_blocks_settings_reach_its_boxes(tmp_path):
    settings = {"ttl_seconds": 60, "max_count_per_scope": 2, "max_bytes_per_scope": 3, "digest": False}
    box = LocalArtifactStore(basepath=tmp_path, **settings).scope()
    tickets = [box.put(text, kind="k") for text in ("a", "b", "ccc")]
    assert [eviction.reason for eviction in tickets[-1].swept] == ["max-count", "max-bytes"]
    assert tickets[0].digest is None
    assert tickets[0].expires_at - tickets[0].created_at == pytest.approx(60_000, abs=5_000)


@pytest.mark.parametrize(("module", "url", "extra"), [("s3fs", "s3://b", "s3"), ("gcsfs", "gs://b", "gcs")])
def test_a_missing_extra_says_what_to_install(module, url, extra):
    script = (
        f"import sys; sys.modules[{module!r}] = None\n"
        f"from prefect_agentcore.storage._location import open_bucket; open_bucket({url!r})"
    )
    failure = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"pip install 'prefect-agentcore[{extra}]'" in failure.stderr


def test_a_saved_block_is_loaded_with_its_secrets(prefect_server, store):
    ticket = store.scope(tenant="acme").put("x", kind="k")
    loaded = pickle.loads(pickle.dumps(Block.load(saved(store))))
    assert loaded.scope(tenant="acme").get(ticket).data == "x"


@pytest.mark.slow
def test_prefect_finds_the_blocks_without_our_import(prefect_server, tmp_path):
    slug = saved(LocalArtifactStore(basepath=tmp_path))
    script = f"from prefect.blocks.core import Block; print(Block.load({slug!r}).basepath)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(tmp_path)


def test_a_store_keeps_the_results_of_sync_and_async_flows(prefect_server, store):
    calls = []
    options = {"result_storage": saved(store), "persist_result": True}

    @task(cache_key_fn=lambda context, parameters: f"key-{parameters['number']}")
    def double(number):
        calls.append(number)
        return 2 * number

    @task(cache_key_fn=lambda context, parameters: "async-key")
    async def five():
        calls.append(5)
        return 5

    @flow(**options)
    def blocking():
        return double(1)

    @flow(**options)
    async def awaiting():
        return double(2) + await five()

    assert [blocking(), blocking(), asyncio.run(awaiting()), asyncio.run(awaiting())] == [2, 2, 9, 9]
    assert calls == [1, 2, 5]
    assert json.loads(store.read_path("key-1"))["metadata"]["storage_key"] == "key-1"


def test_result_paths_are_awaitable_in_async_code_and_stay_in_their_place(tmp_path):
    local = LocalArtifactStore(basepath=tmp_path)

    async def use():
        await local.write_path("a/b", b"x")
        return await local.read_path("a/b"), local.read_path("a/b", _sync=True)

    assert asyncio.run(use()) == (b"x", b"x")
    with pytest.raises(FileNotFoundError):
        local.read_path("missing")
    with pytest.raises(InvalidInputError):
        local.write_path("../runs/x", b"x")


@pytest.mark.parametrize("kind", ["keys", "minio", "role"])
def test_s3_signs_with_a_prefect_aws_block(prefect_server, monkeypatch, kind):
    from prefect_aws import AwsCredentials, MinIOCredentials

    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", endpoint("moto"))
    with faulty_proxy(endpoint("moto")) as proxy:
        shared = {"region_name": "eu-west-1", "aws_client_parameters": {"endpoint_url": proxy.url}}
        if kind == "minio":
            credentials = MinIOCredentials(minio_root_user="own", minio_root_password=SECRET_KEY, **shared)
        else:
            role = "arn:aws:iam::123456789012:role/agent" if kind == "role" else None
            credentials = AwsCredentials(
                aws_access_key_id="own", aws_secret_access_key=SECRET_KEY, assume_role_arn=role, **shared
            )
        saved(credentials)
        s3 = Block.load(saved(S3ArtifactStore(bucket=BUCKET, credentials=credentials, timeout_seconds=120)))
        s3.scope(tenant=kind).put("x", kind="k")
    signature = proxy.requests[0].headers["Authorization"]
    assert "/eu-west-1/" in signature
    assert ("Credential=ASIA" if kind == "role" else "Credential=own/") in signature


@pytest.mark.parametrize("source", ["own field", "block with a key", "block with a file"])
def test_gcs_signs_in_with_a_service_account(prefect_server, tmp_path, source):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa
    from prefect_gcp import GcpCredentials

    key = rsa.generate_private_key(65537, 2048)
    token = Reply(body=b'{"access_token": "granted", "expires_in": 3600}')
    with faulty_proxy(endpoint("gcs")) as proxy:
        proxy.answer = lambda request: token if request.path == "/token" else None
        account = {
            "type": "service_account",
            "project_id": "project",
            "client_email": "agent@example.com",
            "token_uri": f"{proxy.url}/token",
            "private_key": key.private_bytes(
                forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
            ).decode(),
        }
        (tmp_path / "key.json").write_text(json.dumps(account))
        fields = {"service_account_info": account}
        if source == "block with a file":
            fields = {"service_account_file": tmp_path / "key.json"}
        if source != "own field":
            fields = {"credentials": saved(GcpCredentials(**fields))}
        Block.load(saved(new_store("gcs", endpoint_url=proxy.url, **fields))).scope().put("x", kind="k")
    assert proxy.requests[-1].headers["Authorization"] == "Bearer granted"


def test_a_missing_credentials_block_is_named(prefect_server):
    with pytest.raises(InvalidInputError, match="aws-credentials/absent"):
        S3ArtifactStore(bucket="b", credentials="aws-credentials/absent").scope()


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
@pytest.mark.parametrize(("kind", "field"), [("local", "basepath"), ("s3", "bucket"), ("gcs", "bucket")])
def test_a_script_saves_each_block(prefect_server, capsys, monkeypatch, tmp_path, kind, field):
    place = str(tmp_path) if kind == "local" else "my-bucket"
    monkeypatch.setattr(sys, "argv", ["script", f"by-script-{kind}", place, "--ttl-seconds", "60"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(SCRIPTS / f"save_{kind}_store.py"), run_name="__main__")
    assert not stop.value.code
    block = Block.load(capsys.readouterr().out.strip())
    assert (getattr(block, field), block.ttl_seconds) == (place, 60)
