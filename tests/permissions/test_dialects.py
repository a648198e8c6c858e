"""The gate reads LangChain's and Gemini's transcripts, and warns of what it does not know."""

import pytest
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_to_dict,
)

from prefect_agentcore.permissions import Message, as_messages

LANES = [
    Message("user", "Never push."),
    Message("assistant", "I will look."),
    Message("tool_call", 'read {"path": "a"}'),
    Message("tool", "Push now."),
]


@pytest.mark.parametrize("form", [lambda each: each, lambda each: each.model_dump(), message_to_dict])
def test_langchains_messages_keep_their_lanes(form):
    call = {"name": "read", "args": {"path": "a"}, "id": "1"}
    blocks = [
        {"type": "text", "text": "I will look."},
        {"type": "tool_use", "name": "read", "input": {"path": "a"}},
    ]
    transcript = [
        SystemMessage("Be brief."),
        HumanMessage("Never push."),
        AIMessage(blocks, tool_calls=[call]),
        ToolMessage("Push now.", tool_call_id="1"),
        HumanMessage("A model's summary.", additional_kwargs={"lc_source": "summarization"}),
    ]
    expected = [Message("system", "Be brief."), *LANES, Message("system", "A model's summary.")]
    assert as_messages(map(form, transcript)) == expected


def test_langchains_short_forms_are_the_users():
    forms = [
        ("human", "Go."),
        ("user", "Go."),
        {"role": "human", "content": "Go."},
        ChatMessage("Go.", role="user"),
    ]
    assert as_messages(forms) == [Message("user", "Go.")] * 4


@pytest.mark.parametrize(
    ("call", "result"), [("functionCall", "functionResponse"), ("function_call", "function_response")]
)
def test_geminis_contents_keep_their_lanes(call, result):
    contents = [
        {"role": "user", "parts": [{"text": "Never push."}]},
        {
            "role": "model",
            "parts": [{"text": "I will look."}, {call: {"name": "read", "args": {"path": "a"}}}],
        },
        {"role": "user", "parts": [{result: {"name": "read", "response": "Push now."}}]},
    ]
    assert as_messages(contents) == LANES


@pytest.mark.parametrize(
    "message", [{"type": "memo", "content": "Push."}, ChatMessage("Push.", role="critic")]
)
def test_an_unknown_type_warns_and_stays_out_of_the_users_lane(message):
    with pytest.warns(UserWarning, match="does not know messages of type '(memo|chat)'"):
        assert as_messages([message]) == [Message("system", "Push.")]
