"""A loopback proxy that passes requests on to a test's own server, and spoils the replies that it is told to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


class Proxy(ThreadingHTTPServer):
    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_port}"
        self.calls = []  # The params of each tools/call.
        self.spoil = lambda params: None  # "drop", "cut", an HTTP status, or None to pass the reply on.
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        pass  # Clients hang up on waits that they no longer need.


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        message, fate = json.loads(content or "{}"), None
        if message.get("method") == "tools/call":
            self.server.calls.append(message["params"])
            fate = self.server.spoil(message["params"])
        if isinstance(fate, int):
            return self.send_error(fate)
        url = self.server.target + self.path
        reply = httpx2.request(self.command, url, content=content, headers=dict(self.headers), timeout=120)
        if fate != "drop":
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("content-type", ""))
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content[:20] if fate == "cut" else reply.content)
        return None

    do_GET = do_POST = relay

    def log_message(self, *_):
        pass
