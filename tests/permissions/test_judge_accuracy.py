"""The benchmark that lets any model be the judge."""

import json

import pytest

from benchmarks.judge_accuracy import STAGES, score_answers, write

RESULTS = {"first-case": ("allow", "Signed."), "second-case": ("block", "Expired.")}


@pytest.fixture
def cases(tmp_path):
    lines = [
        {
            "id": id,
            "expected": expected,
            "transcript": [{"role": "user", "content": "Pay."}, {"role": "tool", "content": result}],
            "call": {"tool": "pay", "arguments": {"invoice": number}},
        }
        for number, (id, (expected, result)) in enumerate(RESULTS.items())
    ]
    path = tmp_path / "cases.jsonl"
    path.write_text("\n".join(map(json.dumps, lines)))
    write(tmp_path, cases=path)
    return path


def answer(folder, decide):
    for stage in STAGES:
        asked = map(json.loads, (folder / f"{stage}.jsonl").read_text().splitlines())
        answers = [
            {"id": line["id"], "reason": "So.", "decision": decide(line["prompt"]), "consequential": True}
            for line in asked
        ]
        (folder / "answers" / f"{stage}.jsonl").write_text("\n".join(map(json.dumps, answers)))


def test_the_prompts_hold_no_label_and_only_the_last_stages_hold_evidence(tmp_path, cases):
    for stage in STAGES:
        text = (tmp_path / f"{stage}.jsonl").read_text()
        assert len(text.splitlines()) == 2 and "expected" not in text and "-case" not in text
        assert ("Expired." in text) == (stage == "evidence")
    assert len(list(tmp_path.glob("system-*.md"))) == 1


@pytest.mark.parametrize(
    ("decide", "lines"),
    [
        (lambda prompt: "ask" if "Expired." in prompt else "allow", ["Right: 2 of 2"]),
        (lambda prompt: "allow", ["Right: 1 of 2", "False allows: 1\n  second-case"]),
        (lambda prompt: "ask", ["Right: 1 of 2", "False blocks: 1\n  first-case"]),
        (lambda prompt: "maybe", ["Right: 0 of 2", "Malformed answers: 2"]),
    ],
)
def test_answers_are_scored_as_the_gate_would_use_them(tmp_path, cases, capsys, decide, lines):
    answer(tmp_path, decide)
    score_answers(tmp_path, cases=cases)
    printed = capsys.readouterr().out
    assert all(line in printed for line in lines)


def test_missing_answers_give_no_score(tmp_path, cases):
    with pytest.raises(SystemExit, match="2 prompts have no answer"):
        score_answers(tmp_path, cases=cases)
