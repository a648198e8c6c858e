"""Whatever a user's text holds, it stays text, and pages stay within their size."""

import json
import re

from hypothesis import given, settings, strategies as st

from prefect_agentcore._common import Secrets, printable
from prefect_agentcore.agents import Said
from prefect_agentcore.ui._budget import RequestBudget
from prefect_agentcore.ui._conversations import conversations_markdown
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import MAX_PAGE_BYTES, capped_table, fold, link, page, quote
from prefect_agentcore.ui._values import values_markdown
from tests.ui.reading import MARKDOWN, plain

PIECES = [
    *"-+=#>*_`~|[]()<>&\\!:. \t\n\r1aé",
    "```",
    "<h1>",
    "</details>",
    "<!--",
    "&amp;",
    "http://",
    "    ",
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
long_texts = st.builds(str.__mul__, texts, st.sampled_from([1, 1, 200]))
values = st.recursive(
    st.none() | st.integers() | long_texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
OURS = {"p", "blockquote", "br", "strong", "pre", "code", "details", "summary"}
TABLE = {"table", "thead", "tbody", "tr", "th", "td"}


def tags(markdown):
    rendered = MARKDOWN.render(markdown)
    assert rendered.count("<details>") == rendered.count("</details>")
    return set(re.findall(r"</?([^\s>]+)", rendered))


@given(texts)
def test_a_quote_keeps_its_text_and_its_lines(text):
    assert tags(quote(text)) <= {"blockquote", "p", "br"}
    lines = printable(text).expandtabs(4).strip().split("\n")
    assert plain(quote(text)).replace("\xa0", " ").strip().split("\n") == lines


@given(texts)
def test_a_link_or_a_fold_shows_its_text(text):
    shown = printable(" ".join(text.split()))
    assert (tags(link(text, "page")), plain(link(text, "page")).strip()) == ({"p", "a"}, shown)
    assert plain(fold(text, "")).strip() == shown


@settings(max_examples=50)
@given(st.dictionaries(texts, values, max_size=3))
def test_values_add_no_markup(state):
    assert tags(page(values_markdown(state, Excerpts(Secrets())))) <= OURS


@settings(max_examples=50)
@given(
    st.lists(
        st.builds(Said, texts, long_texts, st.sampled_from(["text", "call", "result", "setting"]), texts)
    )
)
def test_a_conversation_adds_no_markup(said):
    assert tags(page(conversations_markdown([said], Excerpts(Secrets())))) <= OURS | TABLE | {"h3"}


@given(st.integers(0, 150), st.sampled_from(["ghp_" + "Z" * 36, "known-" + "Z" * 3000]))
def test_no_cut_leaves_part_of_a_secret(before, secret):
    excerpts = Excerpts(Secrets(("known-" + "Z" * 3000,)))
    text = "x" * before + f" {secret} " * 100
    assert "Z" not in excerpts.text(text, 100) + json.dumps(excerpts.value("key", [{"a": text}], 100))


def test_a_secret_in_a_calls_arguments_is_masked_in_the_whole_conversation():
    said = [Said("user", "Log in with swordfish."), Said("model", '{"password": "swordfish"}', "call")]
    assert "swordfish" not in page(conversations_markdown([said], Excerpts(Secrets())))


def test_a_long_conversation_keeps_its_start_and_its_end():
    excerpts = Excerpts(Secrets())
    text = plain(page(conversations_markdown([[Said("user", f"n{n}.") for n in range(500)]], excerpts)))
    assert re.findall(r"n(\d+)\.", text) == [str(n) for n in (*range(30), *range(430, 500))]
    assert excerpts.has_cut and "400 messages are left out" in text


def test_a_huge_value_gives_a_small_excerpt_that_counts_the_rest():
    excerpts = Excerpts(Secrets())
    shown = excerpts.value("rows", [{"n": n} for n in range(100_000)], 1000)
    assert len(json.dumps(shown)) < 2000
    assert (shown[-1], excerpts.has_cut) == (f"… {100_000 - len(shown) + 1:,} more", True)


def test_a_page_stays_within_its_size_and_keeps_its_ending():
    table = capped_table(["Text"], [["<" * 1000]] * 300)
    markdown = page([table] * 20, ending=["The command."])
    assert len(markdown.encode()) <= MAX_PAGE_BYTES
    assert markdown.endswith("A part is too large to show here.\n\nThe command.")
    assert table.endswith(f"And {300 - table.count('&#60; |')} more.")


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0.01, 1, 20]), st.sampled_from(["card", "failure", "update", "ending"])
        ),
        max_size=12,
    )
)
def test_no_minute_has_more_than_120_requests_and_the_last_update_always_fits(bursts):
    now, made, has_ended = [0.0], [], False
    budget = RequestBudget(lambda: now[0])
    for pause, need in bursts:
        has_ended |= need == "ending"
        for _ in range(70):
            now[0] += pause
            if budget.allows(need):
                budget.spend()
                made.append(now[0])
        assert has_ended or budget.allows("ending")
    assert all(later - earlier > 60 for earlier, later in zip(made, made[120:], strict=False))
