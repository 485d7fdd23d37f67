"""The controller's loop, and the duties that need no work queue."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from reqmgr.service.controller.duty import Duty
from reqmgr.service.controller.loop import DutyLoop
from reqmgr.service.requests.use_cases import create, update
from support.couch import eventually
from support.examples import rereco
from support.in_process import WRITE, running_service
from support.server import Server
from support.steps import advance, assigned
from support.work_queue import STATISTICS


class Watch(Duty):
    name = "watch"
    statuses = ("new",)

    def __init__(self, service, broken=None):
        super().__init__(service)
        self.broken, self.seen = broken, []

    def attend(self, name):
        self.seen.append(name)
        if name == self.broken:
            raise ValueError("a fault in one request")


@contextmanager
def running(duty):
    loop = DutyLoop(duty)
    loop.start()
    yield duty
    duty.service.stopping.set()
    with duty.service.written:
        duty.service.written.notify_all()
    loop.join()


def new_request(service):
    return create(service, WRITE, rereco())["result"][0]["request"]


def test_a_duty_sees_its_requests_at_the_start_and_then_only_those_that_change(tmp_path):
    with running_service(tmp_path, controller_s=0.01) as service:
        first, second, approved = (new_request(service) for _ in range(3))
        update(service, WRITE, approved, {"RequestStatus": "assignment-approved"})
        with running(Watch(service)) as duty:
            eventually(lambda: duty.seen == [second, first], 30)
            update(service, WRITE, first, {"Comments": "changed"})
            eventually(lambda: len(duty.seen) > 2, 30)
            time.sleep(0.1)
        assert duty.seen == [second, first, first]


def test_a_write_brings_the_next_pass_forward(tmp_path):
    with running_service(tmp_path, controller_s=1000) as service, running(Watch(service)) as duty:
        for _ in range(2):
            name = new_request(service)
            eventually(lambda name=name: name in duty.seen, 30)
            time.sleep(0.3)


def test_one_request_that_fails_stops_no_other(tmp_path, caplog):
    with running_service(tmp_path, controller_s=0.01) as service:
        names = [new_request(service) for _ in range(3)]
        with running(Watch(service, broken=names[1])) as duty:
            eventually(lambda: sorted(duty.seen) == sorted(names), 30)
    assert f"failed on {names[1]}" in caplog.text


def test_only_an_abort_that_nobody_would_report_on_is_finished(client):
    leased, queued, by_hand, waiting = (assigned(client, rereco(), Team=f"abort{number}") for number in range(4))
    client.claim("abort0", "a1")
    advance(client, queued, "staged")
    client.update(queued, STATISTICS)
    advance(client, by_hand, "acquired")
    for name in (leased, queued, by_hand, waiting):
        client.set_status(name, "aborted")

    def statuses():
        return [client.document(name)["RequestStatus"] for name in (leased, queued, by_hand, waiting)]

    eventually(lambda: statuses()[2:] == ["aborted-completed"] * 2, 30)
    assert statuses()[:2] == ["aborted"] * 2
    assert client.history(waiting)[-1]["reason"] == "no agent or work queue holds it"


class Transferor(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_failing = self.server.is_failing
        (self.server.refused if is_failing else self.server.heard).append((self.path, body))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"result": [{"error": "disk full"}] if is_failing else []}).encode())


def test_mstransferor_hears_once_of_each_change_of_sites_even_across_a_kill(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Transferor) as transferor:
        transferor.heard, transferor.refused, transferor.is_failing = [], [], False
        threading.Thread(target=transferor.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{transferor.server_port}/data/transferor"
        settings = {"REQMGR_MS_TRANSFEROR_URL": address, "REQMGR_CONTROLLER_S": "0.1"}
        with Server(tmp_path, "--dev-user", "ops", env=settings) as server:
            early, late, unmoved = (assigned(server.client, rereco()) for _ in range(3))
            server.client.update(unmoved, {"RequestPriority": 9})
            server.client.update(early, {"SiteWhitelist": ["T2_XX_Gamma"]})
            eventually(lambda: transferor.heard, 30)
            transferor.is_failing = True
            server.client.update(late, {"SiteBlacklist": ["T2_XX_Gamma"]})
            eventually(lambda: transferor.refused, 30)
            server.kill()
            transferor.is_failing = False
            server.start()
            eventually(lambda: len(transferor.heard) > 1, 30)
            time.sleep(0.3)
        transferor.shutdown()
    assert transferor.heard == [("/data/transferor", {"workflow": name}) for name in (early, late)]
