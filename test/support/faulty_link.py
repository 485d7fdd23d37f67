"""A relay in front of a real CouchDB that loses the writes that a test picks, or loses or spoils their answers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import requests

PASS, LOSE_REQUEST, LOSE_ANSWER, GO_DOWN = "pass", "lose the request", "lose the answer", "lose this and all after it"
ERRORS = {
    "a list": ("application/json", b'[{"error": "enospc"}]'),
    "a long body": ("application/json", b'{"error": "%s"}' % (b"x" * 20_000)),
    "no type": (None, b"bad gateway"),
}


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        link = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_write = self.command == "PUT" or self.path.endswith("_bulk_docs")
        fate = link.fates.pop(0) if is_write and link.fates else PASS
        link.is_down |= fate == GO_DOWN
        link.calls.append(self.path.partition("?")[0].rpartition("/")[2])

        def send():
            headers = {name: self.headers[name] for name in ("Authorization", "Content-Type", "Accept")}
            return requests.request(self.command, link.target + self.path, data=body, headers=headers, timeout=60)

        if fate == LOSE_REQUEST or link.is_down:
            link.lost += [send] * is_write
            return
        answer = send()
        if fate in ERRORS:
            self.answer(500, *ERRORS[fate])
        elif fate != LOSE_ANSWER:
            self.answer(answer.status_code, answer.headers["Content-Type"], answer.content)

    def answer(self, status, content_type, body):
        self.send_response_only(status)
        if content_type:
            self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = relay


class FaultyLink(ThreadingHTTPServer):
    """`fates` are those of the next writes, in order. Calling one of `lost` delivers it after all."""

    def __init__(self, couch_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        address = urlsplit(couch_url).netloc.rpartition("@")[2]
        self.target, self.url = f"http://{address}", couch_url.replace(address, f"127.0.0.1:{self.server_port}")
        self.fates, self.calls, self.lost, self.is_down = [], [], [], False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
