"""Runs one cycle of one of ReqMgr2's periodic tasks against a reqmgr server. Call it from cron or a systemd timer.

It needs an environment of its own with WMCore's code (`pip install reqmgr2`), and a certificate in X509_USER_PROXY that
has the role admin on the server. docs/moving-from-reqmgr2.md says which tasks you need.
"""

import argparse
import importlib

from WMCore.Configuration import ConfigSection

# Each task, and the option for the outside service that it reads.
TASKS = {
    "AuxCacheUpdateTasks": "tagcollect_url",
    "BuildParentLock": "dbs_url",
    "CouchDBCleanup": None,
    "StatusChangeTasks": "workqueue_url",
    "StepChainParentageFixTask": "dbs_url",
}
# The tasks read these, though one cycle has no use for them.
INTERVALS = (
    "acdcCleanDuration",
    "auxCleanDuration",
    "checkStatusDuration",
    "parentageFixDuration",
    "tagCollectDuration",
    "updateParentsInterval",
)


def main(arguments=None):
    """Run the task that the arguments name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("server", help="such as https://reqmgr.example.org")
    parser.add_argument("--log-file", required=True)
    parser.add_argument("--dbs-url", help="a DBS reader, or for StepChainParentageFixTask a writer")
    parser.add_argument("--tagcollect-url", help="the tag collector's list of releases")
    parser.add_argument("--workqueue-url", help="the global queue's CouchDB database")
    options = parser.parse_args(arguments)
    needed = TASKS[options.task]
    if needed and not getattr(options, needed):
        parser.error(f"{options.task} needs --{needed.replace('_', '-')}")

    server = options.server.rstrip("/")
    config = ConfigSection(options.task)
    config.log_file = options.log_file
    config.reqmgr2_url = f"{server}/reqmgr2"
    config.reqmgrdb_url = f"{server}/couchdb/reqmgr_workload_cache"
    config.acdc_url = f"{server}/couchdb/acdcserver"
    config.tagcollect_args = {"anytype": 1, "anyarch": 1}
    if needed:
        setattr(config, needed, getattr(options, needed))
    for interval in INTERVALS:
        setattr(config, interval, 0)

    module = importlib.import_module(f"WMCore.ReqMgr.CherryPyThreads.{options.task}")
    task = getattr(module, options.task)(None, config)
    for step in task.concurrentTasks:
        step["func"](config)


if __name__ == "__main__":
    main()
