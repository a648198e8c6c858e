"""An HTTP proxy on loopback that records requests, and answers some of them badly."""

import contextlib
import http.client
import socket
import struct
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FAULTS = [401, 403, 429, 500, "reset", "silence", "short body"]


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: http.client.HTTPMessage
    body: bytes = b""


@dataclass
class Reply:
    status: int = 200
    headers: dict | None = None
    body: bytes = b""


@contextlib.contextmanager
def faulty_proxy(upstream):
    """Gives a server with a `url` and the `requests` that it has seen.

    Set its `answer` to a function from a request to one of `FAULTS`, "lost reply", a `Reply`,
    or None to pass the request on to `upstream`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.upstream = urlsplit(upstream).netloc
        server.requests = []
        server.answer = lambda request: None
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.close_connection = True
        target = urlsplit(self.path)
        request = Request(self.command, target.path, dict(parse_qsl(target.query, True)), self.headers)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer == "silence":  # Not even the body is read.
            self.server.closing.wait()
            return
        request.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if isinstance(answer, int):
            answer = Reply(answer, body=self.echoing_error())
        reply = answer if isinstance(answer, Reply) or answer == "reset" else self.forward(request)
        if answer in ("reset", "lost reply"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        headers = {"Content-Length": len(reply.body), **(reply.headers or {}), "Connection": "close"}
        lines = [f"HTTP/1.1 {reply.status} Reply", *(f"{name}: {value}" for name, value in headers.items())]
        body = b"" if self.command == "HEAD" else reply.body
        raw = "\r\n".join([*lines, "", ""]).encode() + body
        if answer == "short body":
            raw = raw[: -(len(body) // 3 + 1)] if body else raw[:7]
        with contextlib.suppress(ConnectionError):
            self.wfile.write(raw)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = serve

    def echoing_error(self):
        """As real services do, it repeats the key."""
        echo = self.path.replace("&", "&amp;")
        if "/storage/v1/" in self.path:
            return f'{{"error": {{"message": "Refused {echo}"}}}}'.encode()
        return f"<Error><Code>Refused{echo}</Code><Message>Refused {echo}</Message></Error>".encode()

    def forward(self, request):
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(request.method, self.path, request.body or None, dict(self.headers))
            reply = upstream.getresponse()
            headers = {name.title(): value for name, value in reply.getheaders()}
            headers.pop("Transfer-Encoding", None)
            return Reply(reply.status, headers, reply.read())

    def log_message(self, *arguments):
        pass
