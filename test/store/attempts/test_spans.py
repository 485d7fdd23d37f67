"""Finding the successful jobs that hold certain lumis, without reading the others."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from reqmgr.store.attempts.sqlite import SqliteAttempts
from support.attempts import entry, failed, succeeded

lumis = st.integers(1, 40) | st.integers(1, 5000) | st.integers(1, 2**53)
spans = st.tuples(st.sampled_from("12"), st.lists(lumis, min_size=2, max_size=2).map(sorted))


@given(st.lists(spans, max_size=12), spans)
def test_exactly_the_successes_whose_lumis_overlap_are_read(held, wanted):
    run, (low, high) = wanted
    records = [succeeded(job, work={"lumis": {run: [span]}}) for job, (run, span) in enumerate(held)]
    records.append(failed(99, 8001, work={"lumis": {run: [[low, high]]}}))
    with closing(SqliteAttempts(None)) as attempts:
        attempts.add("r", [entry(record) for record in records])
        found = {
            int(job.last.record.job) for job in attempts.successes_near("r", "DataProcessing", {run: [[low, high]]})
        }
    assert found == {
        job for job, (its, (first, last)) in enumerate(held) if its == run and first <= high and low <= last
    }
