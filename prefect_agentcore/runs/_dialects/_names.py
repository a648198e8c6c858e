"""The dialects that a stored call may name."""

from typing import Literal

Dialect = Literal["openai-chat", "openai-responses", "openai-embeddings", "anthropic", "gemini", "langchain"]
"""The form of a model's request and answer.

A provider's dialect is the JSON of its HTTP API. Whatever that calls the list of messages, a stored request
has it as `messages`. The answer is the whole body: a completion, a response or a message.

In `langchain`, the answer is a message or a list of them, and a message is what `model_dump` or
`message_to_dict` gives. Tools are in OpenAI's form, under `tools`.

An answer may have further fields, which readers ignore.
"""
