"""Over any generations of failure and recovery, the work recovered is exactly the work missing.

A simulated agent runs what the service says is left, in jobs of any size, and each job succeeds or fails at random.
An atom is a (file, number): a lumi, or an event where the task splits files by events.
"""

from itertools import groupby

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reqmgr.model.status import route
from reqmgr.service.agents import attempts
from reqmgr.service.recovery import acdc, failures, recovering
from reqmgr.service.requests import use_cases
from reqmgr.service.wmcore import acdc_views
from support import examples
from support.attempts import acdc_document, failed, succeeded
from support.in_process import WRITE

PER_LUMI = 100
FILE_ATOMS = [(f"/store/data/{number // 8}.root", number + 1) for number in range(24)]


def spans(numbers):
    runs = ([n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return [[run[0], run[-1]] for run in runs]


def numbers_in(lumis):
    return [number for first, last in lumis.get("1", ()) for number in range(first, last + 1)]


class Lumis:
    """Jobs may cross files."""

    task, atoms, in_one_run = "DataProcessing", FILE_ATOMS, False

    def body(self):
        return examples.rereco()

    def work(self, atoms):
        lumis = spans(number for _, number in atoms)
        return {"files": sorted({file for file, _ in atoms}), "lumis": {"1": lumis}, "events": PER_LUMI * len(atoms)}

    def atoms_of(self, piece):
        return [atom for atom in self.atoms if atom[0] in piece["files"] and atom[1] in numbers_in(piece["lumis"])]

    def documents(self, name, atoms):
        by_file = [acdc_document(name, [n for _, n in own], lfn=file) for file, own in groupby(atoms, lambda a: a[0])]
        return by_file[0] | {"files": {lfn: file for each in by_file for lfn, file in each["files"].items()}}

    def check_totals(self, missing, atoms):
        assert numbers_in(missing["lumis"]) == [number for _, number in atoms]
        assert set(missing["files"]) >= {file for file, _ in atoms} - {None}
        assert not missing["events_exact"] or missing["events"] == PER_LUMI * len(atoms)


class Generated(Lumis):
    task, atoms, in_one_run = "Gen", tuple((None, number) for number in range(1, 25)), True

    def body(self):
        return examples.task_chain(Task1={"RequestNumEvents": PER_LUMI * len(self.atoms)})

    def work(self, atoms):
        first, last = atoms[0][1], atoms[-1][1]
        return {
            "lumis": {"1": [[first, last]]},
            "first_event": (first - 1) * PER_LUMI + 1,
            "events": len(atoms) * PER_LUMI,
        }

    def atoms_of(self, piece):
        atoms = [(None, number) for number in numbers_in(piece["lumis"])]
        assert all(piece[key] == self.work(atoms)[key] for key in ("first_event", "events"))
        return atoms

    def documents(self, name, atoms):
        events = {key: self.work(atoms)[key] for key in ("first_event", "events")}
        return acdc_document(name, [number for _, number in atoms], self.task, "MCFakeFile-1", **events)

    def check_totals(self, missing, atoms):
        super().check_totals(missing, atoms)
        assert missing["event_ranges"] == [
            [(a - 1) * PER_LUMI + 1, b * PER_LUMI] for a, b in spans(n for _, n in atoms)
        ]


class Events(Lumis):
    """Every file has the same lumi and the same event numbers."""

    atoms, in_one_run = tuple((file, number % 8 + 1) for number, (file, _) in enumerate(FILE_ATOMS)), True

    def body(self):
        return examples.rereco(SplittingAlgo="EventBased")

    def work(self, atoms):
        return {"files": [atoms[0][0]], "lumis": {"1": [[1, 1]]}, "first_event": atoms[0][1], "events": len(atoms)}

    def atoms_of(self, piece):
        return [(piece["files"][0], piece["first_event"] + offset) for offset in range(piece["events"])]

    def documents(self, name, atoms):
        return acdc_document(name, [1], lfn=atoms[0][0], first_event=atoms[0][1] - 1, events=len(atoms))

    def check_totals(self, missing, atoms):
        assert (missing["files"], missing["events"]) == (sorted({file for file, _ in atoms}), len(atoms))


class Files(Lumis):
    """Two files share each lumi."""

    atoms = tuple((f"/store/data/{number:02}.root", number // 2 + 1) for number in range(24))

    def body(self):
        return examples.rereco(SplittingAlgo="FileBased")

    def work(self, atoms):
        return super().work(atoms) | {"lumis": {"1": spans({number for _, number in atoms})}}

    def check_totals(self, missing, atoms):
        assert missing["files"] == [file for file, _ in atoms]
        assert set(numbers_in(missing["lumis"])) >= {number for _, number in atoms}


def split(kind, atoms, chance):
    jobs = []
    for atom in atoms:
        follows = jobs and (not kind.in_one_run or atom == (jobs[-1][-1][0], jobs[-1][-1][1] + 1))
        if follows and chance.random() < 0.6:
            jobs[-1].append(atom)
        else:
            jobs.append([atom])
    return jobs


def run(service, name, kind, atoms, chance, may_stop_early):
    """As our agent, as WMCore's, or with both kinds of report. Gives the atoms that were done."""
    style, done, records, documents = chance.choice(("attempts", "documents", "both")), [], [], []
    for number, job in enumerate(split(kind, atoms, chance)):
        common = {"task": kind.task, "work": kind.work(job)}
        if may_stop_early and style != "documents" and number and chance.random() < 0.2:
            continue
        if chance.random() < 0.3:
            records.append(failed(number, 8020, attempt=0, final=False, **common))
        if chance.random() < 0.5:
            done += job
            records.append(succeeded(number, **common))
        else:
            records.append(failed(number, 60307, **common))
            documents += [kind.documents(name, job) | {"timestamp": copy} for copy in range(chance.choice((1, 2)))]
    attempts.report(service, name, orjson.dumps([] if style == "documents" else records))
    acdc.save(service, WRITE, [] if style == "attempts" else documents)
    advance(service, name, "completed")
    return done


def advance(service, name, status):
    for step in route(service.load(name).spec.status, status):
        use_cases.update(service, WRITE, name, {"RequestStatus": step, **examples.PLACEMENT})


def lumis_in_the_acdc_view(service, name):
    listing = acdc_views.Listing(service, acdc_views.VIEWS["byCollectionName"], [name], acdc_views.Selection())
    rows = orjson.loads(orjson.dumps(list(listing.rows(with_documents=True))))
    files = (file for row in rows for file in row["doc"]["files"].values())
    return {lumi for file in files for lumi in file["runs"][0]["lumis"]}


@pytest.mark.parametrize("kind", [Lumis(), Generated(), Events(), Files()], ids=lambda kind: type(kind).__name__)
@settings(max_examples=15)
@given(chance=st.randoms(use_true_random=True))
def test_the_work_recovered_is_exactly_the_work_missing(service, kind, chance):
    root = name = use_cases.create(service, WRITE, kind.body())["result"][0]["request"]
    done, to_run = [], list(kind.atoms)
    for generation in range(5):
        done += run(service, name, kind, to_run, chance, may_stop_early=generation > 0)
        left = sorted(set(kind.atoms) - set(done))
        assert len(done) == len(set(done))
        for summary in failures.summary(service, root):
            kind.check_totals(summary["missing"], left)
        made = recovering.recover(service, WRITE, name, {"force": True})["result"]
        assert len(made) == bool(left)
        if not left:
            break
        if type(kind) in (Lumis, Generated):
            assert lumis_in_the_acdc_view(service, name) == {number for _, number in left}
        name = made[0]["request"]
        to_run = sorted(atom for piece in failures.work_to_run(service, name) for atom in kind.atoms_of(piece))
        assert to_run == left
