"""These are the errors and warnings that callers get, and the exceptions that carry them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches


@dataclass(frozen=True, slots=True)
class Problem:
    """A problem is one error or warning. `field` is a path such as `Task2.Memory`, or empty for the call as a whole."""

    field: str
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message

    def within(self, section: str) -> "Problem":
        """Return the problem with its path put inside a section of a larger body."""
        return replace(self, field=f"{section}.{self.field}" if self.field else section)


class MinorWarning(Problem):
    """This warning is about something that tools routinely send, and that needs nobody's attention."""

    __slots__ = ()


class Refusal(Exception):
    """A refusal ends a call that changed nothing, and gives every reason why."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


class Invalid(Refusal):
    """The input is bad, or the status cannot make this move."""


class Unauthenticated(Refusal):
    """The call has no credentials, or ones that are not known."""


class Forbidden(Refusal):
    """The caller may not do this."""


class NotFound(Refusal):
    """The thing addressed does not exist."""


class Clash(Refusal):
    """Something else already holds what this call needs."""


class Stale(Refusal):
    """The caller's revision is no longer the current one."""


class TooLarge(Refusal):
    """The input is past a stated limit."""


class Unavailable(Refusal):
    """The store or a catalogue cannot be reached."""


def refuse(problems: Iterable[Problem]) -> None:
    """Raise `Invalid` if there are any problems, and list each only once."""
    if found := tuple(dict.fromkeys(problems)):
        raise Invalid(*found)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a clause to append to a message about an unknown name, or nothing if no known one is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name[:200].strip().casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""


def quoted(value: object) -> str:
    """Return a caller's value as text that is short enough for a message."""
    text = repr(value)
    if isinstance(value, bool):
        text = text.lower()
    return text if len(text) <= 80 else text[:77] + "..."
