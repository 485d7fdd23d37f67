"""This module asks the DBS reader that the settings name whether datasets exist, and whether they have parents."""

import logging
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

import orjson
import requests
from cachetools import TTLCache
from urllib3.exceptions import HTTPError

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.settings import Settings

_log = logging.getLogger("reqmgr")
_AT_ONCE = 8
_LONGEST_REPLY = 4 * 2**20


class Question(NamedTuple):
    """A question is one call to DBS about one dataset. `api` is DBS's name for the call."""

    api: Literal["datasets", "datasetparents"]
    dataset: str


class Dbs:
    """This client asks one DBS reader several questions at once, and remembers each yes for ten minutes."""

    def __init__(self, settings: Settings) -> None:
        self._url = (settings.dbs_url or "").rstrip("/")
        self._timeout_s = settings.dbs_timeout_s
        self._tls: dict[str, Any] = {"verify": str(settings.dbs_ca) if settings.dbs_ca else True}
        if certificate := settings.dbs_certificate:
            self._tls["cert"] = str(certificate), str(settings.dbs_key or certificate)
        # Only a yes is kept, so a dataset counts from the moment that it is registered.
        self._confirmed: TTLCache[Question, list[str]] = TTLCache(maxsize=10_000, ttl=600)
        self._lock = threading.Lock()
        self._rest_until = 0.0
        self._pool = ThreadPoolExecutor(_AT_ONCE, "dbs")

    def denied(self, questions: Collection[Question]) -> set[Question]:
        """Return the questions to which DBS says no. Anything short of a clear answer to all is `Unavailable`."""
        return {question for question, datasets in self._answers(questions).items() if not datasets}

    def parents(self, datasets: Collection[str]) -> set[str]:
        """Return the parents of all these datasets. Anything short of a clear answer for each is `Unavailable`."""
        answers = self._answers([Question("datasetparents", dataset) for dataset in datasets])
        return set().union(*answers.values())

    def _answers(self, questions: Collection[Question]) -> dict[Question, list[str]]:
        with self._lock:
            answers = {question: self._confirmed.get(question, []) for question in questions}
        open_questions = [question for question, datasets in answers.items() if not datasets]
        if open_questions and time.monotonic() < self._rest_until:
            raise _outage("timed out a moment ago")
        try:
            fresh = list(self._pool.map(self._ask, open_questions, timeout=self._timeout_s))
        except (TimeoutError, requests.Timeout):
            # Otherwise every write would hold a thread for the whole time-out, for as long as DBS hangs.
            self._rest_until = time.monotonic() + self._timeout_s
            raise _outage(f"did not answer within {self._timeout_s:g} s") from None
        except (OSError, HTTPError) as error:
            _log.warning("DBS cannot be reached: %s", error)
            raise _outage("cannot be reached") from None
        return answers | dict(zip(open_questions, fresh, strict=True))

    def close(self) -> None:
        """Stop the client's threads, and drop the questions that have not been sent."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _ask(self, question: Question) -> list[str]:
        """Return the dataset itself if it exists, or its parents."""
        if question.api == "datasets":
            # Without the access type, DBS leaves out datasets that are still being produced.
            found = self._column("datasets", "dataset", dataset=question.dataset, dataset_access_type="*")
            datasets = [name for name in found if name == question.dataset]
        else:
            found = self._column("datasetparents", "parent_dataset", dataset=question.dataset)
            datasets = [name for name in found if name]
        if datasets:
            with self._lock:
                self._confirmed[question] = datasets
        return datasets

    def _column(self, api: str, column: str, **query: str) -> list[Any]:
        options = {"timeout": self._timeout_s, "allow_redirects": False, "stream": True, **self._tls}
        with requests.get(f"{self._url}/{api}", query, headers={"Accept": "application/json"}, **options) as response:
            if response.status_code == 400:
                return []  # DBS's lexicon refuses the name, so DBS can have no such dataset.
            if response.status_code != 200:
                raise _outage(f"answered HTTP {response.status_code}")
            body = response.raw.read(_LONGEST_REPLY, decode_content=True)
        try:
            rows = orjson.loads(body)
        except ValueError:
            raise _outage("did not answer with JSON") from None
        if not isinstance(rows, list) or not all(isinstance(row, dict) and column in row for row in rows):
            raise _outage("did not answer with a list of datasets")
        return [row[column] for row in rows]


def _outage(what: str) -> Unavailable:
    message = f"the dataset catalogue (DBS) {what}, so the datasets could not be checked; try again later"
    return Unavailable(Problem("", "catalogue-unavailable", message))
