"""This module says what the declaration of a parameter says. The declarations themselves are in `parameters`."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from reqmgr.model.names import SITE, Form
from reqmgr.model.request_types import ORIGINAL_TYPES

LARGEST_WHOLE = 2**53  # Past this, JavaScript and CouchDB's views round.
NO_DEFAULT: Any = object()


class Kind(StrEnum):
    """A kind is the type of a parameter's value."""

    TEXT = auto()
    LABEL = auto()  # Text, or a number that is taken as text.
    WHOLE = auto()
    NUMBER = auto()
    MEMORY = auto()  # A number, or "+N" on top of the value in force.
    SIZES = auto()  # A list of whole numbers, each larger than the one before.
    FLAG = auto()
    NAMES = auto()
    RUNS = auto()
    LUMI_MASK = auto()
    GPU = auto()
    OBJECT = auto()
    NOTE = auto()  # Text or an object.


class Stage(StrEnum):
    """These are the times in a request's life at which a parameter may be set."""

    CREATION = auto()  # This includes cloning.
    RESUBMISSION = auto()
    ASSIGNMENT = auto()  # This includes any edit before the assignment.
    WAITING = auto()  # It is assigned, and its work has not been cut yet, so the assignment can still be corrected.
    LIVE = auto()  # Its work has been cut, and it has not completed.
    FINISHED = auto()


class Reach(StrEnum):
    """This says which tasks a single top-level value goes to. `compiler.reach` finds them in a request."""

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
    """A parameter is one field that a caller can set."""

    name: str
    kind: Kind
    help: str
    stages: frozenset[Stage]
    group: str  # The heading under which forms and the reference show it. No logic looks at this.
    default: Any = NO_DEFAULT
    unit: str = ""
    minimum: float = 1
    maximum: float = LARGEST_WHOLE
    rounds_down: bool = False  # Real tools send it as a quotient, so a fraction is rounded down rather than refused.
    form: Form | None = None
    choices: tuple[str, ...] = ()
    reach: Reach = Reach.REQUEST
    by_task: bool = False  # It may be a map from task name to value.
    types: tuple[str, ...] = ORIGINAL_TYPES  # The request types that take it at the top level.
    required_in: tuple[str, ...] = ()
    in_links: tuple[str, ...] = ()  # The kinds of link that take it: Task, Step or Skim.
    required_in_links: tuple[str, ...] = ()
    instruction: bool = False  # It acts on other values, and is not one of the document's.
    is_resource: bool = False  # It decides what a job asks the batch system for.
    is_splitting: bool = False  # It decides how a task's input is cut into jobs.

    @property
    def for_assignment(self) -> bool:
        """Return whether it belongs to the assignment, and so is not taken at creation."""
        return Stage.ASSIGNMENT in self.stages and Stage.CREATION not in self.stages

    @property
    def goes_to_tasks(self) -> bool:
        """Return whether each task or link holds a value of its own for it."""
        return self.reach not in (Reach.REQUEST, Reach.RECORD, Reach.NOTHING)

    @property
    def is_site_list(self) -> bool:
        """Return whether it is a list of sites, which can also be given as sites to add and to remove."""
        return self.kind is Kind.NAMES and self.form is SITE
