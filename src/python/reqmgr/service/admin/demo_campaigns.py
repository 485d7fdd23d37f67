"""This module plays the demo's requests through the usual use cases, as people and an agent would have in past days."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.caller import Caller, Role
from reqmgr.model.record import Layer, LayerKind
from reqmgr.schemas.leases import ClaimBody, RenewalBody
from reqmgr.service.admin.demo_attempts import AGENT, BAD_SITE, LUMIS_PER_JOB, Simulation, Troubles, split_input
from reqmgr.service.agents import attempts, claims, holding
from reqmgr.service.campaigns.acting import carry_out
from reqmgr.service.campaigns.campaign import Campaigns
from reqmgr.service.campaigns.families import family_summary
from reqmgr.service.campaigns.outlook import find_outlook
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write
from reqmgr.service.documents import auxiliary
from reqmgr.service.recovery.failures import work_to_run
from reqmgr.service.requests.submission import submit

DEMO_USER = Caller("demo", "/CN=demo", Role.ADMIN)
SITES = ["T1_XX_Alpha", "T2_XX_Beta", "T2_XX_Gamma", BAD_SITE]
JOBS = 80
SHORT_OF_MEMORY = Troubles(memory_share=0.9)

_HOUR_S = 3600
_REPROCESSING = "Reprocess2030"
_CALIBRATION = "Calibration2030"


@dataclass(frozen=True, slots=True)
class PastWrite(Write):
    """This is a write by the demo's user that is dated some hours back."""

    caller: Caller = DEMO_USER
    hours_ago: float = 0

    def layer(self, kind: LayerKind, request: str, **content: Any) -> Layer:
        """Return a new layer with the earlier time."""
        layer = Write.layer(self, kind, request, **content)
        return replace(layer, when=layer.when - self.hours_ago * _HOUR_S)


def submit_in_past(service: Service, body: dict[str, Any], hours_ago: float) -> str:
    """Submit a request or an operator's file, and return the request's name."""
    name: str = submit(service, PastWrite(hours_ago=hours_ago), body)["result"][0]["request"]
    return name


def run(
    service: Service, name: str, hours_ago: float, troubles: Troubles, *, jobs: int = JOBS, took_h: float | None = None
) -> None:
    """Claim an assigned request, and report some jobs of it. Without `took_h`, it is left running."""
    spec = service.load(name).spec
    lease = _claim(service, name, hours_ago)
    totals: dict[str, float] = {}
    if spec.recovery:
        works = [msgspec.convert(work, Work) for work in work_to_run(service, name)]
    else:
        works = split_input(spec, jobs)
    if spec.top.dataset and not spec.recovery:
        totals = {"input_lumis": JOBS * LUMIS_PER_JOB}
    claims.renew(service, PastWrite(hours_ago=hours_ago), name, RenewalBody(lease, "running-open", totals=totals))

    ended_hours_ago = 0 if took_h is None else hours_ago - took_h
    now = time.time()
    simulation = Simulation(spec, troubles, start=now - hours_ago * _HOUR_S, end=now - ended_hours_ago * _HOUR_S)
    attempts.report(service, name, msgspec.json.encode(simulation.run(works)), lease)
    if took_h is not None:
        claims.renew(service, PastWrite(hours_ago=ended_hours_ago), name, RenewalBody(lease, "completed"))


def add_campaigns(service: Service) -> None:
    """Add one campaign that its policy runs, and one that needs people in several ways."""
    _add_reprocessing(service)
    _add_calibration(service)
    holding.hold(service, PastWrite(), "site", BAD_SITE, "its worker nodes have lost the software area")


def _add_reprocessing(service: Service) -> None:
    campaign = {"CampaignName": _REPROCESSING, "policy": {"assign": True, "recover": True, "close_out": True}}
    auxiliary.save(service, PastWrite(), CAMPAIGNS, _REPROCESSING, campaign, replace=False)

    def start(dataset: str, hours_ago: float) -> str:
        return _start_rereco(service, _REPROCESSING, dataset, hours_ago)

    for dataset, hours_ago in {"Electrons": 58, "Photons": 52, "Taus": 41, "ZeroBias": 33}.items():
        name = start(dataset, hours_ago)
        run(service, name, hours_ago, Troubles(), took_h=19)
        _follow_policy(service, name)

    recovered = start("Jets", 47)
    run(service, recovered, 47, SHORT_OF_MEMORY, took_h=22)
    run(service, _follow_policy(service, recovered), 0, Troubles(), took_h=0)
    _follow_policy(service, recovered)

    broken = start("Cosmics", 36)
    run(service, broken, 36, Troubles(crashes_every=13), took_h=27)

    run(service, start("Tracks", 22), 22, Troubles(), jobs=60)
    run(service, start("Vertices", 15), 15, Troubles(times_out_every=31), jobs=44)
    run(service, start("Charm", 8), 8, Troubles(), jobs=24)

    being_recovered = start("HeavyIons", 29)
    run(service, being_recovered, 29, SHORT_OF_MEMORY, took_h=26)
    _claim(service, _follow_policy(service, being_recovered), 0)


def _add_calibration(service: Service) -> None:
    auxiliary.save(service, PastWrite(), CAMPAIGNS, _CALIBRATION, {"CampaignName": _CALIBRATION}, replace=False)

    def start(dataset: str, hours_ago: float) -> str:
        return _start_rereco(service, _CALIBRATION, dataset, hours_ago)

    run(service, start("Pixels", 30), 30, Troubles(), took_h=16)
    run(service, start("Strips", 24), 24, SHORT_OF_MEMORY, took_h=20)

    failed = start("Timing", 6)
    note = "the configuration names a global tag that does not exist"
    renewal = RenewalBody(_claim(service, failed, 6), "failed", note=note)
    claims.renew(service, PastWrite(hours_ago=6), failed, renewal)

    holding.hold(service, PastWrite(), "request", start("Alignment", 2), "it waits for the new conditions")


def _start_rereco(service: Service, campaign: str, dataset: str, hours_ago: float) -> str:
    creation = {
        "RequestType": "ReReco",
        "RequestString": f"{dataset.lower()}-2030a",
        "Campaign": campaign,
        "RequestPriority": 300000,
        "CMSSWVersion": "CMSSW_14_0_1",
        "ScramArch": ["el9_amd64_gcc12"],
        "GlobalTag": "140X_example_v1",
        "AcquisitionEra": "Run2030A",
        "ProcessingString": campaign,
        "InputDataset": f"/{dataset}/Run2030A-v1/RAW",
        "ConfigCacheID": "example-rereco",
        "Memory": 8000,
        "Multicore": 4,
        "TimePerEvent": 10,
        "SizePerEvent": 300,
    }
    assignment = {"Team": "reprocessing", "SiteWhitelist": SITES}
    return submit_in_past(service, {"createRequest": creation, "assignRequest": assignment}, hours_ago)


def _claim(service: Service, name: str, hours_ago: float) -> str:
    """Claim a request that is the only one waiting for its team, and return the lease."""
    body = ClaimBody(service.load(name).spec.value("Team"), AGENT, reports_every_task=True)
    lease: str = claims.claim(service, PastWrite(hours_ago=hours_ago), body)["result"][0]["lease"]
    return lease


def _follow_policy(service: Service, name: str) -> str:
    """Carry out the act that is due for a family, as the controller would, and return the request that it changed."""
    family = family_summary(service, name)
    assert family is not None
    due = find_outlook(service, family, Campaigns(service)[family.original.campaign]).due
    assert due is not None
    row = carry_out(service, due)["result"][0]
    acted_on: str = row.get("request", name)
    return acted_on
