"""The example in etc/deploy, in a real nginx, with stand-ins for WMCore's two servers."""

import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import requests
import trustme

from support.couch import eventually, free_port
from support.server import missing

EXAMPLE = Path(__file__).parents[2] / "etc/deploy/nginx.conf"
PORTS = {"reqmgr": 8246, "couchdb": 5984, "wmstatsserver": 8249}


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(f"{self.server.title} {self.path}".encode())


@contextmanager
def echo_server(title):
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.title = title
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_wmcores_paths_go_to_their_own_servers_and_all_others_to_reqmgr(tmp_path):
    nginx = shutil.which("nginx") or missing("nginx")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    host = authority.issue_cert("127.0.0.1")
    host.cert_chain_pems[0].write_to_path(tmp_path / "host.pem")
    host.private_key_pem.write_to_path(tmp_path / "host.key")
    port = free_port()
    site = EXAMPLE.read_text().replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("/etc/reqmgr", str(tmp_path)).replace("/var/log/nginx", str(tmp_path))

    with ExitStack() as stack:
        for title, usual in PORTS.items():
            site = site.replace(f"127.0.0.1:{usual};", f"127.0.0.1:{stack.enter_context(echo_server(title))};")
        folders = "".join(
            f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        settings = f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ {folders}\n{site} }}"
        (tmp_path / "nginx.conf").write_text(settings)
        process = stack.enter_context(subprocess.Popen([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"]))
        stack.callback(process.kill)
        eventually(lambda: process.poll() is not None or listens(port), 30)

        def served(path):
            return requests.get(f"https://127.0.0.1:{port}{path}", verify=tmp_path / "ca.pem", timeout=60).text

        for database in ("workqueue", "workqueue_inbox", "wmstats", "wmstats_logdb", "workloadsummary"):
            for rest in ("", "?q=1", "/a%2Fb?rev=1"):
                assert served(f"/couchdb/{database}{rest}") == f"couchdb /{database}{rest}"
        assert served("/wmstatsserver/data/info") == "wmstatsserver /wmstatsserver/data/info"
        for path in ("/reqmgr2/data/info", "/couchdb/acdcserver", "/couchdb/workqueues", "/couchdb/_all_dbs"):
            assert served(path) == f"reqmgr {path}"
