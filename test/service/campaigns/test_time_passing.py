"""What days do to `attention` and `report`, and that neither a hold nor a step of the wall clock passes for them."""

import time

import orjson
import pytest

from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.schemas.leases import ClaimBody, RenewalBody
from reqmgr.service.agents import attempts, claims, holding
from reqmgr.service.campaigns.attention import attention
from reqmgr.service.campaigns.policies import show_policy
from reqmgr.service.campaigns.report import report
from reqmgr.service.controller.policies import TuneRequests
from reqmgr.service.core import timers
from reqmgr.service.documents import auxiliary
from reqmgr.service.requests.use_cases import create, update
from reqmgr.store.interface import Query
from support.attempts import ALPHA, BETA, succeeded
from support.examples import rereco
from support.families import merged
from support.in_process import WRITE, running_service

HOUR_S = 3600
DAY_S = 24 * HOUR_S
STEPS_S = [-30 * DAY_S, 30 * DAY_S]


class Clocks:
    """The wall clock and the steady one. The controller is not running, so the service looks at them here."""

    def __init__(self, service, monkeypatch):
        self.service, self.passed_s, self.stepped_s = service, 0, 0
        wall, steady = time.time, timers.steady_time
        monkeypatch.setattr(time, "time", lambda: wall() + self.passed_s + self.stepped_s)
        monkeypatch.setattr(timers, "steady_time", lambda: steady() + self.passed_s)

    def wait(self, seconds):
        self.passed_s += seconds
        self.service.clock.now()

    def step(self, seconds):
        self.stepped_s += seconds


@pytest.fixture
def service(tmp_path):
    """Leases outlast these tests, and a request is stalled after two days."""
    with running_service(tmp_path, lease_s=100 * DAY_S) as service:
        yield service


@pytest.fixture
def clocks(service, monkeypatch):
    return Clocks(service, monkeypatch)


def assigned(service, campaign="Slow", team="blue"):
    name = create(service, WRITE, rereco(Campaign=campaign))["result"][0]["request"]
    update(service, WRITE, name, {"RequestStatus": "assignment-approved"})
    update(service, WRITE, name, {"RequestStatus": "assigned", "Team": team, "SiteWhitelist": [ALPHA]})
    return name


def running(service, campaign="Slow", lumis=100):
    name = assigned(service, campaign)
    (grant,) = claims.claim(service, WRITE, ClaimBody(team="blue", agent="a1"))["result"]
    claims.renew(service, WRITE, name, RenewalBody(grant["lease"], "running-open", totals={"input_lumis": lumis}))
    return name


def merge(service, name, *lumis):
    attempts.report(service, name, orjson.dumps(merged(*lumis)))


def codes(service):
    return [row["code"] for row in attention(service, Query())]


def hold_for(service, clocks, kind, name, seconds):
    if kind == "go":
        auxiliary.save(service, WRITE, CAMPAIGNS, name, {"go": False}, replace=True)
        clocks.wait(seconds)
        auxiliary.save(service, WRITE, CAMPAIGNS, name, {"go": True}, replace=True)
        return
    holding.hold(service, WRITE, kind, name, "wrong conditions")
    clocks.wait(seconds)
    holding.hold(service, WRITE, kind, name, "a new reason")
    holding.release(service, WRITE, kind, name)


@pytest.mark.parametrize("kind", ["request", "campaign", "team", "site"])
def test_time_under_a_hold_is_no_lack_of_progress(service, clocks, kind):
    name = running(service)
    held = {"request": name, "campaign": "Slow", "team": "blue", "site": ALPHA}[kind]
    clocks.wait(DAY_S)
    hold_for(service, clocks, kind, held, 5 * DAY_S)
    hold_for(service, clocks, kind, held, HOUR_S)
    clocks.wait(DAY_S - HOUR_S)
    assert codes(service) == []
    clocks.wait(2 * HOUR_S)
    assert codes(service) == ["stalled"]


def test_a_campaign_that_is_given_its_go_starts_afresh_and_holds_on_others_do_not_count(service, clocks):
    running(service)
    hold_for(service, clocks, "go", "Slow", 5 * DAY_S)
    assert codes(service) == []
    hold_for(service, clocks, "site", BETA, DAY_S)
    hold_for(service, clocks, "campaign", "Other", DAY_S + HOUR_S)
    assert codes(service) == ["stalled"]


@pytest.mark.parametrize("step_s", STEPS_S)
def test_a_request_stalls_after_two_days_however_the_wall_clock_is_stepped(service, clocks, step_s):
    name = running(service)
    merge(service, name, 1)
    create(service, WRITE, rereco())
    assert codes(service) == []
    clocks.wait(DAY_S)
    clocks.step(step_s)
    assert codes(service) == []
    clocks.wait(DAY_S + HOUR_S)
    assert codes(service) == ["stalled"] * 2
    assert [round((time.time() - row["since"]) / HOUR_S) for row in attention(service, Query())] == [49, 49]
    merge(service, name, 2)
    assert codes(service) == ["stalled"]


@pytest.mark.parametrize("step_s", STEPS_S)
def test_an_agent_is_missed_after_its_silence_however_the_wall_clock_is_stepped(tmp_path, monkeypatch, step_s):
    with running_service(tmp_path) as service:
        clocks = Clocks(service, monkeypatch)
        claims.claim(service, WRITE, ClaimBody(team="blue", agent="a1"))
        assigned(service)
        clocks.step(step_s)
        assert codes(service) == []
        clocks.wait(HOUR_S)
        assert codes(service) == ["no-agent"]


@pytest.mark.parametrize("step_s", STEPS_S)
def test_the_pause_after_a_tuning_lasts_its_time_however_the_wall_clock_is_stepped(service, clocks, step_s):
    def report_peaks(jobs, peak_mb):
        attempts.report(service, name, orjson.dumps([succeeded(job, peak_rss_mb=peak_mb) for job in jobs]))

    def obstacles():
        return [act["obstacle"] for act in show_policy(service, "Slow")["acts"]]

    auxiliary.save(service, WRITE, CAMPAIGNS, "Slow", {"policy": {"tune": True}}, replace=True)
    name = running(service)
    clocks.wait(HOUR_S)
    report_peaks(range(1, 4), 500)
    TuneRequests(service).attend(name)
    assert obstacles() == []
    clocks.step(step_s)
    report_peaks(range(4, 7), 1000)
    clocks.wait(0.9 * HOUR_S)
    assert obstacles() == ["it was tuned only lately"]
    clocks.wait(0.2 * HOUR_S)
    assert obstacles() == [None]


def hours_left(service, **keys):
    return (report(service, Query(keys))["eta"] - time.time()) / HOUR_S


def test_everything_ends_no_earlier_than_one_campaign(service, clocks):
    slow, quick = running(service, "Slow", lumis=11), running(service, "Quick", lumis=2)
    for _ in range(3):
        assigned(service, "Slow", team="idle")
    clocks.wait(HOUR_S)
    merge(service, slow, 1)
    merge(service, quick, 1)
    assert hours_left(service, campaign=["Slow"]) == pytest.approx(43, abs=0.5)
    assert hours_left(service) == pytest.approx(43, abs=0.5)


def test_a_family_that_has_stood_still_is_not_about_to_end(service, clocks):
    name = running(service, lumis=11)
    clocks.wait(HOUR_S)
    merge(service, name, 1)
    clocks.wait(5 * DAY_S)
    assert hours_left(service) == pytest.approx(10, abs=0.5)
