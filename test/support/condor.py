"""A real one-machine HTCondor pool on loopback, run from a Debian chroot.

As root, `python test/support/condor.py` builds the chroot under .tools/. CONDOR_CHROOT names one that is elsewhere.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

CHROOT = Path(os.environ.get("CONDOR_CHROOT") or Path(__file__).parents[2] / ".tools" / "condor")
NEEDS = "an HTCondor pool: as root, run `python test/support/condor.py` once, and install reqmgr[htcondor]"
JOB_PYTHON = "/usr/bin/python3"  # Jobs see only the chroot's programs, and /tmp.
SITE = "T2_XX_Alpha"

# HTCondor takes no jobs from root. The capability lets nobody read this checkout and its Python, wherever they are.
AS_SUBMITTER = [
    *("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
]
_SETTINGS = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = {folder}
LOCK = {folder}/log
RUN = {folder}/log
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
COLLECTOR_HOST = 127.0.0.1:{port}
SHARED_PORT_PORT = {port}
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
BASE_CGROUP =
RUNBENCHMARKS = false
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
NUM_CPUS = 4
MEMORY = 4000
GLIDEIN_CMSSite = "{site}"
STARTD_ATTRS = GLIDEIN_CMSSite
START = TARGET.DESIRED_Sites =?= undefined || stringListMember(GLIDEIN_CMSSite, TARGET.DESIRED_Sites)
use POLICY : Hold_If_Memory_Exceeded
# This is Hold_If_Disk_Exceeded with a limit of 20 MB, since no job asks for less than 1 GB.
DISK_EXCEEDED = (DiskUsage =!= UNDEFINED && DiskUsage > 20000)
use POLICY : WANT_HOLD_IF(DISK_EXCEEDED, 104, disk usage exceeded allocated disk)
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {folder}/gpus
SUBMIT_REQUIREMENT_NAMES = Size
SUBMIT_REQUIREMENT_Size = RequestMemory < 70000
SUBMIT_REQUIREMENT_Size_REASON = "no job may ask for 70 GB"
"""
_GPUS = """DetectedGPUs = "GPU-1"
GPU_1 = [id = "GPU-1"; Capability = 7.5; GlobalMemoryMb = 8000; MaxSupportedVersion = 12000]
"""
_ALLOWED = ("READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")
_EVERY_SECOND = (
    *("NEGOTIATOR_INTERVAL", "NEGOTIATOR_MIN_INTERVAL", "NEGOTIATOR_CYCLE_DELAY", "SCHEDD_MIN_INTERVAL"),
    *("UPDATE_INTERVAL", "POLLING_INTERVAL", "PID_SNAPSHOT_INTERVAL", "PERIODIC_EXPR_INTERVAL"),
    *("STARTER_INITIAL_UPDATE_INTERVAL", "STARTER_UPDATE_INTERVAL"),
)
_START = """
mount --bind /proc "$0/proc" && mount --bind /tmp "$0/tmp" && mount --bind /etc/hosts "$0/etc/hosts" &&
exec chroot --userspec=nobody:nogroup "$0" /usr/sbin/condor_master -f
"""


def is_available():
    return os.geteuid() == 0 and (CHROOT / "usr/sbin/condor_master").exists()


class Pool:
    """It has 4000 MB and one make-believe GPU, so a job that asks for more stays in the queue."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pool-", dir="/tmp"))
        self.environment = {"CONDOR_CONFIG": str(self.folder / "condor_config")}
        self._configure()
        command = ["unshare", "-m", "sh", "-c", _START, CHROOT]
        self._master = subprocess.Popen(command, env=os.environ | self.environment)
        deadline = time.monotonic() + 120
        while not self._run("condor_status", "-schedd", "-af", "Name").stdout.strip():
            if self._master.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError("the HTCondor pool did not start")
            time.sleep(0.3)
        return self

    def __exit__(self, *_):
        self._master.send_signal(signal.SIGQUIT)
        self._master.wait(120)
        shutil.rmtree(self.folder)

    def new_folder(self):
        """One that the submitter can write and the daemons can see."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.chown(folder, "nobody")
        return folder

    def queue(self, request):
        """The ads of a request's jobs, as HTCondor's own tool gives them."""
        listed = self._run("condor_q", "-allusers", "-json", "-constraint", f'ReqmgrRequest == "{request}"')
        listed.check_returncode()
        return json.loads(listed.stdout or "[]")

    def evict_all(self):
        self._run("condor_vacate_job", "-fast", "-all").check_returncode()

    def _run(self, *command):
        inside = ["chroot", "--userspec=nobody:nogroup", CHROOT, *command]
        return subprocess.run(
            ["unshare", "-m", "sh", "-c", 'mount --bind /tmp "$0/tmp" && exec "$@"', CHROOT, *inside],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
        )

    def _configure(self):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        lines = [_SETTINGS.format(folder=self.folder, port=port, site=SITE)]
        lines += [f"ALLOW_{level} = */127.0.0.1" for level in _ALLOWED]
        lines += [f"{name} = 1" for name in _EVERY_SECOND]
        (self.folder / "condor_config").write_text("\n".join(lines) + "\n")
        (self.folder / "gpus").write_text(_GPUS)
        for folder in (self.folder, *(self.folder / name for name in ("log", "spool", "execute"))):
            folder.mkdir(exist_ok=True)
            shutil.chown(folder, "nobody")


def build_chroot():
    """Debian 13 is the first release with HTCondor's daemons. It is built aside, so that half of one never counts."""
    partial = CHROOT.with_name(f"{CHROOT.name}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(partial, ignore_errors=True)
    subprocess.run(["mmdebstrap", "--variant=essential", "--include=condor,python3", "trixie", partial], check=True)
    (partial / "etc/hosts").touch()
    partial.rename(CHROOT)


if __name__ == "__main__" and not CHROOT.exists():
    build_chroot()
