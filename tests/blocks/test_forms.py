"""The documents that the V1 UI's forms store. `tests/ui/test_v1_forms.py` has a browser produce them."""

import json

import pytest
from pydantic import ValidationError

from prefect_agentcore import GCSArtifactStore, PermissionPolicy, ResultsLedger, S3ArtifactStore

GCS = {"digest": True, "bucket": "b"}
S3 = {**GCS, "shorten_long_scopes": False}
CLEARED = {"timeout_seconds": None, "retries": None}
SIZES = ("window", "max_chars", "max_entry_chars", "max_compact_chars")


@pytest.mark.parametrize(
    ("document", "meant"),
    [
        ({"store": {}, "refresh": True}, ResultsLedger()),
        ({"store": {}, "window": 0, "refresh": False}, ResultsLedger(window=0, refresh=False)),
        ({"store": {}, **dict.fromkeys(SIZES), "refresh": True}, ResultsLedger()),
        ({"store": S3 | CLEARED}, ResultsLedger(store=S3ArtifactStore(bucket="b"))),
        ({"store": GCS | CLEARED}, ResultsLedger(store=GCSArtifactStore(bucket="b"))),
        (S3 | CLEARED, S3ArtifactStore(bucket="b")),
        (GCS | CLEARED | {"service_account_info": ""}, GCSArtifactStore(bucket="b")),
        (GCS | {"service_account_info": {}}, GCSArtifactStore(bucket="b")),
        ({"classifier_rules": {}, "window": None, "max_entries": None} | CLEARED, PermissionPolicy()),
    ],
)
def test_a_stored_form_means_what_it_showed(document, meant):
    assert type(meant).model_validate(document).model_dump() == meant.model_dump()


def test_a_store_that_could_be_on_either_service_is_not_guessed_at():
    with pytest.raises(ValidationError, match="S3 or GCS"):
        ResultsLedger.model_validate({"store": {"bucket": "b"}})


def test_a_null_list_of_patterns_is_still_refused():
    with pytest.raises(ValidationError, match="deny"):
        PermissionPolicy.model_validate({"deny": None})


def test_each_of_a_policys_json_fields_shows_json_that_it_accepts():
    def examples(part):
        return {
            name: json.loads(field["description"].split("As JSON: ")[1].strip("`"))
            for name, field in part["properties"].items()
            if field.get("type") in ("array", "object")
        }

    schema = PermissionPolicy.model_json_schema()
    policy = PermissionPolicy(**examples(schema), classifier_rules=examples(schema["definitions"]["Rules"]))
    assert policy.read_deny == [".env", "*.pem"]
