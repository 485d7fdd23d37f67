"""What the exit codes of CMS's jobs say. A code that is not listed here says nothing."""

from enum import StrEnum


class Cause(StrEnum):
    MEMORY = "memory"
    TIME = "time"
    SITE = "site"
    INPUT = "input"
    STAGE_OUT = "stage-out"
    PAYLOAD = "payload"
    UNKNOWN = "unknown"


# These mean memory only where the attempt's resident peak reached its limit.
PERHAPS_MEMORY = {
    137: "killed by signal 9",
    139: "a segmentation fault",
    8030: "virtual size was past a limit",
    50115: "no valid job report",
    99400: "removed by the batch system",
}
OUT_OF_DISK = {50662: "too much disk was used", 99305: "the input was too large"}
NEEDS_A_PERSON = {60322: "no permission to write the output", 60323: "the output's quota is used up"}

_MEANINGS: dict[Cause, dict[int, str]] = {
    Cause.MEMORY: {
        50660: "the watchdog killed it for memory",
        8031: "resident size was past the limit",
        8004: "an allocation failed",
    },
    Cause.TIME: dict.fromkeys((50664, 8032, 71304), "it ran out of wall time"),
    Cause.SITE: {
        71305: "it was pending for too long, and never ran",
        50665: "it was idle for too long, and never ran",
        8033: "the node's disk could not be written",
        **dict.fromkeys((71101, 71102, 71103), "no site could run it"),
        **dict.fromkeys((10031, 10032, 10034, 11003, 11004, 11005, 50513), "the node's environment is broken"),
        **dict.fromkeys((71301, 71302, 71303), "the site was taken out of use"),
    },
    Cause.INPUT: {
        8020: "an input file could not be opened",
        8021: "an input file could not be read",
        8028: "an input file could not be opened, even remotely",
    },
    Cause.STAGE_OUT: {
        **dict.fromkeys((60307, 60311, 60315, 60317, 60321, 60403, 99109), "the output could not be staged out"),
        **NEEDS_A_PERSON,
    },
    Cause.PAYLOAD: dict.fromkeys((8001, 8006, 8009, 8023, 8026, 8501, 7000, 7001, 7002), "an error in the payload"),
    Cause.UNKNOWN: PERHAPS_MEMORY | OUT_OF_DISK,
}
_CODES = {code: (cause, meaning) for cause, codes in _MEANINGS.items() for code, meaning in codes.items()}
_UNFAMILIAR = (Cause.UNKNOWN, "an unfamiliar code")
# A shell keeps only the low 8 bits. Most codes cannot be told from them, but these are seen so every day.
_BY_LOW_BITS = {code % 256: code for code in (8020, 8021, 8028, 50115, 50660, 60307, 60403)}


def full_code(code: int) -> int:
    return _BY_LOW_BITS.get(code, code)


def cause_of_code(code: int) -> Cause:
    return _CODES.get(full_code(code), _UNFAMILIAR)[0]


def meaning_of_code(code: int) -> str:
    full = full_code(code)
    meaning = _CODES.get(full, _UNFAMILIAR)[1]
    return meaning if full == code else f"{meaning} ({full} as a shell reports it)"
