import json
import subprocess
import sys

import pytest

from prefect_agentcore.errors import InvalidInputError, InvalidLogError
from prefect_agentcore.trace import CommitLog
from tests.trace.logs import commit, links, row

BUNDLES = [commit("one", row("set", "a", "line\u2028break")), commit("two", row("set", "b", [1]))]
STATE = {"a": "line\u2028break", "b": [1]}
LINES = [json.dumps(bundle, ensure_ascii=False) for bundle in BUNDLES]


@pytest.fixture
def load(tmp_path):
    def load(text, name="log.json", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return CommitLog.load(tmp_path / name, **options)

    return load


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"commitLog": BUNDLES}),
        json.dumps(BUNDLES, indent=2).replace("\n", "\r\n"),
        "\n".join(LINES),
        "\r\n" + "\r\n \r\n".join(LINES) + "\r\n\r\n",
    ],
    ids=["snapshot", "list", "lines", "blank lines"],
)
def test_every_form_of_a_log_loads(load, text, encoding, name):
    assert load(text, name, encoding).state_at().state == STATE


def test_one_line_is_a_log_of_one_commit(load):
    assert load(LINES[1]).state_at().state == {"b": [1]}


def test_a_subflow_has_a_log_of_its_own(load):
    context = {"history": BUNDLES[1:], "initialState": {"in": 1}}
    text = json.dumps({"commitLog": BUNDLES, "subflowResults": {"sf": {"treeContext": context}}})
    assert load(text, subflow="sf").state_at().state == {"in": 1, "b": [1]}
    with pytest.raises(InvalidLogError, match="Its subflows: 'sf'"):
        load(text, subflow="other")


def deep_snapshot(last_node):
    tree = '{"id": "x", "children": [ ], "logs": {"a": [1, {}]}, "next":\n' * 3000 + last_node + " }" * 3000
    return f'{{"commitLog": {json.dumps(BUNDLES)}, "executionTree": {tree}}}'


def test_an_execution_tree_may_nest_once_for_each_of_thousands_of_steps(load):
    log = load(deep_snapshot('{"runtimeStageId": "two", "stageReads": {"a": null}}'))
    assert (log.state_at().state, links(log.slice_backward("b"))) == (STATE, {("two", "one", "a")})


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def test_a_value_as_deep_as_the_limit_loads_and_saves(load, tmp_path):
    load(json.dumps([commit("one", row("set", "a", nested(255)))])).save(tmp_path / "again.json")
    assert CommitLog.load(tmp_path / "again.json").state_at().state == {"a": nested(255)}


# From 3.13 on, Python points at a trailing comma, and before that at what follows it.
PAST_COMMA = int(sys.version_info < (3, 13))
MALFORMED = [
    (" \n", "is empty"),
    ('{\n"commitLog": [}', "line 2, column 15"),
    (f"{LINES[0]}\n\n{LINES[1][:-1]}\n{LINES[0]}", "line 3, column"),
    ("[\n]\n]", "line 3, column 1"),
    ('["NaN",\nNaN]', "line 2, column 1: .* no NaN"),
    (f"[\n{'9' * 5000}]", "line 2, column 1: .* digits"),
    ("[" * 1_000_000, "line 1, .* limit of 20,000"),
    (deep_snapshot('{"a": 1,}'), f"line 3001, column {8 + PAST_COMMA}"),
    (deep_snapshot("[1,]"), f"line 3001, column {3 + PAST_COMMA}"),
    ('{"name": "a package"}', "not a commit log"),
    ("[1, 2]", "No entry is a bundle"),
    ('{"commitLog": {}}', "'commitLog' must be a list"),
    ('{"commitLog": [], "initialState": 1}', "'initialState' must be an object"),
    ('{"commitLog": [], "agentcoreVersion": 2}', "Upgrade"),
    (json.dumps([commit("one"), commit("two", trace=[{"verb": "set"}])]), "Commit 1, row 0"),
    (json.dumps([commit("one", parents=[3])]), "Commit 0: 'parents'"),
    (json.dumps([commit("one"), commit("two", row("set", "a", nested(256)))]), "Commit 1 is nested deeper"),
    (json.dumps([commit("one", row("delete", "a/" * 300))]), "Commit 0, row 0 has a path deeper"),
]


@pytest.mark.parametrize(("text", "message"), MALFORMED, ids=[message for _, message in MALFORMED])
def test_a_malformed_file_is_refused_with_the_place(load, text, message):
    with pytest.raises(InvalidLogError, match=rf"log\.json.*{message}"):
        load(text)


def test_a_file_that_is_missing_or_too_large_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="Cannot read"):
        CommitLog.load(tmp_path / "log.json")
    with open(tmp_path / "log.json", "wb") as sparse:
        sparse.truncate(2**29)
    with pytest.raises(InvalidInputError, match="larger than the limit"):
        CommitLog.load(tmp_path / "log.json")


def test_a_snapshot_keeps_the_initial_state_the_reads_and_malformed_entries():
    log = CommitLog([BUNDLES[0], 7, BUNDLES[1]], {"c": 1}, {"two": ["a"]})
    again = CommitLog.from_snapshot(json.loads(json.dumps(log.to_snapshot())))
    assert again.state_at() == log.state_at()
    assert links(again.slice_backward("b")) == {("two", "one", "a")}


def test_reading_a_log_does_not_import_prefect():
    code = "import sys, prefect_agentcore.trace; sys.exit('prefect' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
