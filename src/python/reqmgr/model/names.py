"""These are the forms that CMS's names take."""

import re
from functools import cached_property


class Form:
    """This says what one kind of name looks like."""

    def __init__(self, pattern: str, expected: str) -> None:
        self.pattern = pattern
        self.expected = expected  # The same in words, for a refusal.

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def matches(self, text: str) -> bool:
        """Return whether the whole text has this form."""
        return self._compiled.fullmatch(text) is not None


_WORD = "[a-zA-Z0-9_-]"
_DATASET = rf"/{_WORD}{{1,99}}/[a-zA-Z0-9._-]{{1,199}}/[A-Z0-9-]{{1,99}}"
_URL_PATH = r"(/[a-zA-Z0-9._~%/-]{0,300})?"
_URL_HOST = r"https?://([a-zA-Z0-9.-]{1,200}|\[[0-9a-fA-F:]{2,45}\])"

DATASET = Form(_DATASET, "a dataset name such as /Primary/Era-Processing-v1/TIER")
BLOCK = Form(rf"{_DATASET}#[a-zA-Z0-9._-]{{1,99}}", "a block name: a dataset, # and an id")
PRIMARY_DATASET = Form(rf"[a-zA-Z]{_WORD}{{0,98}}", "a letter, then up to 98 letters, digits, _ or -")
# These two become attributes of the objects that WMCore's agents load, so they must not hide that code's own.
TASK = Form(rf"(?!tasklist$)[a-zA-Z]{_WORD}{{0,49}}", "a letter, then up to 49 letters, digits, _ or - (not tasklist)")
SETTING = Form(rf"[a-zA-Z]({_WORD}{{0,98}}[a-zA-Z0-9])?", "keys of letters and digits, with _ or - only inside")
MODULE = Form(r"[a-zA-Z][a-zA-Z0-9_]{0,99}", "an output module's name: a letter, then letters, digits or _")
ERA = Form(r"[a-zA-Z][a-zA-Z0-9_]{0,194}", "a letter, then letters, digits or _")
PROCESSING_STRING = Form(r"[a-zA-Z0-9_]{1,100}", "up to 100 letters, digits or _")
FILTER_NAME = Form(r"[a-zA-Z0-9_]{0,100}", "up to 100 letters, digits or _")
TIER = Form(r"[A-Z0-9-]{1,99}", "a data tier: capitals, digits or -")
CAMPAIGN = Form(rf"{_WORD}{{1,80}}", "up to 80 letters, digits, _ or -")
PHYSICS_GROUP = Form(rf"{_WORD}{{1,30}}", "up to 30 letters, digits, _ or -")
SITE = Form(r"T[0-3]_[A-Z]{2}(_[A-Za-z0-9]{1,60}){1,9}", "a site name such as T2_CH_CERN")
REQUEST_STRING = Form(r"[a-zA-Z0-9._-]{1,100}", "up to 100 letters, digits, ., _ or -, with no spaces")
REQUEST = Form(r"[a-zA-Z0-9][a-zA-Z0-9._-]{0,199}", "a request name: letters, digits, ., _ or -")
IDENTIFIER = Form(r"[a-zA-Z0-9][a-zA-Z0-9._-]{0,249}", "letters, digits, ., _ or -, with no spaces")
TASK_PATH = Form(r"(/[a-zA-Z0-9._-]{1,400}){0,200}/?[a-zA-Z0-9._-]{1,400}/?", "/REQUEST/Task/..., or a task's name")
RELEASE = Form(r"CMSSW(_[0-9]{1,3}){3}(_[a-zA-Z0-9_.-]{1,80})?", "a release such as CMSSW_13_2_6")
ARCHITECTURE = Form(r"[a-z]{1,20}[0-9]{1,4}_[a-z0-9]{1,20}_[a-z]{1,20}[0-9]{1,5}", "a name such as el9_amd64_gcc12")
LFN_BASE = Form(r"/[a-z]{1,40}/[a-z0-9]{1,40}(/[a-z0-9_-]{1,40})?", "a path such as /store/data or /store/backfill/1")
URL = Form(rf"{_URL_HOST}(:[0-9]{{1,5}})?{_URL_PATH}", "an http or https address")
COUCH_URL = Form(rf"{_URL_HOST}(:[0-9]{{1,5}}|/couchdb){_URL_PATH}", "an http or https address with a port or /couchdb")
CUDA_VERSION = Form(r"[0-9]{1,5}\.[0-9]{1,5}(\.[0-9]{1,5})?", 'a version as text, such as "12.0"')
LINE = Form(r"[^\x00-\x1f\x7f]{1,1000}", "one line of up to 1000 characters")
LONG_LINE = Form(r"[^\x00-\x1f\x7f]{1,9999}", "one line of under 10000 characters")

# The forms above are those in which a value can be read. These are narrower, and are what WMCore and DBS go on to take.
GLOBAL_TAG = Form(r"[a-zA-Z0-9 ._:-]{1,100}", "up to 100 letters, digits, spaces, ., _, : or -")
PLAIN_RELEASE = Form(r"CMSSW[a-zA-Z0-9_]+", "only letters, digits and _")
STAGE_OUT_BASE = Form(
    r"(/[a-z0-9]+){2,3}|/store/(results|user|group)/[a-z0-9_-]+",
    "no _ or - in its last folder, except below /store/results, /store/user and /store/group",
)

LONGEST_PROCESSED_NAME = 199
LONGEST_MODULE_NAME = 45  # This is what DBS holds.

_STORAGE_SUFFIX = re.compile(r"_(Disk|Tape|MSS|Buffer|Export)$")


def dataset_of(block: str) -> str:
    """Return the dataset that a block belongs to."""
    return block.partition("#")[0]


def site_beside(storage: str) -> str:
    """Return the site that a storage name belongs to, such as T1_US_FNAL for T1_US_FNAL_Disk or T1_US_FNAL_Tape."""
    return _STORAGE_SUFFIX.sub("", storage)


def site_of(storage: str) -> str | None:
    """Return the site at which jobs can read files from this storage. Tape is of no use to a job, and gives None."""
    site = site_beside(storage)
    if SITE.matches(site) and storage in (site, f"{site}_Disk"):
        return site
    return None
