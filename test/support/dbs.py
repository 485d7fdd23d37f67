"""A DBS reader on loopback that answers the agent's calls by the rules of dbs2go."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class DbsReader:
    """`blocks` maps a block's name to its files, and each file's LFN to its lumis by run. A lumi has ten events."""

    def __init__(self, blocks, access_type="VALID"):
        self.blocks, self.access_type = blocks, access_type
        self.calls = []
        self.status = 200
        self.has_a_row_for_each_lumi = True
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __enter__(self):
        reader = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                call, query = address.path.rpartition("/")[2], dict(parse_qsl(address.query))
                reader.calls.append((call, query.get("block_name")))
                reader.may_answer.wait(200)
                self.send_response(reader.status)
                self.end_headers()
                self.wfile.write(json.dumps(list(getattr(reader, f"_{call}")(query))).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/DBSReader"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def _datasets(self, query):
        is_listed = self.access_type == "VALID" or query.get("dataset_access_type") == "*"
        if is_listed and self._blocks(query):
            yield {"dataset": query["dataset"], "dataset_access_type": self.access_type}

    def _blocks(self, query):
        names = [name for name in self.blocks if name.startswith(f"{query['dataset']}#")]
        if run := query.get("run_num"):
            names = [name for name in names if any(int(run) in runs for runs in self.blocks[name].values())]
        return [{"block_name": name} for name in names]

    def _files_of_block(self, query):
        files = self.blocks[query["block_name"]]
        if query.get("validFileOnly") != "1":
            return files
        if self.access_type not in ("VALID", "PRODUCTION"):
            return {}
        return {lfn: runs for lfn, runs in files.items() if "invalid" not in lfn}

    def _files(self, query):
        for lfn, runs in self._files_of_block(query).items():
            yield {"logical_file_name": lfn, "event_count": 10 * max(sum(map(len, runs.values())), 1), "file_size": 9}

    def _filelumis(self, query):
        for lfn, runs in self._files_of_block(query).items():
            for run, lumis in runs.items():
                for lumi in lumis if self.has_a_row_for_each_lumi else [lumis]:
                    yield {"logical_file_name": lfn, "run_num": run, "lumi_section_num": lumi}
