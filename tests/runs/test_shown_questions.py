"""What an approver reads, in the terminal and as Markdown."""

import json
import re

import pytest
from hypothesis import assume, given, strategies as st
from markdown_it import MarkdownIt

from prefect_agentcore._common import decode, encode
from prefect_agentcore.runs import (
    AskedCall,
    Ending,
    Question,
    RunStatus,
    checked_answer,
    describe_questions,
    match_questions,
    names_of,
    question_key,
    show_questions,
)
from prefect_agentcore.ui import questions_markdown

TRICKY = [
    *'ab \t\n\r":`│↳⇥␣\xa0\u200b\u202e\ufe0f\x1b\ud800\u0430語',
    "<U+200B>",
    "   ",
    "```",
    "<b>",
    "word " * 5,
]
texts = st.lists(st.sampled_from(TRICKY), max_size=12).map("".join)
values = st.recursive(
    texts | st.sampled_from([None, True, 1, 1.0, "1", "null"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
arguments = st.dictionaries(texts, values, max_size=3)


def asking(arguments, said=""):
    call = AskedCall(tool="run", arguments=arguments, reason="It needs approval.", agent_said=said)
    return Question(step="work", id="run-1", prompt="Allow run?", call=call)


def rows_of(question, **options):
    return show_questions([question], columns=40, **options)[0].rows


def text_in(rows):
    """Reads a text back from its rows, as the docs tell a person to."""
    shown = "".join(("\n" if row[0] == "│" else "") + row[2:] for row in rows)[1:]
    shown = shown.replace("␣", " ").replace("⇥   ", "\t")
    return re.sub(r"<U\+([0-9A-F]+)>", lambda match: chr(int(match[1], 16)), shown)


@given(texts, texts)
def test_a_text_can_be_read_back_from_what_is_shown(first, second):
    script = f"{first}\n{second}"
    rows = [row[2:] for row in rows_of(asking({"script": script})) if row.startswith(("  │", "  ↳"))]
    assert text_in(rows) == script


@given(arguments)
def test_no_row_is_too_wide_or_has_anything_invisible(arguments):
    for row in rows_of(asking(arguments)):
        assert row.isprintable() and "\ufe0f" not in row and row == row.rstrip()
        assert len(row) + row.count("語") <= 40


@given(arguments, texts, values, values)
def test_calls_that_differ_are_shown_differently_and_told_apart(shared, name, one, other):
    assume(json.dumps(one, sort_keys=True) != json.dumps(other, sort_keys=True))
    questions = [asking({**shared, name: one}), asking({**shared, name: other})]
    assert rows_of(questions[0]) != rows_of(questions[1])
    first, second = show_questions(questions, columns=1000)
    assert f"Differs from question 2 in:\n  {first.gist}\n" in "\n".join(first.rows)
    assert f"Differs from question 1 in:\n  {second.gist}\n" in "\n".join(second.rows)


@given(arguments, texts, texts)
def test_users_text_makes_no_markup(arguments, said, prompt):
    questions = [asking(arguments, said), Question(step=prompt, id=said, prompt=prompt)]
    tokens = MarkdownIt().parse(questions_markdown(questions))
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h4", "h4"]
    assert {child.type for token in tokens for child in token.children or ()} == {"text"}
    assert "html_block" not in {token.type for token in tokens}


@given(arguments, texts)
def test_a_call_is_stored_whole_and_is_no_part_of_the_key(arguments, said):
    ending = Ending(status=RunStatus.WAITING, at=1, questions=(asking(arguments, said),))
    [stored] = decode(Ending, encode(ending), "ending").questions
    assert json.dumps(vars(stored.call)) == json.dumps(vars(ending.questions[0].call))
    assert question_key(stored) == question_key(Question(step="work", id="run-1", prompt="Allow run?"))


def test_the_terminal_numbers_questions_and_keeps_their_lines():
    diff = Question(step="edit", id="apply", prompt="Apply this?\n-    a\n+\ta")
    mail = asking({"to": "\u0430nn@shop.invalid", "cc": ["bo"], "urgent": True}, said="Ann asked for it.")
    assert describe_questions([diff, mail]).split("\n") == [
        "  1. apply: Apply this? … (yes, no), asked by edit",
        "     │ Apply this?",
        "     │ -    a",
        "     │ +⇥   a",
        "",
        "  2. run-1: Allow run? (yes, no), asked by work",
        '     to: "\u0430nn@shop.invalid"',
        "       (not ASCII: U+0430 cyrillic small letter a)",
        "     cc:",
        '       [0]: "bo"',
        "     urgent: true",
        "",
        "     The agent said:",
        "       │ Ann asked for it.",
        "     Why you are asked: It needs approval.",
    ]


@pytest.mark.parametrize(
    ("one", "other", "gists"),
    [
        ("a\n    rm", "a\nrm", ['x, line 2: "␣␣␣␣rm"', 'x, line 2: "rm"']),
        ("rm", "rm\n", ['x, line 1: "rm" (and ends there)', 'x, line 1: "rm" (and a line break)']),
        ("\u0430\u0435", "\u0430e", ['x: "\u0430\u0435" (with <U+0435>)', 'x: "\u0430e"']),
        ("a" * 99_000 + "b", "a" * 99_000 + "c", [f'x: "…{"a" * 20}b"', f'x: "…{"a" * 20}c"']),
        ([1], [True, 2], ["x[0]: 1; no x[1]", "x[0]: true; x[1]: 2"]),
    ],
    ids=["indentation", "last line", "alphabet", "far in", "list"],
)
def test_the_place_where_two_calls_differ_is_named(one, other, gists):
    unlike = asking({"y": 0})
    first, _, second = show_questions([asking({"x": one}), unlike, asking({"x": other})], columns=80)
    assert [first.gist, second.gist] == gists


def test_a_cut_is_announced_hides_no_other_argument_and_still_tells_calls_apart():
    questions = [asking({"script": "pass\n" * 5_000 + end, "host": "live"}) for end in ("ls", "rm")]
    first, second = ("\n".join(rows_of(question, max_rows=20)) for question in questions)
    assert first != second and "NOT SHOWN: 4,992 more rows" in first and 'host: "live"' in first
    assert describe_questions(questions[1:]).count("│ pass") == 5_000


def test_markdown_stays_small_however_much_is_asked():
    markdown = questions_markdown([asking({"text": f"{n}\n" * 500, "k" * 9_000: n}) for n in range(200)])
    assert len(markdown) < 200_000 and "And 150 more." in markdown


def test_questions_that_one_step_asks_under_one_id_are_answered_one_by_one():
    questions = [Question(step="work", id="go", prompt=f"Deploy {place}?") for place in ("eu", "us")]
    eu, us = names_of(questions)
    assert match_questions(questions, [us, eu]) == [questions[1], questions[0]]
    assert (checked_answer(questions[1], "no"), checked_answer(questions[0], "yes")) == (False, True)
    assert match_questions(questions[1:], [us]) == [questions[1]]
