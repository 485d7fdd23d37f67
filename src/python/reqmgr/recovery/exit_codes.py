"""This table says what the exit codes of CMS's jobs mean. It covers every code in WMCore's WMExceptions.py."""

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    """A cause says why an attempt did not succeed."""

    MEMORY = "memory"
    TIME = "time"
    SITE = "site"
    INPUT = "input"
    STAGE_OUT = "stage-out"
    PAYLOAD = "payload"
    UNKNOWN = "unknown"
    STOPPED = "stopped"  # An operator stopped the job. That is no failure of the job or of the site.


class Meaning(NamedTuple):
    """A meaning gives the cause that an exit code points to, and describes the code."""

    cause: Cause
    description: str


# These codes mean memory if the attempt's resident peak reached its limit. Otherwise the table's cause stands.
PERHAPS_MEMORY = frozenset({9, 11, 137, 139, 8030, 50115, 50661, 50666, 99400, 99401})
# No retry helps with these until a person has seen to the storage.
NEEDS_A_PERSON = frozenset({60322, 60323})
OUT_OF_DISK = 50662
LUMI_TOO_LONG = 99305

_TABLE: dict[Cause, dict[tuple[int, ...], str]] = {
    Cause.MEMORY: {
        (50660,): "the watchdog killed it for memory",
        (8031,): "resident size was past the limit",
        (8004,): "an allocation failed",
    },
    Cause.TIME: {
        (8032, 50664, 71304): "it ran out of wall time",
        (24, 152): "it ran out of CPU time",
        (LUMI_TOO_LONG,): "one lumi was estimated to take longer than JobTimeLimit, so the job never ran",
    },
    # These are faults of the grid, which say nothing about the job.
    Cause.SITE: {
        (71305,): "it was pending for too long, and never ran",
        (50665,): "it was idle for too long",
        (71306, 71307): "the batch system showed it in an error or an unknown state for too long",
        (8033,): "the node's disk could not be written",
        (30,): "the node lost power",
        (71101, 71102, 71103): "no site could run it",
        (71301, 71302, 71303): "the site was taken out of use",
        (50, 81, 10034): "the release is missing or broken at the site",
        (71, 72, 74, 10031, 10032, 10042, 10043, 11003, 11004, 11005): "the node's environment is broken",
        (11001, 11002): "the job's wrapper was started without its arguments",
        (71104, 71105, 99304): "the agent lost its own files for the job",
        (99303, 99996, 99997, 99998, 99999): "the job's report was lost or damaged",
    },
    Cause.INPUT: {
        (64, 8020): "an input file could not be opened",
        (8021,): "an input file could not be read",
        (8028,): "an input file could not be opened, even remotely",
        (8034,): "an input file's name does not match its content",
    },
    Cause.STAGE_OUT: {
        (60307, 60311, 60315, 60318, 60319, 60320, 60321, 60324, 90000, 99109): "the output could not be staged out",
        (60317, 60403): "staging out took too long",
        (60322,): "no permission to write the output",
        (60323,): "the output's quota is used up",
        (60401, 60451): "an output file lacked its name or its checksum",
        (60312, 60404, 60405, 60407, 60408, 60409): "logs could not be transferred",
        (60313,): "files could not be deleted",
        (70318,): "the upload to the DQM server failed",
    },
    # WMAgent does not retry most of these either.
    Cause.PAYLOAD: {
        (8001, 8006, 8023, 8026, 8501): "an error in the payload",
        (70, 7000): "cmsRun was given bad arguments",
        (7001, 7002, 8009): "the configuration is missing or wrong",
        (73,): "the release's environment could not be set up",
        (50661,): "the wrapper killed it for its virtual size",
    },
    Cause.STOPPED: {
        (71300,): "the agent killed it, as it does when a request is aborted",
    },
    Cause.UNKNOWN: {
        (-1, 1): "an error that was not specified",
        (9, 137): "killed by signal 9",
        (11, 139): "a segmentation fault",
        (2, 15, 129, 143, 155, 9000): "it was interrupted by a signal",
        (4, 5, 6, 7, 8, 132, 133, 134, 135): "it crashed",
        (25, 153): "a file grew past the size limit",
        (126, 127, 50110, 50111, 50113): "the command could not be run",
        (65, 66, 90, 8002, 8003, 8005, 8007, 8008, *range(8010, 8020), 8022, 8024, 8025, 8027, 8029): (
            "cmsRun ended with an exception"
        ),
        (8030,): "virtual size was past a limit",
        (10040, 80453): "the job's configuration could not be prepared or identified",
        (50115,): "no valid job report",
        (50116, 80001): "the exit code could not be found",
        (50513,): "a set-up script failed, either the site's or the job's own",
        (OUT_OF_DISK,): "too much disk was used",
        (50666, 99400, 99401): "removed by the batch system",
        (50669, 80000): "the job's wrapper ended it, and gave no reason",
        (60302, 60450): "the job wrote no output file",
        (70452,): "an output file holds no lumis",
        (99108,): "a step was skipped because an earlier one failed",
    },
}
_UNFAMILIAR = Meaning(Cause.UNKNOWN, "an unfamiliar code")
# A shell keeps only the low 8 bits. Most codes cannot be told from those, but these are seen so every day.
_BY_LOW_BITS = {code % 256: code for code in (8020, 8021, 8028, 50115, 50660, 60307, 60311, 60403)}


def _index_by_code() -> dict[int, Meaning]:
    meanings: dict[int, Meaning] = {}
    for cause, descriptions in _TABLE.items():
        for codes, description in descriptions.items():
            meanings |= dict.fromkeys(codes, Meaning(cause, description))
    for low_bits, code in _BY_LOW_BITS.items():
        cause, description = meanings[code]
        meanings[low_bits] = Meaning(cause, f"{description} ({code} as a shell reports it)")
    return meanings


_MEANINGS = _index_by_code()


def full_code(code: int) -> int:
    """Return the code that a shell's exit status stands for, or the code itself."""
    return _BY_LOW_BITS.get(code, code)


def meaning_of_code(code: int) -> Meaning:
    """Return what an exit code means. A code that is not in the table has the cause unknown."""
    return _MEANINGS.get(code, _UNFAMILIAR)
