"""What the declaration of a parameter says. The declarations themselves are in `parameters`."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

from reqmgr.model.names import Form
from reqmgr.model.request_types import ORIGINAL_TYPES

RERECO, TASK_CHAIN, STEP_CHAIN = "ReReco", "TaskChain", "StepChain"
DQM_HARVEST, STORE_RESULTS = "DQMHarvest", "StoreResults"

LARGEST_WHOLE = 2**53  # Past this, JavaScript and CouchDB's views round.
NO_DEFAULT: Any = object()


class Kind(StrEnum):
    TEXT = auto()
    LABEL = auto()  # Text, or a number taken as text.
    WHOLE = auto()
    PRIORITY = auto()  # Whole, but a fraction is rounded down.
    NUMBER = auto()
    MEMORY = auto()  # A number, or "+N" on top of the value in force.
    FLAG = auto()
    NAMES = auto()
    RUNS = auto()
    LUMI_MASK = auto()
    GPU = auto()
    OBJECT = auto()
    NOTE = auto()  # Text or an object.


class Stage(StrEnum):
    CREATION = auto()  # Cloning too.
    RESUBMISSION = auto()
    ASSIGNMENT = auto()  # And any edit before it.
    LIVE = auto()  # From assignment until the request completes.
    FINISHED = auto()


class Reach(Enum):
    """Which tasks a single top-level value goes to."""

    REQUEST = "the request as a whole"
    LINKS = "every task or step that you defined"
    FIRST = "the first task"
    WORKERS = "every worker"
    MERGES = "every merge task"
    HARVESTS = "every harvest task"
    RECORD = "no task; it is kept in the document"
    NOTHING = "no task"


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    kind: Kind
    help: str
    stages: frozenset[Stage]
    group: str  # Its section in forms and in the reference.
    default: Any = NO_DEFAULT
    unit: str = ""
    minimum: float = 1
    maximum: float = LARGEST_WHOLE
    form: Form | None = None
    choices: tuple[str, ...] = ()
    reach: Reach = Reach.REQUEST
    by_task: bool = False  # It may be a map from task name to value.
    types: tuple[str, ...] = ORIGINAL_TYPES  # Where it may stand at the top level.
    required_in: tuple[str, ...] = ()
    in_links: tuple[str, ...] = ()  # Where it may stand inside a link: Task, Step or Skim.
    required_in_links: tuple[str, ...] = ()
    instruction: bool = False  # It acts on other values, and is not one of the document's.

    @property
    def for_assignment(self) -> bool:
        return Stage.ASSIGNMENT in self.stages and Stage.CREATION not in self.stages
