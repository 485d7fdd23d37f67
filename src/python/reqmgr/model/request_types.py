"""This module says what each type of request is like.

Code asks these objects, and never compares the name of a type.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reqmgr.model.links import SKIM_LINK, STEP_LINK, TASK_LINK, LinkKind


@dataclass(frozen=True, slots=True, eq=False)
class RequestType:
    """This is one type of original request. A resubmission has the type of its first ancestor."""

    name: str
    link_kind: LinkKind | None = None  # What its links are, if it can have any.
    first_task: str | None = None  # The name of its first task, unless a link names that.
    task_per_link: bool = False  # Every worker is a link with values of its own, so the top level describes none.
    steps_in_one_job: bool = False  # Its links are steps that one job runs in turn.
    only_harvests: bool = False  # Its first task is a harvest, and it has no workers.
    only_merges: bool = False  # Its first task is a merge, and it has no workers.
    defaults: Mapping[str, str] = field(default_factory=dict)  # Those that differ from the declared ones.
    start_policy: str | None = None  # How WMCore's work queue cuts its input, unless the input decides that.
    dashboard_activity: str | None = None  # What WMCore monitors it as until it is assigned, unless the input decides.

    @property
    def is_chain(self) -> bool:
        """Return whether links describe all of its work. A field that is named after the type counts them."""
        return self.first_task is None

    @property
    def has_workers(self) -> bool:
        """Return whether it has Production, Processing or Skim tasks."""
        return not (self.only_harvests or self.only_merges)


RERECO = RequestType(
    "ReReco",
    link_kind=SKIM_LINK,
    first_task="DataProcessing",
    start_policy="Block",
    dashboard_activity="reprocessing",
)
TASK_CHAIN = RequestType("TaskChain", link_kind=TASK_LINK, task_per_link=True)
STEP_CHAIN = RequestType("StepChain", link_kind=STEP_LINK, steps_in_one_job=True)
DQM_HARVEST = RequestType(
    "DQMHarvest",
    first_task="EndOfRunDQMHarvest",
    only_harvests=True,
    start_policy="Dataset",
    dashboard_activity="harvesting",
)
STORE_RESULTS = RequestType(
    "StoreResults",
    first_task="StoreResults",
    only_merges=True,
    defaults={"MergedLFNBase": "/store/results"},
    start_policy="DatasetBlock",
    dashboard_activity="StoreResults",
)

TYPES = {each.name: each for each in (RERECO, TASK_CHAIN, STEP_CHAIN, DQM_HARVEST, STORE_RESULTS)}

# These are the names that the field RequestType takes.
RESUBMISSION = "Resubmission"
ORIGINAL_TYPES = tuple(TYPES)
REQUEST_TYPES = (*ORIGINAL_TYPES, RESUBMISSION)
