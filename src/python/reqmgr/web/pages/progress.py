"""This module puts a family's progress into one plain sentence."""

from dataclasses import dataclass

from reqmgr.model.status import CANCELLED
from reqmgr.recovery.ledger.progress import DatasetProgress, Progress, State
from reqmgr.service.core.digests import Digest
from reqmgr.web.pages.charts import Segment, segments
from reqmgr.web.pages.words import counted


@dataclass(frozen=True, slots=True)
class FamilyProgress:
    """This is what the top of a request's page says of its family."""

    progress: Progress
    sentence: str
    tone: str
    is_abandoned: bool = False  # It was cancelled before it had delivered anything.

    @property
    def is_waiting(self) -> bool:
        """Return whether nothing has started yet."""
        return self.progress.state is State.WAITING

    @property
    def is_complete(self) -> bool:
        """Return whether everything is known to be done."""
        return self.progress.state is State.COMPLETE

    @property
    def lacks_work(self) -> bool:
        """Return whether some work is neither known to be done nor still on its way."""
        if self.is_abandoned:
            return False
        if self.progress.state is State.RUNNING:
            return any(dataset.missing for dataset in self.progress.datasets)
        return self.progress.state in (State.INCOMPLETE, State.UNKNOWN)

    def bar(self, dataset: DatasetProgress) -> list[Segment]:
        """Return the segments of a dataset's bar. Without a total, the bar would suggest a share that nobody knows."""
        if self.is_waiting or self.is_abandoned or dataset.expected is None:
            return []
        return segments({"done": dataset.done, "running": dataset.running, "missing": dataset.missing})


def family_progress(digest: Digest, original_status: str) -> FamilyProgress:
    """Describe a family by its least complete dataset."""
    progress = digest.progress
    worst = max(progress.datasets, key=lambda dataset: (dataset.missing, dataset.running), default=None)
    if progress.too_large:
        return FamilyProgress(progress, f"Not known: {progress.too_large}", "warning")
    if progress.state is State.WAITING:
        return FamilyProgress(progress, "Not started yet", "ended")
    if progress.state is State.COMPLETE:
        has_duplicates = any(dataset.duplicated for dataset in progress.datasets)
        tone = "warning" if has_duplicates else "good"
        return FamilyProgress(progress, _describe_complete(progress), tone)

    if progress.state is State.UNKNOWN:
        sentence = "Not known: the records do not show what became of all the work"
        tone = "warning"
    elif progress.state is State.RUNNING:
        is_recovering = bool(digest.active) and progress.request not in digest.active
        sentence = _describe_recovery(worst) if is_recovering else _describe_running(worst)
        tone = "warning" if worst and worst.missing else "live"
    elif original_status in CANCELLED and not any(dataset.done for dataset in progress.datasets):
        return FamilyProgress(progress, "Cancelled, with nothing delivered", "ended", is_abandoned=True)
    else:
        sentence = _describe_incomplete(worst)
        tone = "bad"
    if duplicates := _describe_duplicates(progress):
        sentence += f"; {duplicates}"
    return FamilyProgress(progress, sentence, tone)


def _describe_complete(progress: Progress) -> str:
    if duplicates := _describe_duplicates(progress):
        return f"Complete, but {duplicates}"
    verdict = "Complete" if progress.measured else "Complete, as far as can be inferred"
    fullest = max(progress.datasets, key=lambda dataset: dataset.done, default=None)
    if fullest is None or not fullest.done:
        return f"{verdict}: nothing is missing"
    everything = f"all {_amount(fullest.done, fullest)}"
    return f"{verdict}: {everything}, once each" if progress.measured else f"{verdict}: {everything}"


def _describe_duplicates(progress: Progress) -> str | None:
    worst = max(progress.datasets, key=lambda dataset: dataset.duplicated, default=None)
    if worst is None or not worst.duplicated:
        return None
    return f"{_amount(worst.duplicated, worst)} {_is_or_are(worst.duplicated)} in a dataset twice"


def _describe_running(worst: DatasetProgress | None) -> str:
    if worst is None:
        return "Running"
    if worst.expected is not None:
        sentence = f"Running: {worst.done:,} of {_amount(worst.expected, worst)} {_is_or_are(worst.done)} done"
    elif worst.done:
        sentence = f"Running: {_amount(worst.done, worst)} {_is_or_are(worst.done)} done"
    else:
        sentence = "Running: nothing is done yet"
    if worst.missing:
        sentence += f"; {_amount(worst.missing, worst)} {_is_or_are(worst.missing)} missing"
    return sentence


def _describe_recovery(worst: DatasetProgress | None) -> str:
    if worst is None or not (worst.missing or worst.running):
        return "A resubmission is running"
    if not worst.missing:
        return f"{_amount(worst.running, worst)} {_is_or_are(worst.running)} being recovered"
    if not worst.running:
        return f"{_describe_incomplete(worst)}; other work is being recovered"
    return f"{_describe_incomplete(worst)}; {worst.running:,} {_is_or_are(worst.running)} being recovered"


def _describe_incomplete(worst: DatasetProgress | None) -> str:
    if worst and worst.missing:
        sentence = f"{_amount(worst.missing, worst)} {_is_or_are(worst.missing)} missing"
        return f"At least {sentence}" if worst.expected is None else sentence
    if worst and worst.expected:
        return "The datasets are whole, but other work is missing"
    return "Some work is missing"


def _amount(count: int, dataset: DatasetProgress) -> str:
    return counted(count, dataset.unit.removesuffix("s"))


def _is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"
