"""This module says who is calling, and what they may do."""

from dataclasses import dataclass
from enum import IntEnum

from reqmgr.model.problems import Forbidden, Problem


class Role(IntEnum):
    """From reader up, each role includes those below it.

    An agent has none of their rights, not even a reader's. It may use only the routes that are declared for agents.
    """

    AGENT = -1
    READER = 0
    PPD = 1
    OPS = 2
    ADMIN = 3


@dataclass(frozen=True, slots=True)
class Caller:
    """This is a person or a program whose credentials have been checked."""

    login: str
    dn: str
    role: Role
    teams: tuple[str, ...] = ()  # An agent's token names the teams whose work it may take. With none, any will do.

    def require(self, role: Role, action: str) -> None:
        """Refuse the action unless the caller has at least this role."""
        if self.role < role:
            message = f"{action} needs the role {role.name.lower()}; {self.login} has {self.role.name.lower()}"
            raise Forbidden(Problem("", "forbidden", message))

    def require_team(self, team: str) -> None:
        """Refuse a caller that is limited to other teams."""
        if self.teams and team not in self.teams:
            message = f"the token of {self.login} claims only for {', '.join(self.teams)}"
            raise Forbidden(Problem("team", "forbidden", message))


CONTROLLER = Caller("controller", "/CN=controller", Role.ADMIN)
