"""A sample of the one request that Queen's engine makes of its broker, on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class SampleBroker(ThreadingHTTPServer):
    """`depths` maps a queue to its jobs. With a `token`, it answers no other."""

    def __init__(self, stack, token=None, **depths):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token, self.depths, self.requests = token, depths, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(self.server_close)
        stack.callback(self.shutdown)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        broker, given = self.server, self.headers["Authorization"]
        broker.requests.append((self.path, given))
        asked = re.fullmatch(r"/api/v1/resources/queues/([^/]+)/depth\?group=.+", self.path)
        depth = broker.depths.get(asked[1]) if asked else None
        is_allowed = broker.token is None or given == f"Bearer {broker.token}"
        self.send_response(401 if not is_allowed else 404 if depth is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"pending": depth if is_allowed else None}).encode())

    def log_message(self, *_):
        """Keep the tests' output clean."""
