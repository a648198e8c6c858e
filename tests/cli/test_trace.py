"""`state`, `why` and `impact` on log files."""

import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from prefect_agentcore.cli import main
from prefect_agentcore.trace import CommitLog
from tests.trace.logs import commit, diamond, log_of, row


@pytest.fixture
def ask(tmp_path, capsys):
    """Runs a command on a log, and gives what it printed: stdout on success, and else stderr."""

    def ask(log, command, *arguments, status=0):
        log.save(tmp_path / "log.json")
        assert main([command, str(tmp_path / "log.json"), *arguments]) == status
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return json.loads(out) if "--json" in arguments else (out or err).rstrip("\n")

    return ask


def test_why_draws_the_writer_of_an_element_and_what_it_read(ask):
    assert ask(diamond(), "why", "findings[1]").split("\n") == [
        'findings[1] = "l"',
        "appended by left (commit 1)",
        "├─ read findings, from (input) (commit 0)",
        "└─ read topic, from (input) (commit 0)",
    ]


@pytest.mark.parametrize("command", ["why", "impact"])
@pytest.mark.parametrize("reads", [{}, {"first": []}])
def test_steps_that_read_nothing_differ_from_no_record_of_reads(command, reads, tmp_path, capsys):
    snapshot = {"commitLog": [commit("first", row("set", "a", 1))], "reads": reads}
    (tmp_path / "log.json").write_text(json.dumps(snapshot))
    assert main([command, str(tmp_path / "log.json"), "a"]) == 0
    assert ("No reads were recorded" in capsys.readouterr().out) == (not reads)


def test_why_lists_the_elements_of_a_list(ask):
    assert ask(diamond(), "why", "findings").split("\n")[-3:] == [
        "[0] set by (input) (commit 0)",
        "[1] appended by left (commit 1)",
        "[2] to [3] appended by right (commit 2)",
    ]


def test_impact_draws_what_a_value_fed(ask):
    assert ask(diamond(), "impact", "topic").split("\n") == [
        "topic, set by (input) (commit 0)",
        "└─ read by left (commit 1), which appended to findings",
        "   └─ read by join (commit 3), which set report",
    ]


@pytest.mark.parametrize(("command", "key"), [("why", "report"), ("impact", "findings")])
def test_json_edges_run_the_way_the_data_flowed(ask, command, key):
    answer = ask(diamond(), command, key, "--json")
    steps = [node["step"] for node in answer["nodes"]]
    assert {(steps[edge["from"]], steps[edge["to"]]) for edge in answer["edges"]} == {
        ("(input)", "left"),
        ("(input)", "right"),
        ("(input)", "join"),
        ("left", "join"),
        ("right", "join"),
    }


def test_at_takes_the_state_that_a_step_left(ask):
    assert json.loads(ask(diamond(), "state", "--at", "right"))["findings"] == ["seed", "r1", "r2"]
    assert ask(diamond(), "state", "--at", "1", "--json")["state"]["findings"] == ["seed", "l"]
    assert "appended by right" in ask(diamond(), "why", "findings[1]", "--at", "right")
    writers = ask(diamond(), "impact", "findings", "--at", "right", "--json")["writers"]
    assert [writer["step"] for writer in writers] == ["right", "(input)"]


PROJECT = {"config": {"db": {"host": 1}}, "files": {"a.py": 2}, "design/topic": 3, "notes.md": [4, 5]}


def project():
    return log_of(commit("one", trace=[{"path": key, "verb": "set"} for key in PROJECT], overwrite=PROJECT))


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("config.db.host", 1),
        ('files["a.py"]', 2),
        ("files['a.py']", 2),
        ("files[a.py]", 2),
        ("design/topic", 3),
        ("notes.md", [4, 5]),
        ("notes.md[0]", 4),
        ('["notes.md"][-1]', 5),
    ],
)
def test_keys_are_read_as_people_type_them(ask, typed, value):
    assert ask(project(), "why", typed, "--json")["value"] == value


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a0-. []"\\\n\u00e9', max_size=3), min_size=1, max_size=3))
def test_a_key_that_is_printed_can_be_typed_back(ask, segments):
    log = log_of(commit("one", ("set", segments, "found", ["x"])), commit("zero", row("set", "x", 1)))
    printed = ask(log, "impact", "x", "--at", "one", "--json")["nodes"][-1]["key"]
    assert ask(log, "why", "--json", "--", printed)["value"] == "found"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["why", "confg"], "Did you mean config?"),
        (["impact", "topic"], "Did you mean design/topic?"),
        (["why", "config.db.hots"], "Did you mean config.db.host?"),
        (["why", "files.a.py"], 'Did you mean files["a.py"]?'),
        (["why", "zzz"], "Keys: config, files, design/topic"),
        (["why", "notes.md[2]"], "is a list of 2"),
        (["why", "config..db"], "at character 7"),
        (["why", "config[db"], "at character 7"),
        (["state", "--at", "once"], "Did you mean one?"),
        (["state", "--at", "4"], "the log has 1"),
    ],
)
def test_an_unknown_name_gets_near_ones(ask, arguments, message):
    assert message in ask(project(), *arguments, status=1)


def test_a_budget_below_its_minimum_is_bad_usage(ask):
    assert "max-nodes" in ask(diamond(), "why", "report", "--max-nodes", "0", status=2)


def test_what_is_inferred_or_cut_is_marked(ask):
    bundles = [
        commit("one", row("set", "a", [1])),
        commit("two", row("set", "a", [1, 2]), untrackedSources=["env"]),
    ]
    log = CommitLog(bundles, reads={"two": ["a"]})
    _, writer, read = ask(log, "why", "a[1]").split("\n")
    assert "[inferred" in writer and "untracked input: env" in writer and "[inferred" in read
    assert "[inferred" in ask(log, "impact", "a", "--at", "one")
    assert "truncated" in ask(log, "why", "a", "--max-depth", "0")
    assert "inferred" not in ask(diamond(), "why", "report")


def test_the_initial_state_counts_towards_an_index(ask):
    log = log_of(commit("one", row("append", "a", ["new"])), initial_state={"a": ["old"]})
    assert ask(log, "why", "a[0]") == 'a[0] = "old"\nIt comes from the initial state.'
    assert "appended by one" in ask(log, "why", "a[1]")
    assert "[0] in the initial state" in ask(log, "why", "a")


def test_a_later_rewrite_that_changed_nothing_is_not_hidden(ask):
    log = log_of(
        commit("one", row("set", "db", {"host": 1}), row("set", "items", [1, 2])),
        commit("two", row("set", "db", {"host": 1, "port": 2}), row("set", "items", [1, 3])),
    )
    assert "set by one" in ask(log, "why", "db.host")
    assert "two (commit 1) later replaced" in ask(log, "why", "db.host")
    assert "set by two" in ask(log, "why", "items[0]")


def test_why_says_when_the_last_writer_wrote_only_a_part(ask):
    log = log_of(commit("one", row("set", "db", {"host": 1})), commit("two", row("merge", "db", {"port": 2})))
    assert "only a part" in ask(log, "why", "db")
    assert "only a part" not in ask(log, "why", "db", "--at", "one")


def test_why_says_who_deleted_a_key(ask):
    log = log_of(commit("one", row("set", "a", 1)), commit("two", row("delete", "a")))
    assert ask(log, "why", "a").startswith("a has no value\ndeleted by two")


def test_a_long_conversation_prints_a_bounded_tree(ask):
    turns = [commit(f"turn#{n}", row("append", "h", [n], ["h"]), parents=[n - 1][:n]) for n in range(500)]
    for arguments in (["why", "h[499]"], ["why", "h"], ["impact", "h[0]"], ["impact", "h"]):
        text = ask(log_of(*turns), *arguments)
        assert "truncated" in text
        assert text.count("\n") < 700


def test_text_in_a_log_cannot_drive_the_terminal(ask):
    log = log_of(commit("\x1b[2J\nstep", row("set", "a", "\x9b31m")))
    assert ask(log, "why", "a").split("\n")[:2] == [r'a = "\x9b31m"', r"set by \x1b[2J step (commit 0)"]


def test_a_skipped_entry_is_reported_beside_the_answer_without_importing_prefect(tmp_path):
    CommitLog([None, commit("one", row("set", "a", 1))]).save(tmp_path / "log")
    code = "import sys; from prefect_agentcore.cli import main; sys.exit(main() or 'prefect' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "state", "log"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, json.loads(done.stdout)) == (0, {"a": 1})
    assert "commit 0 was skipped" in done.stderr
