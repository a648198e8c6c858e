"""The durable calls that raised. Only a test's replay raises their errors again: a resume makes the call."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prefect_agentcore._common import Secrets
from prefect_agentcore.runs import RaisedCall

_MAX_CALLS = 1000
_MAX_ERROR_CHARS = 2000


class RaisedCalls:
    """Those of one attempt. A call that raised keeps its key, so its next try has the same."""

    def __init__(self, secrets: Secrets) -> None:
        self.calls: list[RaisedCall] = []
        self.tries: Counter[str] = Counter()
        """How often each call has raised so far."""
        self._secrets = secrets

    def note(self, key: str, function: Callable[..., Any], error: BaseException, *, did_more: bool) -> None:
        """Keep an error, with what a replay needs to make it again.

        Args:
            did_more: Whether the call made others or wrote to the state, which its error would not repeat.
        """
        if len(self.calls) > _MAX_CALLS:
            return
        call = RaisedCall(key=key, function=function.__name__, error=type(error).__qualname__)
        if isinstance(error, Exception) and not did_more and len(self.calls) < _MAX_CALLS:
            with suppress(Exception):  # Whatever its class does, the step must get the error itself.
                call = self._with_data(call, function, error)
        self.calls.append(call)

    def _with_data(self, call: RaisedCall, function: Callable[..., Any], error: Exception) -> RaisedCall:
        """Only if an equal error can be made from it."""
        # An `OSError` keeps its file's name out of `args`.
        args = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
        data = {"args": list(args), "attributes": vars(error)}
        text = json.dumps(data, allow_nan=False)
        stored = json.loads(text)
        if len(text) > _MAX_ERROR_CHARS or repr(stored) != repr(data):
            return call
        # A script has another module name when a test imports it.
        module = "" if type(error).__module__ == function.__module__ else type(error).__module__
        whole = replace(call, module=module, data=stored)
        copy = rebuilt_error(whole, function)
        if type(copy) is not type(error) or str(copy) != str(error):
            return call
        return replace(whole, data=self._secrets.mask_json(stored))


def rebuilt_error(call: RaisedCall, function: Callable[..., Any]) -> Exception | None:
    """None if it has no data, or its class is not loaded. Nothing is imported on an export's word."""
    kind = _error_class(call, function)
    if kind is None or call.data is None:
        return None
    # Its own `__init__` may take other arguments than it passes on.
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: Exception = builtin.__new__(kind, *call.data["args"])
    builtin.__init__(error, *call.data["args"])
    vars(error).update(call.data["attributes"])
    return error


def _error_class(call: RaisedCall, function: Callable[..., Any]) -> type[Exception] | None:
    outermost, *inner = call.error.split(".")
    if call.module:
        found = getattr(sys.modules.get(call.module), outermost, None)
    else:
        found = function.__globals__.get(outermost)
    for name in inner:
        found = getattr(found, name, None)
    if isinstance(found, type) and issubclass(found, Exception):
        return found
    return None
