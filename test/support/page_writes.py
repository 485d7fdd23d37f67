"""The table of every write that a page can make, for test/web/pages/test_every_write.py.

Each row is a function under the name that the write has in its template. It makes what it needs in the stage's
campaign, brings the page to the point where only the button is left to press, and returns a `Scene`.
"""

import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from reqmgr.client import Refused
from support.attempts import failed, succeeded
from support.browser import field, notice, press, submit
from support.campaigns import complete
from support.examples import PLACEMENT, rereco
from support.families import TOP
from support.steps import advance, tasks

PAGE_WRITES = {}


class Scene(NamedTuple):
    interfere: Callable[[], object]  # A colleague or an agent makes the preview untrue.
    is_done: Callable[[], bool]  # The write is stored, once, as the page showed it.


class Stage:
    """A page and a client, with a campaign of their own."""

    def __init__(self, page, client):
        self.page = page
        self.client = client
        self.campaign = f"c{uuid.uuid4().hex[:12]}"

    def request(self, status="new", **fields):
        name = self.client.create(rereco(Campaign=self.campaign, Memory=2000, **fields)).name
        advance(self.client, name, status)
        return name

    def names(self):
        return self.client.names(campaign=self.campaign, sort="created")

    def memory(self, name):
        return tasks(self.client, name)[TOP]["memory_mb"]

    def statuses(self, name):
        return [layer["status"] for layer in self.client.history(name)]

    def stored(self):
        """Return all that a page could have written. What the controller does meanwhile is left out."""
        state = {"holds": self.client.holds()}
        for name in self.names():
            state[name] = [layer for layer in self.client.history(name) if layer["who"] != "controller"]
        with suppress(Refused):
            state["campaign"] = self.client.campaign(self.campaign)
        return state

    def set_memory(self, name, memory=4400):
        return partial(self.client.update, name, {"Memory": memory})


def row(name, *arguments):
    def add(prepare):
        PAGE_WRITES[name] = lambda stage: prepare(stage, *arguments)
        return prepare

    return add


@row("create")
def create(stage):
    def give_campaign_memory(memory):
        stage.client.save_campaign(stage.campaign, {"parameters": {"Memory": memory}})

    give_campaign_memory(3000)
    sections = {"createRequest": rereco(Campaign=stage.campaign), "assignRequest": PLACEMENT}
    stage.page.goto("create")
    field(stage.page, "The request, as JSON").fill(json.dumps(sections))
    return Scene(partial(give_campaign_memory, 4400), lambda: list(map(stage.memory, stage.names())) == [3000])


@row("clone", "clone")
@row("resubmit", f"tasks/{TOP}/resubmit")
def make_from_another(stage, path):
    name = stage.request("assigned")
    stage.page.goto(f"requests/{name}/{path}")
    return Scene(stage.set_memory(name), lambda: list(map(stage.memory, stage.names())) == [2000, 2000])


@row("edit", "edit", {})
@row("assign", "assign", {"Team": "blue", "SiteWhitelist": "T2_XX_Alpha"})
def raise_memory(stage, path, more):
    name = stage.request("assignment-approved")
    stage.page.goto(f"requests/{name}/{path}")
    for label, text in {f"Memory of {TOP}": "+1000", **more}.items():
        field(stage.page, label).fill(text)
    return Scene(stage.set_memory(name), lambda: stage.memory(name) == 3000)


@row("move-assignment-approved", "new", "Approve", "assignment-approved", "rejected")
@row("move-force-complete", "running-open", "Force complete", "force-complete", "running-closed")
def move(stage, start, verb, target, meanwhile):
    name = stage.request(start)
    stage.page.goto(f"requests/{name}")
    press(stage.page, verb)
    return Scene(partial(stage.client.set_status, name, meanwhile), lambda: stage.statuses(name).count(target) == 1)


@row("move-rejected", "completed", "Reject", "rejected")
@row("move-aborted", "assigned", "Abort", "aborted")
@row("move-closed-out", "completed", "Close out", "closed-out")
@row("move-announced", "closed-out", "Announce", "announced")
def move_with_resubmissions(stage, start, verb, target):
    name = stage.request(start)
    stage.page.goto(f"requests/{name}")
    press(stage.page, verb)
    return Scene(partial(stage.client.resubmit, name, TOP), lambda: stage.statuses(name).count(target) == 1)


@row("bulk-assignment-approved", "new", "Approve", {}, {"status": "assignment-approved"})
@row("bulk-assigned", "assignment-approved", "Assign", {"Team": "red", "SiteWhitelist": "T2_XX_Beta"}, {"team": "red"})
@row("bulk-priority", "new", "Reprioritise", {"RequestPriority": "99"}, {"priority": 99})
@row("bulk-rejected", "new", "Reject", {}, {"status": "rejected"})
def bulk(stage, start, verb, typed, expected):
    names = [stage.request(start) for _ in range(2)]
    stage.page.goto(f"requests?campaign={stage.campaign}")
    field(stage.page, "Select all on this page").check()
    press(stage.page, verb)
    for label, text in typed.items():
        field(stage.page.get_by_role("dialog"), label).fill(text)
    interfere = partial(stage.client.update, names[1], {"RequestPriority": 7, "RequestStatus": "rejected"})
    return Scene(interfere, lambda: all(expected.items() <= stage.client.spec(name).items() for name in names))


@row("recover")
def recover(stage):
    name = stage.request("running-open")
    stage.client.report_attempts(name, [failed(1, 50660, peak_rss_mb=2050)])
    advance(stage.client, name, "completed")
    stage.page.goto(f"requests/{name}/failures")
    worse_kill = partial(stage.client.report_attempts, name, [failed(2, 50660, peak_rss_mb=7000)])
    return Scene(worse_kill, lambda: list(map(stage.memory, stage.names())) == [2000, 2600])


@row("apply-suggestion")
def apply_suggestion(stage):
    name = stage.request("running-open")
    stage.client.report_attempts(name, [succeeded(job) for job in range(1, 6)])
    stage.page.goto(f"requests/{name}/failures")
    press(stage.page, f"Apply the suggested Memory to {TOP}")
    return Scene(stage.set_memory(name), lambda: stage.memory(name) == 1800)


@row("undo")
def undo_from_the_notice(stage):
    name = stage.request("assigned")
    stage.page.goto(f"requests/{name}/edit")
    field(stage.page, f"Memory of {TOP}").fill("3000")
    submit(stage.page, "Save changes")
    notice(stage.page).get_by_role("button", name="Undo").click()
    return Scene(stage.set_memory(name), lambda: stage.memory(name) == 2000)


def reasons_for_holding(stage, name):
    return [hold["reason"] for hold in stage.client.holds() if hold["name"] == name]


@row("hold")
def hold_a_request(stage):
    name = stage.request("assigned")
    stage.page.goto(f"requests/{name}")
    press(stage.page, f"Hold the request {name}")
    field(stage.page, "Reason").fill("mine")
    interfere = partial(stage.client.hold, "request", name, "theirs")
    return Scene(interfere, lambda: reasons_for_holding(stage, name) == ["mine"])


@row("hold-anything")
def hold_a_team(stage):
    team = f"{stage.campaign}-team"
    stage.page.goto("")
    press(stage.page, "Put a hold")
    field(stage.page, "Kind").select_option("team")
    field(stage.page, "Name").fill(team)
    field(stage.page, "Reason").fill("mine")
    interfere = partial(stage.client.hold, "team", team, "theirs")
    return Scene(interfere, lambda: reasons_for_holding(stage, team) == ["mine"])


@row("release")
def release_a_campaign(stage):
    stage.request("assigned")
    hold = partial(stage.client.hold, "campaign", stage.campaign)
    hold("for now")
    stage.page.goto(f"campaigns/{stage.campaign}")
    press(stage.page, f"Release the campaign {stage.campaign}")
    return Scene(partial(hold, "for a graver reason"), lambda: reasons_for_holding(stage, stage.campaign) == [])


@row("switch-policy")
def switch_policy(stage):
    stage.client.save_campaign(stage.campaign, {"CampaignName": stage.campaign})
    stage.page.goto(f"campaigns/{stage.campaign}")
    press(stage.page, "Switch on recover")
    interfere = partial(stage.client.change_policy, stage.campaign, {"close_out": True})
    expected = {"assign": False, "tune": False, "recover": True, "close_out": False}
    return Scene(interfere, lambda: stage.client.policy(stage.campaign)["policy"] == expected)


@row("attention-close-out")
def close_out_from_attention(stage):
    name = complete(stage.client, stage.campaign)
    stage.page.goto(f"campaigns/{stage.campaign}")
    press(stage.page, f"Close out {name}")
    return Scene(partial(stage.client.resubmit, name, TOP), lambda: stage.statuses(name).count("closed-out") == 1)
