"""Keys, tickets and bodies, as the TypeScript library reads and writes them."""

import base64
import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from prefect_agentcore.artifacts import Origin
from prefect_agentcore.artifacts._envelope import Envelope, seal, unseal
from prefect_agentcore.artifacts._javascript import parse, stringify
from prefect_agentcore.artifacts._scopes import scope_prefix
from prefect_agentcore.artifacts._tickets import Ticket
from prefect_agentcore.errors import InvalidArtifactError, InvalidInputError
from prefect_agentcore.storage import Limits, ObjectInfo
from tests.support.buckets import BUCKET, endpoint, new_store, s3_client

REF = "art_" + "0" * 22
LIMITS = Limits(metadata=2048)

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(-1, 2**33).map(str), inner),
    max_leaves=12,
)


@pytest.mark.parametrize("back_end", ["moto", "minio"])
def test_objects_from_the_typescript_library_are_read_and_written_alike(back_end):
    if not (vectors := os.getenv("AGENTCORE_VECTORS")):
        pytest.skip("AGENTCORE_VECTORS is not set.")
    for line in Path(vectors, "artifacts", "objects.jsonl").read_text().splitlines():
        row = json.loads(line)
        scope = {name.removesuffix("Id"): value for name, value in row["scope"].items()}
        box = new_store(back_end, prefix=row["prefix"]).scope(**scope)
        client, body = s3_client(endpoint(back_end)), base64.b64decode(row["bodyBase64"])
        client.put_object(
            Bucket=BUCKET, Key=row["key"], Body=body, ContentType=row["contentType"], Metadata=row["metadata"]
        )
        artifact = box.get(row["key"].rpartition("/")[2])
        theirs = artifact.ticket
        assert artifact.data == row.get("value", body)
        assert theirs in box.list().tickets

        same = {
            name: getattr(theirs, name) for name in ("kind", "media_type", "label", "expires_at", "origin")
        }
        box = new_store(back_end, prefix=row["prefix"], digest=bool(theirs.digest)).scope(**scope)
        ours = box.put(row.get("value", body), **same)
        stored = client.get_object(Bucket=BUCKET, Key=row["key"].replace(theirs.ref, ours.ref))
        entry = row["metadata"]["af-artifact"].replace(theirs.ref, ours.ref)
        assert stored["Metadata"] == {
            "af-artifact": entry.replace(str(theirs.created_at), str(ours.created_at))
        }
        assert (stored["Body"].read(), stored["ContentType"]) == (body, row["contentType"])


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ([1.0, -0.0, 1e-7, 1e-6, 1e-5, -1.5e-7], "[1,0,1e-7,0.000001,0.00001,-1.5e-7]"),
        ([1e16, 1e20, 1e21, 1.5e300], "[10000000000000000,100000000000000000000,1e+21,1.5e+300]"),
        ({"b": 0, "10": 0, "2": 0, "02": 0, "4294967295": 0}, '{"2":0,"10":0,"b":0,"02":0,"4294967295":0}'),
        (("é\u2028\x7f\x00\n", "\ud800"), '["é\u2028\x7f\\u0000\\n","\\ud800"]'),
    ],
)
def test_json_is_spelt_as_javascript_spells_it(value, spelling):
    assert stringify(value).decode() == spelling


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed.")
def test_node_spells_generated_values_the_same_way():
    values = []
    given(st.lists(json_values, min_size=3))(lambda drawn: values.extend(drawn))()
    values += [sign * 1.25 * 10.0**power for power in range(-30, 30) for sign in (1, -1)]
    script = "process.stdout.write(JSON.stringify(JSON.parse(require('fs').readFileSync(0, 'utf8'))))"
    node = subprocess.run(["node", "-e", script], input=json.dumps(values).encode(), capture_output=True)
    assert stringify(values) == node.stdout


@pytest.mark.slow
@given(json_values)
def test_reading_and_writing_again_keeps_the_bytes(value):
    assert stringify(parse(stringify(value))) == stringify(value)


@pytest.mark.parametrize("number", [2**53 + 1, -(10**30), 10**5000 + 1], ids=["2**53", "10**30", "10**5000"])
def test_integers_of_any_size_are_exact(number):
    assert parse(stringify([number])) == [number]


def test_what_json_cannot_carry_is_refused():
    cycle = []
    cycle += [cycle, cycle]
    for value in (math.nan, [-math.inf], {1: "a"}, {"a": b"x"}, {1}, object(), cycle):
        with pytest.raises(InvalidArtifactError, match="cannot be stored as JSON"):
            stringify(value)


@pytest.mark.parametrize(
    ("field", "encoded"),
    {
        "": "_",
        "_": "%5F",
        "Acme": "~acme",
        "~": "~~",
        "..": "%2E%2E",
        "a/b": "a%2Fb",
        "a%2Fb": "a%252~fb",
        "É": "%C3%89",
        "*!'()-_": "*!'()-_",
        "X" * 200: "~x" * 200,
    }.items(),
    ids=lambda text: text[:10],
)
def test_a_scope_is_encoded_as_the_typescript_library_encodes_it(field, encoded):
    assert scope_prefix(field, None, "c", LIMITS) == f"{encoded}/_/c/"


@given(st.sets(st.tuples(*[st.text("aA~_/.%2é=", min_size=1, max_size=3)] * 3)))
def test_no_two_scopes_share_a_prefix_even_where_case_is_ignored(scopes):
    prefixes = {scope_prefix(*scope, LIMITS).lower() for scope in scopes}
    assert len(prefixes) == len(scopes)
    assert not any("." in prefix or prefix.count("/") != 3 for prefix in prefixes)


@pytest.mark.parametrize("tenant", ["\ud800", 7, "x" * 10_001], ids=["surrogate", "number", "huge"])
def test_a_scope_that_cannot_be_encoded_is_refused(tenant):
    with pytest.raises(InvalidInputError, match="tenant"):
        scope_prefix(tenant, None, None, LIMITS)


@given(st.text(), st.text(" =?\\a", max_size=8))
def test_any_ticket_survives_as_one_safe_header(label, kind):
    envelope = Envelope(Ticket(REF, kind, "a/b", 0, 1, label, origin=Origin(label)), "text")
    metadata = seal(envelope, budget=10**6)
    (value,) = metadata.values()
    assert value.isascii() and value.isprintable() and "  " not in value and "=?" not in value
    assert unseal(ObjectInfo(REF, 0, 0, metadata)) == envelope


@given(st.sampled_from(["v", "shape", "meta", "bytes", "origin", "expiresAt", "parentRefs"]), json_values)
def test_a_damaged_ticket_is_foreign_or_usable_but_never_an_error(field, value):
    meta = {"ref": REF, "kind": "k", "mediaType": "a/b", "bytes": 0, "createdAt": 1, field: value}
    entry = json.dumps({"v": 1, "shape": "text", "meta": meta, field: value})
    envelope = unseal(ObjectInfo(REF, 0, 0, {"af-artifact": entry}))
    assert envelope is None or (isinstance(envelope.ticket.bytes, int) and envelope.ticket.ref == REF)
