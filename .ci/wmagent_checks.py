"""Runs the checks of a rig that puts WMCore's work queue and agent behind the server, and adds our own groups to them.

The first argument is the rig's folder, and the others go to its check.py. With --alone among them, ReqMgr2's
StatusChangeTasks never runs beside the server, in any group. The interpreter must have WMCore.
"""

import runpy
import sys
import time
from pathlib import Path

rig, *arguments = sys.argv[1:]
is_alone = "--alone" in arguments
sys.path.insert(0, rig)

import standins  # noqa: E402

install_stand_ins = standins.install


def install_and_add_groups(*settings):
    """No other part of WMCore can be imported before the stand-ins are in place."""
    install_stand_ins(*settings)
    import wmagent_groups  # noqa: F401

    if is_alone:
        from WMCore.ReqMgr.CherryPyThreads.StatusChangeTasks import StatusChangeTasks

        StatusChangeTasks.advanceStatus = lambda *_: time.sleep(2)  # The controller takes its turn instead.


standins.install = install_and_add_groups
sys.argv = [str(Path(rig, "check.py")), *(each for each in arguments if each != "--alone")]
runpy.run_path(sys.argv[0], run_name="__main__")
