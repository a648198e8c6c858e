"""A scripted server on loopback that speaks OpenAI's chat completions, also streamed, and keeps requests.

with OpenAIStub(tool_calls(("read_file", {"path": "a.py"})), "Done.") as stub:
    stub.use(monkeypatch)
    Agent(stub.model).run_sync("Read it.")
    assert len(stub.requests) == 2

It keeps connections alive, as every provider does. A server that closes them hides a client's ties to
its event loop.
"""

import contextlib
import json
import re
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Reply:
    """One answer. `body` replaces the whole completion, and `silent` keeps the client waiting.

    A streamed answer stops after its first event until `held_until` is set. One that is `cut_short`
    lacks its last three events. `cached_tokens` are part of `input_tokens`.
    """

    text: str | None = None
    calls: tuple = ()
    finish_reason: str | None = None
    status: int = 200
    body: bytes | None = None
    silent: bool = False
    input_tokens: int = 100
    output_tokens: int = 10
    cached_tokens: int = 0
    held_until: threading.Event | None = None
    cut_short: bool = False


def tool_calls(*calls):
    """A reply that makes each `(name, arguments)` call."""
    return Reply(calls=calls)


def conversation(*turns):
    """A script item that gives turn N to a request with N earlier answers, whatever came in between."""

    def reply(request):
        answers = sum(message["role"] == "assistant" for message in request["messages"])
        turn = turns[min(answers, len(turns) - 1)]
        return turn(request) if callable(turn) else turn

    return reply


def tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


class OpenAIStub:
    """Answers with each item of the script in turn, and then with the last for ever.

    An item is a `Reply`, a text, or a function from the request's JSON to one of those.
    """

    model = "openai-chat:stub"

    def __init__(self, *script, port=0):
        self.script = list(script)
        self.requests = []
        self.input_tokens = self.output_tokens = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(self, port)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "not-a-key"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def connections(self):
        """How many connections it has accepted."""
        return self._server.accepted

    @property
    def open_connections(self):
        return len(self._server.sockets)

    def use(self, monkeypatch):
        """Point OpenAI's client here, in this process and its children."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def answer(self, request, path):
        """The status and the body's pieces, or None to hang up."""
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            reply = self.script[min(number, len(self.script)) - 1]
        reply = reply(request) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.silent:
            self._closing.wait()
            return None
        if reply.body is not None:
            return reply.status, [reply.body]
        if reply.status != 200:
            return reply.status, [b'{"error": {"message": "A scripted failure."}}']
        with self._lock:
            self.input_tokens += reply.input_tokens
            self.output_tokens += reply.output_tokens
        body, events = self.render(reply, request, path, number)
        if not _asks_for_a_stream(request, path):
            return 200, [json.dumps(body).encode()]
        return 200, self._stream(events[:-3] if reply.cut_short else events, reply.held_until)

    def render(self, reply, request, path, number):
        """The reply as one body, and as server-sent events."""
        completion = chat_completion(reply, request["model"], number)
        return completion, chat_events(completion)

    def _stream(self, events, held_until):
        if held_until:
            yield events.pop(0).encode()
            while not (held_until.wait(0.05) or self._closing.is_set()):
                pass
        yield "".join(events).encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, stub, port):
        self.stub = stub
        self.accepted = 0
        self.sockets = set()
        super().__init__(("127.0.0.1", port), _Handler)

    def process_request(self, request, client_address):
        self.accepted += 1
        self.sockets.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.sockets.discard(request)
        super().close_request(request)

    def server_close(self):
        super().server_close()
        # Each open connection has a thread that waits for its next request.
        for connection in self.sockets.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Some tests end the client on purpose.
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        request = json.loads(sent)
        if (answer := self.server.stub.answer(request, self.path)) is None:
            self.close_connection = True
            return
        status, pieces = answer
        self.send_response(status)
        if status == 200 and _asks_for_a_stream(request, self.path):
            self._send_stream(pieces)
        else:
            self._send_whole(b"".join(pieces))

    def _send_whole(self, body):
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _send_stream(self, pieces):
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in filter(None, pieces):  # An empty chunk ends the body.
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


def _asks_for_a_stream(request, path):
    return request.get("stream") or "alt=sse" in path


def chat_events(completion):
    """The completion as server-sent events: a word or a tool call at a time, and the usage last."""
    [choice] = completion["choices"]
    deltas = [{"content": word} for word in re.findall(r"\s*\S+", choice["message"]["content"] or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [{"index": index, **call}]})
    deltas[:1] = [{"role": "assistant", **first} for first in deltas[:1]]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    blank = {**completion, "object": "chat.completion.chunk", "choices": []}
    chunks = [*({**blank, "choices": [choice], "usage": None} for choice in choices), blank]
    return [f"data: {line}\n\n" for line in [*map(json.dumps, chunks), "[DONE]"]]


def chat_completion(reply, model, number):
    message = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": f"call-{number}-{position}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for position, (name, arguments) in enumerate(reply.calls)
        ]
    finish_reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    return {
        "id": f"completion-{number}",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }
