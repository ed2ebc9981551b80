"""An Ollama whose vectors mean nothing and take no time, for archives that a real model would take hours to embed.

A search compares every stored vector, so its time depends on how many there are and hardly on what they hold.
"""

import contextlib
import hashlib
import json
import random
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# As wide as the built-in model's, in eight stretches that a text's hash picks.
WIDTH, STRETCHES = 384, 8
_random = random.Random(1)
_STRETCH = [",".join(str(_random.randint(-127, 127)) for _ in range(WIDTH // STRETCHES)) for _ in range(256)]


def vector(text: str) -> str:
    return f"[{','.join(_STRETCH[byte] for byte in hashlib.blake2b(text.encode(), digest_size=STRETCHES).digest())}]"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer('{"version": "0.0.0"}')

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("input", [])
        self.answer(f'{{"embeddings": [{",".join(map(vector, texts))}]}}')

    def answer(self, body: str) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(body.encode())


@contextlib.contextmanager
def ollama() -> Iterator[str]:
    """Yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
