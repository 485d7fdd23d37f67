"""Whatever happens to a family, its progress agrees with the truth, and recovering it gives every event once.

Run more lives with `--lives 2000`. A failure prints its life's story and the options that repeat it.
"""

from collections import Counter

import pytest

from reqmgr.service.core import timers
from support.in_process import running_service
from support.make_believe.calls import Calls
from support.make_believe.life import Life


@pytest.fixture
def expire_leases(monkeypatch):
    skipped_s = 0
    steady_time = timers.steady_time
    monkeypatch.setattr(timers, "steady_time", lambda: steady_time() + skipped_s)

    def skip_an_hour():
        nonlocal skipped_s
        skipped_s += 3600

    return skip_an_hour


def test_every_event_ends_up_in_its_dataset_once(tmp_path, pytestconfig, expire_leases):
    first = pytestconfig.getoption("first_life")
    seeds = range(first, first + pytestconfig.getoption("lives"))
    states = Counter()
    filled = 0
    with running_service(tmp_path) as service:
        for seed in seeds:
            life = Life(Calls(service), seed, expire_leases)
            try:
                filled += life.live()
            except Exception:
                print(*life.story, f"Repeat it with --first-life {seed} --lives 1", sep="\n")
                raise
            states += life.judge.states

    print(f"Recovery filled the datasets in {filled} of {len(seeds)} lives. The answers were {dict(states)}.")
    # A ledger that always said unknown, or never recovered anything, would pass the checks of each life.
    if len(seeds) >= 30:
        assert states["unknown"] < 0.1 * states.total()
        assert filled > 0.8 * len(seeds)
