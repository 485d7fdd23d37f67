"""Real `reqmgr agent` processes, with jobs that a test can hold, count and break."""

import json
import shlex
import subprocess
import sys
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from reqmgr.agent import payload
from reqmgr.formats.spec_json import publish
from support.couch import eventually
from support.examples import PLACEMENT, rereco, task_chain
from support.in_process import advanced, created, updated
from support.server import REQMGR, clean_environment
from support.steps import assigned

DATASET = "/Muons/Run2030A-v1/RAW"
RUN = 7
EVENTS_PER_LUMI = 10
_JOB_NAME = r's|.*"task": "([^"]*)", "type": "[^"]*", "job": "([^"]*)", "attempt": ([0-9]+).*|\1/\2.\3|'


def spec_of(service, body, **assignment):
    """The spec of an assigned request, made in process."""
    plan = advanced(service, created(service, body), "assignment-approved")
    return publish(updated(service, plan, {"RequestStatus": "assigned", **PLACEMENT, **assignment}).after.spec)


def lone_task(events=1):
    """It reads nothing and writes nothing."""
    body = task_chain(TaskChain=1, Task1={"ConfigCacheID": "harvest", "RequestNumEvents": events, "EventsPerJob": 1})
    return {key: value for key, value in body.items() if key not in ("Task2", "Task3")}


def status(client, name):
    return client.document(name)["RequestStatus"]


def verdicts(client, name, task="DataProcessing"):
    return Counter(job["verdict"] for job in client.jobs(name, task))


def why_released(client, name):
    """The reason, once an agent has released the request as unrunnable."""
    return eventually(lambda: (client.lease(name) or {}).get("unrunnable"))[-1]["reason"]


def events_of(lumis):
    return Counter((RUN, lumi, event) for lumi in lumis for event in range(1, EVENTS_PER_LUMI + 1))


class Site:
    """A team with its folders, and one dataset with two lumis in each file.

    Every job first runs `script` in a shell, where $JOB is such as `DataProcessing/3.1`, and then the example payload.
    `hold` in a script waits until the test calls `let_go`.
    """

    def __init__(self, server, folder, script="", lumis=4, python=sys.executable, prefix=(), env=None, **settings):
        self.server, self.client, self.folder = server, server.client, Path(folder)
        self.team, self.storage = f"team{uuid.uuid4().hex[:8]}", self.folder / "storage"
        self._prefix, self.env, self._agents = prefix, env or {}, []
        files = [
            {"lfn": f"/store/in/{first}.root", "events": 2 * EVENTS_PER_LUMI, "lumis": {RUN: [[first, first + 1]]}}
            for first in range(1, lumis, 2)
        ]
        (self.folder / "files.json").write_text(json.dumps({DATASET: files}))
        (self.folder / "payload.py").write_text(Path(payload.__file__).read_text())
        here = shlex.quote(str(self.folder))
        (self.folder / "job.sh").write_text(f"""
            JOB=$(sed -E '{_JOB_NAME}' $1)
            echo $JOB $$ >> {here}/starts
            hold() {{ until [ -e {here}/go ]; do sleep 0.05; done; }}
            {script}
            exec {python} -IS {here}/payload.py --seconds 0 --memory-mb 1 --crowded-mb 1 $1
        """)
        (self.folder / "starts").touch()
        (self.folder / "starts").chmod(0o666)
        defaults = {"command": ["/bin/sh", str(self.folder / "job.sh")], "slots": 2}
        if settings.get("backend") != "htcondor":
            defaults |= {"cores": 64, "memory_mb": 10**6, "processors": ["amd64"]}  # Whatever runs the tests.
        self.settings = {"team": self.team, "files": "files.json", "storage": "storage", **defaults, **settings}

    def request(self, body=None, **assignment):
        """By default a job for each lumi."""
        return assigned(self.client, body or rereco(EventsPerJob=EVENTS_PER_LUMI), Team=self.team, **assignment)

    def start(self, name="one", *options, **own_settings):
        settings = self.settings | {"name": name, "work_dir": name} | own_settings
        settings = {key: value for key, value in settings.items() if value is not None}
        config = self.folder / f"{name}.toml"
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        command = [*self._prefix, REQMGR, "agent", "--config", config, "--url", self.server.url, *options]
        with (self.folder / f"{name}.log").open("ab") as log:
            self._agents.append(subprocess.Popen(command, stdout=log, stderr=log, env=clean_environment(**self.env)))
        return self._agents[-1]

    def run(self, name="one", *options, exit_code=0, **own_settings):
        """Until nothing is left."""
        assert self.start(name, "--until-idle", *options, **own_settings).wait(240) == exit_code, self.log(name)
        return self.log(name)

    def log(self, name="one"):
        return (self.folder / f"{name}.log").read_text()

    def starts(self, task="DataProcessing"):
        """Each start's process id, as (`3.1`, pid)."""
        lines = (line.split() for line in (self.folder / "starts").read_text().splitlines())
        return [(job.partition("/")[2], int(pid)) for job, pid in lines if job.startswith(f"{task}/")]

    def wait_for_starts(self, count):
        eventually(lambda: len(self.starts()) >= count)

    def wait_for(self, name, wanted):
        eventually(lambda: status(self.client, name) == wanted)

    def let_go(self):
        (self.folder / "go").touch()

    def stored_events(self, tier="AOD"):
        """How often each event is in storage, merged or not."""
        lines = (line for path in self.storage.glob(f"**/{tier}/**/*.root") for line in path.read_text().splitlines())
        stretches = (map(int, line.split()) for line in lines)
        return Counter((run, lumi, n) for run, lumi, first, last in stretches for n in range(first, last + 1))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for agent in self._agents:
            agent.kill()
            agent.wait()
        self.let_go()


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
