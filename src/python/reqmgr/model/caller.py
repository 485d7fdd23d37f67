"""Who is calling, and what they may do."""

from dataclasses import dataclass
from enum import IntEnum

from reqmgr.model.problems import Forbidden, Problem


class Role(IntEnum):
    """Each role includes those below it."""

    READER = 0
    PPD = 1
    OPS = 2
    ADMIN = 3


@dataclass(frozen=True, slots=True)
class Caller:
    login: str
    dn: str
    role: Role

    def require(self, role: Role, action: str) -> None:
        if self.role < role:
            message = f"{action} needs the role {role.name.lower()}; {self.login} has {self.role.name.lower()}"
            raise Forbidden(Problem("", "forbidden", message))
