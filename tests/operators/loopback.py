"""An HTTP server on this machine that plays a script of replies and records the requests."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def completion(content, finish_reason="stop", **message):
    message = {"role": "assistant", "content": content, **message}
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


@contextmanager
def serving(*script):
    """A reply is a body, (status, body, headers), or a function of the handler. The last one repeats."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=self.body))
            reply = script[min(len(requests), len(script)) - 1]
            with suppress(ConnectionError):
                if callable(reply) and (reply := reply(self)) is None:
                    return
                status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
                data = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        finally:
            server.shutdown()
