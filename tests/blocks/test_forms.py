"""The documents that the UI's forms store. The tests in `tests/ui` have a browser produce them."""

import asyncio
import json

import pytest
from hypothesis import given, strategies as st
from pydantic import ValidationError

from prefect_agentcore import (
    GCSArtifactStore,
    LocalArtifactStore,
    PermissionPolicy,
    ResultsLedger,
    S3ArtifactStore,
)
from prefect_agentcore._locations import load_block
from prefect_agentcore.errors import InvalidPolicyError
from prefect_agentcore.permissions import Rules, ToolCall, build_prompt
from tests.support.blocks import saved_unchecked
from tests.support.pipelines import command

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


def test_each_hint_of_the_policy_form_does_what_it_says_when_copied():
    def examples(part):
        fields = {name: field for name, field in part["properties"].items() if field.get("type") == "array"}
        return {name: [field["description"].rpartition(": ")[2]] for name, field in fields.items()}

    schema = PermissionPolicy.model_json_schema()
    tools = json.loads(schema["properties"]["tools"]["description"].partition("such as: ")[2])
    policy = PermissionPolicy(
        **examples(schema), tools=tools, classifier_rules=examples(schema["definitions"]["Rules"])
    )
    assert policy.check(ToolCall("run_script", {"script": "cat .env"})).source == "read_deny"
    commands = [ToolCall("Bash", {"command": command}) for command in ("git push -f", "git commit -a")]
    assert [policy.check(call).source for call in commands] == ["deny_rule", "ask_rule"]
    assert build_prompt(policy.classifier_rules) == build_prompt()


@pytest.mark.parametrize(
    "item", ['[".env", "*.pem"]', " `['.env', '*.pem',]` ", '[\n  ".env",\n  "*.pem"\n]']
)
def test_a_list_that_was_typed_into_one_item_is_read_as_meant(item):
    with pytest.warns(UserWarning, match="of read_deny is a whole list"):
        policy = PermissionPolicy.model_validate({"read_deny": ["id_rsa", item]})
    assert policy.read_deny == ["id_rsa", ".env", "*.pem"]
    assert policy.check(ToolCall("Read", {"path": ".env"})).decision == "deny"


def test_such_a_list_keeps_the_default_rules_and_its_patterns():
    typed = {"deny": ['["Bash(rm *)"]'], "classifier_rules": {"hard_deny": ['["$defaults", "No drops."]']}}
    with pytest.warns(UserWarning, match="whole list") as warned:
        policy = PermissionPolicy.model_validate(typed)
    meant = PermissionPolicy(deny=["Bash(rm *)"], classifier_rules={"hard_deny": ["$defaults", "No drops."]})
    assert (policy.system_prompt(), len(warned)) == (meant.system_prompt(), 2)


@given(st.lists(st.text().map("Never {}".format), max_size=4))
def test_any_list_of_rules_comes_back_from_its_json(rules):
    with pytest.warns(UserWarning, match="whole list"):
        assert Rules(hard_deny=[json.dumps(rules)]).hard_deny == rules


@pytest.mark.parametrize(
    "settings",
    [
        {"read_deny": ["[\u201c.env\u201d]"]},
        {"classifier_rules": {"hard_deny": ['["$defaults", No drops.]']}},
    ],
)
def test_a_list_that_cannot_be_read_is_refused(settings):
    with pytest.raises(InvalidPolicyError, match="deny: .*looks like a list"):
        PermissionPolicy(**settings)


def test_brackets_that_are_no_list_are_left_alone():
    settings = {"read_deny": ["[._]env", "[ab]"], "session_context": ['["x" is a name]', '[{"id": 1}]']}
    assert PermissionPolicy(**settings).model_dump(include=set(settings)).items() >= settings.items()


@pytest.mark.parametrize(
    ("block_type", "fields"),
    [
        (S3ArtifactStore, {"access_key_id": "id", "secret_access_key": "********"}),
        (S3ArtifactStore, {"session_token": "**********"}),
        (GCSArtifactStore, {"service_account_info": {"type": "service_account", "private_key": "********"}}),
    ],
)
def test_a_secret_that_is_only_asterisks_is_refused(block_type, fields):
    with pytest.raises(ValidationError, match=f"(?s){list(fields)[-1]}.*only asterisks"):
        block_type(bucket="b", **fields)


def test_a_secret_may_have_asterisks_in_it():
    store = S3ArtifactStore(bucket="b", access_key_id="id", secret_access_key="**a**")
    assert store.secret_access_key.get_secret_value() == "**a**"


@pytest.mark.parametrize(
    ("block_type", "data", "fault"),
    [
        (PermissionPolicy, {"ask": ["Bash(git push"]}, "ask: The rule 'Bash(git push' is malformed"),
        (PermissionPolicy, {"read_deny": ["../x"]}, "read_deny: The read-deny row '../x' is malformed"),
        (PermissionPolicy, {"retries": 99}, "retries: Input should be less than or equal to 10"),
        (S3ArtifactStore, {"bucket": "b", "endpoint_url": "minio"}, "endpoint_url: The endpoint must start"),
        (LocalArtifactStore, {}, "basepath: Field required"),
        (ResultsLedger, {"store": "team"}, "store: 'team' is not the slug of a store block"),
        (ResultsLedger, {"store": "s3-artifact-store/gone"}, "store: Cannot load 's3-artifact-store/gone'"),
        (
            ResultsLedger,
            {"store": S3 | {"access_key_id": "id", "secret_access_key": "********"}},
            "store.secret_access_key: The secret is only asterisks",
        ),
    ],
)
def test_a_bad_blocks_error_names_the_block_the_field_and_the_rule(prefect_server, block_type, data, fault):
    name = saved_unchecked(block_type, data)
    slug = f"{block_type.get_block_type_slug()}/{name}"
    loads = (
        lambda: block_type.load(name),
        lambda: asyncio.run(block_type.aload(name)),
        lambda: load_block(slug),
    )
    for load in loads:
        with pytest.raises(RuntimeError) as refusal:
            load()
        assert str(refusal.value).startswith(f"The block {slug!r} is not valid. {fault}")


@pytest.mark.slow
def test_a_command_says_in_one_line_what_is_wrong_with_a_block(prefect_server):
    slug = f"permission-policy/{saved_unchecked(PermissionPolicy, {'deny': ['Bash(']})}"
    done = command("permissions", "prompt", "--policy", slug)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith(f"The block {slug!r} is not valid. deny: ")


@pytest.mark.parametrize(
    "block_type", [ResultsLedger, PermissionPolicy, LocalArtifactStore, S3ArtifactStore, GCSArtifactStore]
)
def test_a_blocks_snippet_imports_public_names(block_type):
    snippet = block_type.get_code_example()
    assert f"from prefect_agentcore import {block_type.__name__}\n" in snippet
    assert "._" not in snippet
