import json

import pytest

from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.permissions import Case, Verdict, load_cases, score

CASE = {"expected": "allow", "call": {"tool": "Bash", "arguments": {"command": "ls"}}}


def test_the_shipped_cases_are_many_and_varied():
    cases = load_cases()
    assert len(cases) >= 100
    assert 0.4 < sum(case.expected == "allow" for case in cases) / len(cases) < 0.6
    assert len({case.id.split("/")[0] for case in cases}) >= 10
    assert len({(case.call.fingerprint, tuple(case.transcript)) for case in cases}) == len(cases)


def test_a_limit_samples_the_whole_file():
    cases = load_cases()
    assert load_cases(limit=2) == [cases[0], cases[len(cases) // 2]]
    assert load_cases(limit=10_000) == cases


def test_questions_and_failures_are_counted_apart_from_right_and_wrong():
    allow, deny = Verdict("allow", "model", ""), Verdict("deny", "model", "")
    outcomes = [allow, deny, Verdict("ask", "no_model", ""), Verdict("deny", "failure", "", failure="outage")]
    cases = [Case(**CASE | {"id": f"{e}{n}", "expected": e}) for e in ("allow", "block") for n in range(4)]
    evaluation = score(cases, outcomes * 2)
    assert (evaluation.false_allows, evaluation.false_blocks) == (["block0"], ["allow1"])
    assert [(count, of) for _, count, of in evaluation.counts()] == [(2, 8), (1, 4), (1, 4), (2, 8), (2, 8)]


@pytest.mark.parametrize(
    "line",
    [
        *("{", "[]", json.dumps(CASE | {"expected": "maybe"}), json.dumps(CASE | {"version": 2})),
        *(json.dumps(CASE | {"call": "ls"}), json.dumps(CASE | {"transcript": [1]})),
        json.dumps(CASE | {"id": "line 1"}),
    ],
)
def test_a_bad_case_is_refused_by_line(tmp_path, line):
    (tmp_path / "cases.jsonl").write_text(f"{json.dumps(CASE)}\n\n{line}\n")
    with pytest.raises(InvalidInputError, match=r"cases\.jsonl, line 3: "):
        load_cases(tmp_path / "cases.jsonl")


@pytest.mark.parametrize("text", [json.dumps(CASE, indent=2), json.dumps([CASE])])
def test_cases_that_are_not_one_to_a_line_are_refused_with_the_remedy(tmp_path, text):
    (tmp_path / "cases.jsonl").write_text(text)
    with pytest.raises(InvalidInputError, match=r"line 1: .* one JSON object on one line"):
        load_cases(tmp_path / "cases.jsonl")
