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

    def require(self, role: Role, action: str) -> None:
        """Refuse the action unless the caller has at least this role."""
        if self.role < role:
            message = f"{action} needs the role {role.name.lower()}; {self.login} has {self.role.name.lower()}"
            raise Forbidden(Problem("", "forbidden", message))


CONTROLLER = Caller("controller", "/CN=controller", Role.ADMIN)
