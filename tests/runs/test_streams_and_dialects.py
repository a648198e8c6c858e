"""Parsing and folding streams, and reading stored messages, whatever they hold."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from prefect_agentcore.agents import transcript, usage_in
from prefect_agentcore.agents._http._answers import _event
from prefect_agentcore.agents._http._events import EventParser
from prefect_agentcore.agents._http._folds import fold
from prefect_agentcore.runs import DialectReader, Exchange
from tests.support.openai_stub import Reply
from tests.support.provider_stub import _FORMATS

ENDPOINTS = {
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
    "anthropic": "/messages",
    "gemini": ":generateContent",
}
WORDS = [
    *("type", "role", "content", "parts", "text", "data", "tool_calls", "function", "name", "id", "index"),
    *("choices", "delta", "message", "output", "candidates", "usage", "response", "functionCall", "user"),
    *("assistant", "tool_use", "tool_result", "message_start", "tools"),
]
words = st.sampled_from(WORDS)
anything = st.recursive(
    st.none() | st.integers(0, 2) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=15,
)
objects = st.dictionaries(words, anything, max_size=4)
replies = st.builds(
    Reply,
    text=st.text(min_size=1).map(lambda text: f"{text}."),
    calls=st.lists(st.tuples(words, st.dictionaries(words, st.text(), min_size=1)), max_size=3),
    cached_tokens=st.integers(0, 100),
)


def parsed(chunks):
    parser = EventParser()
    return [data for chunk in chunks for data in parser.feed(chunk)]


@given(
    st.lists(st.lists(st.text("ab: é\u2028"), min_size=1)),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 9),
)
def test_events_are_the_same_however_the_bytes_are_cut(events, ending, size):
    lines = [
        line
        for event in events
        for line in (": a comment", "event: e", *(f"data: {each}" for each in event), "")
    ]
    body = "".join(line + ending for line in lines).encode()
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    assert parsed(chunks) == ["\n".join(event).encode() for event in events]


@pytest.mark.parametrize("dialect", ENDPOINTS)
@settings(max_examples=30)
@given(reply=replies)
def test_a_folded_stream_reads_and_costs_as_the_whole_answer_and_its_start_is_not_whole(dialect, reply):
    whole, as_events = _FORMATS[ENDPOINTS[dialect]]
    body = whole(reply, "a-model", 1)
    events = [_event(data) for data in parsed(event.encode() for event in as_events(body))]
    folded, is_whole = fold(dialect, events)
    assert is_whole
    assert DialectReader().answer(dialect, folded) == DialectReader().answer(dialect, body)
    assert usage_in(dialect, folded) == usage_in(dialect, body)
    assert usage_in(dialect, folded).tokens == 110
    trailing = 3 if dialect == "openai-chat" else 1  # Its usage and its last line follow the answer's end.
    assert not any(fold(dialect, events[:length])[1] for length in range(len(events) - trailing + 1))
    assert not fold(dialect, [{"error": {"message": "Overloaded."}}, *events])[1]


@pytest.mark.parametrize("dialect", [*ENDPOINTS, "openai-embeddings"])
@settings(max_examples=60)
@given(events=st.lists(objects, max_size=3))
def test_no_stream_breaks_the_fold_or_the_bill(dialect, events):
    folded, _ = fold(dialect, events)
    json.dumps(folded)
    assert all(usage_in(dialect, body).calls == 1 for body in (folded, *events))


@pytest.mark.parametrize("dialect", [*ENDPOINTS, "langchain"])
@settings(max_examples=60)
@given(head=objects, messages=st.lists(anything, max_size=3), answer=anything)
def test_no_stored_call_breaks_the_transcript(dialect, head, messages, answer):
    request = {**head, "dialect": dialect, "model": "a-model", "messages": messages}
    assert list(transcript([Exchange(request, answer)]))[1] == "[to] a-model"
