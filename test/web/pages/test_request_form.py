"""Assigning and editing in a browser."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from support.attempts import failed
from support.browser import (
    axe_findings,
    field,
    follow,
    notice,
    outcome,
    press,
    preview,
    problems,
    row,
    send_button,
    settle,
    submit,
)
from support.examples import HARVESTED, PLACEMENT, rereco, step_chain, task_chain, with_skim
from support.steps import advance, approved, assigned, tasks


def memories(client, name):
    return {task: each["memory_mb"] for task, each in tasks(client, name).items() if each["memory_mb"]}


def place(page):
    field(page, "Team").fill("blue")
    field(page, "SiteWhitelist").fill("T2_XX_Alpha, T2_XX_Beta")


def test_one_task_gets_the_memory_and_time_that_the_preview_showed_and_no_other_changes(page, client):
    name = approved(client, task_chain())
    before = tasks(client, name)
    page.goto(f"fetch?rid={name}")
    follow(page, "Assign")
    field(page, "Memory of Reco").fill("6000")
    field(page, "TimePerEvent of Reco").fill("30")

    expect(row(preview(page), "Reco").locator("ins")).to_have_text(["6,000 MB", "30 s", "1,440 events"])
    expect(row(preview(page), "Reco").locator("del")).to_have_text(["was 2,300 MB", "was 12 s", "was 3,600 events"])
    expect(preview(page).locator("ins")).to_have_count(3)
    expect(problems(page)).to_contain_text("Still needed")
    assert tasks(client, name) == before

    place(page)
    sent = submit(page, "Assign")
    assert sent.post_data_json == {
        "RequestStatus": "assigned",
        "Team": "blue",
        "SiteWhitelist": {"add": ["T2_XX_Alpha", "T2_XX_Beta"]},
        "Memory": {"Reco": 6000},
        "TimePerEvent": {"Reco": 30},
    }
    expect(notice(page)).to_have_text("Assigned.")
    expect(row(page, "Reco")).to_contain_text("6,000 MB assignment by ops")
    after = tasks(client, name)
    reco = after.pop("Reco")
    assert (reco["memory_mb"], reco["time_per_event_s"], reco["splitting"]["events_per_job"]) == (6000, 30, 1440)
    assert after == {task: each for task, each in before.items() if task != "Reco"}
    assert client.spec(name)["sites"]["whitelist"] == PLACEMENT["SiteWhitelist"]


def test_editing_the_priority_changes_it_alone_and_is_no_conflict_for_an_older_tab(page, client):
    name = approved(client, task_chain(Task1={"Memory": 3000}, Task2={"Memory": 9000}))
    other_tab = page.context.new_page()
    for tab in (page, other_tab):
        tab.goto(f"requests/{name}/edit")
    field(other_tab, "Memory of Reco").fill("5000")
    field(page, "RequestPriority").fill("120000")

    assert submit(page, "Save changes").post_data_json == {"RequestPriority": 120000}
    expect(notice(page)).to_contain_text("Saved.")
    assert [change["field"] for change in client.diff(f"{name}@3", name)] == ["RequestPriority"]
    assert client.spec(name)["status"] == "assignment-approved"

    assert memories(client, name) == {"Gen": 3000, "Digi": 9000, "Reco": 2300}
    expect(row(preview(other_tab), "Reco").locator("ins")).to_have_text("5,000 MB")
    assert submit(other_tab, "Save changes").post_data_json == {"Memory": {"Reco": 5000}}
    expect(notice(other_tab)).to_contain_text("Saved.")


def test_a_refused_form_keeps_all_that_was_typed_and_shows_each_error_beside_its_field(page, client):
    name = approved(client, task_chain())
    page.goto(f"requests/{name}/assign")
    page.get_by_text("Limits").click()
    typed = {"Team": "blue", "Memory of Digi": "lots", "EventsPerJob of Reco": "1,5", "SoftTimeout (s)": "-1"}
    for label, text in typed.items():
        field(page, label).fill(text)

    expect(page.locator("[aria-invalid]")).to_have_count(3)
    expect(send_button(page)).to_be_disabled()
    expect(problems(page)).to_contain_text("Still needed")
    page.keyboard.press("Enter")
    for label, text in typed.items():
        expect(field(page, label)).to_have_value(text)
    expect(field(page, "Memory of Digi")).to_have_accessible_description(re.compile("expected a number"))
    expect(field(page, "EventsPerJob of Reco")).to_have_accessible_description(re.compile("without commas"))
    expect(field(page, "Memory of Digi")).to_be_focused()
    assert client.spec(name)["revision"] == 3


def test_a_value_for_all_tasks_reaches_the_same_tasks_with_or_without_an_exception(page, client):
    name = assigned(client, task_chain(**HARVESTED))
    client.update(other := assigned(client, task_chain(**HARVESTED)), {"Memory": 5000})
    page.goto(f"requests/{name}/edit")
    field(page, "Memory of all tasks").fill("5000")
    field(page, "Memory of Digi").fill("+100")
    submit(page, "Save changes")
    expect(notice(page)).to_contain_text("Saved.")
    assert memories(client, name) == memories(client, other) | {"Digi": 2400}


def test_splitting_goes_with_the_assignment_in_one_call(page, client):
    name = approved(client, with_skim())
    page.goto(f"requests/{name}/assign")
    place(page)
    field(page, "EventsPerJob of DataProcessing").fill("77")
    field(page, "SplittingAlgo of DataProcessing").select_option("LumiBased")
    field(page, "LumisPerJob of DataProcessing").fill("3")
    field(page, "FilesPerJob of Pick").fill("2")
    expect(preview(page).locator("td ins")).to_have_text(["3 lumis", "–", "2 files"])  # noqa: RUF001

    assert "EventsPerJob" not in submit(page, "Assign").post_data_json
    expect(notice(page)).to_have_text("Assigned.")
    after = tasks(client, name)
    assert after["DataProcessing"]["splitting"]["lumis_per_job"] == 3
    assert after["Pick"]["splitting"]["files_per_job"] == 2
    assert client.spec(name)["revision"] == 4


def test_a_running_request_is_retuned_and_the_warning_outlives_the_form(page, client):
    name = approved(client, step_chain())
    advance(client, name, "running-open")
    page.goto(f"requests/{name}/edit")
    expect(field(page, "Team")).to_have_count(0)
    field(page, "Multicore of Reco").fill("8")
    expect(problems(page)).to_contain_text("set Memory too")
    submit(page, "Save changes")
    expect(notice(page)).to_contain_text("set Memory too")
    assert [step["cores"] for step in tasks(client, name)["Gen"]["steps"]] == [1, 1, 8]


def test_an_emptied_list_is_sent_but_an_emptied_number_is_not(page, client):
    name = assigned(client, task_chain(RequestPriority=5), SiteBlacklist=["T2_XX_Gamma"])
    page.goto(f"requests/{name}/edit")
    field(page, "SiteBlacklist").clear()
    field(page, "RequestPriority").clear()
    assert submit(page, "Save changes").post_data_json == {"SiteBlacklist": {"remove": ["T2_XX_Gamma"]}}
    expect(notice(page)).to_contain_text("Saved.")
    assert (client.spec(name)["sites"]["blacklist"], client.spec(name)["priority"]) == ([], 5)


def test_a_request_is_approved_and_assigned_by_keyboard_alone(page, client):
    def tab_to(target):
        found = target.element_handle()
        for _ in range(40):
            page.keyboard.press("Tab")
            if found.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reached {target}")

    name = client.create(task_chain()).name
    page.goto(f"requests/{name}")
    tab_to(page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")
    confirm = page.get_by_role("dialog").get_by_role("button", name="Approve")
    for target in (confirm, page.get_by_role("link", name="Assign", exact=True)):
        tab_to(target)
        settle(page)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    for label, text in {"Team": "blue", "SiteWhitelist": "T2_XX_Alpha", "Memory of Gen": "4000"}.items():
        tab_to(field(page, label))
        page.keyboard.type(text)
    settle(page)
    page.keyboard.press("Enter")
    expect(notice(page)).to_have_text("Assigned.")
    assert memories(client, name)["Gen"] == 4000


def test_a_write_whose_outcome_is_unknown_is_not_called_refused(page, client):
    unknown = {"errors": [{"field": "", "code": "outcome-unknown", "message": "it may or may not be stored"}]}
    page.goto(f"requests/{approved(client, task_chain())}/edit")
    page.route("**/data/request/*plan=*", lambda route: route.fulfill(status=503, json=unknown))
    field(page, "RequestPriority").fill("5")
    submit(page, "Save changes")
    expect(outcome(page)).to_contain_text("It may have been saved")


def test_enter_sends_nothing_until_the_preview_is_of_what_was_typed(page, client):
    name = assigned(client, task_chain())
    page.goto(f"requests/{name}/edit")
    field(page, "Memory of Reco").fill("6000")
    expect(send_button(page)).to_be_enabled()
    held = []
    page.route("**/*dry_run*", lambda route: held.append(route))
    field(page, "Memory of Reco").fill("600")
    with page.expect_request("**/*dry_run*"):
        page.keyboard.press("Enter")
    expect(send_button(page)).to_be_disabled()
    assert memories(client, name)["Reco"] == 2300


def test_a_preview_that_fails_is_not_called_a_refusal_and_can_be_tried_again(page, client):
    page.goto(f"requests/{assigned(client, task_chain())}/edit")
    settle(page)
    page.route("**/*dry_run*", lambda route: route.abort(), times=1)
    field(page, "RequestPriority").fill("5")
    expect(problems(page)).to_contain_text("The preview could not be made")
    expect(send_button(page)).to_be_disabled()
    press(page, "Try again")
    expect(send_button(page)).to_be_enabled()


def test_a_conflict_says_who_changed_what_and_both_banned_sites_are_kept(page, client):
    name = assigned(client, task_chain())
    page.goto(f"requests/{name}/edit")
    settle(page)
    field(page, "SiteBlacklist").fill("T2_XX_Alpha")
    expect(send_button(page)).to_be_enabled()
    client.update(name, {"SiteBlacklist": {"add": ["T2_XX_Gamma"]}, "RequestPriority": 77})
    submit(page, "Save changes")
    expect(outcome(page)).to_contain_text(
        "ops changed this request: SiteBlacklist (add T2_XX_Gamma); RequestPriority 77"
    )
    expect(field(page, "SiteBlacklist")).to_have_value("T2_XX_Gamma, T2_XX_Alpha")
    expect(field(page, "SiteWhitelist")).to_have_value("T2_XX_Beta")
    expect(field(page, "RequestPriority")).to_have_attribute("placeholder", "77")

    assert submit(page, "Save changes").post_data_json == {"SiteBlacklist": {"add": ["T2_XX_Alpha"]}}
    expect(notice(page)).to_contain_text("Saved.")
    assert client.spec(name)["sites"]["blacklist"] == ["T2_XX_Gamma", "T2_XX_Alpha"]


def test_an_edit_that_the_new_status_forbids_is_named_and_the_others_can_be_saved(page, client):
    name = assigned(client, task_chain())
    page.goto(f"requests/{name}/edit")
    field(page, "Team").fill("red")
    field(page, "Memory of Reco").fill("6000")
    expect(send_button(page)).to_be_enabled()
    advance(client, name, "acquired")
    submit(page, "Save changes")
    expect(outcome(page)).to_contain_text("ops moved this request to acquired")
    expect(field(page, "Team")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "Team")).to_have_value("red")
    field(page, "Team").clear()
    submit(page, "Save changes")
    expect(notice(page)).to_contain_text("Memory in Reco: 2,300 → 6,000")


def test_leaving_with_unsaved_edits_asks_first(page, client):
    page.goto(f"requests/{assigned(client, task_chain())}/edit")
    field(page, "RequestPriority").press_sequentially("5")
    page.once("dialog", lambda question: question.dismiss())
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Cancel").click(no_wait_after=True)
    expect(field(page, "RequestPriority")).to_have_value("5")


def test_a_harvest_gets_its_own_memory_beside_one_for_all_tasks_and_an_exception(page, client):
    name = assigned(client, task_chain(**HARVESTED))
    (harvest,) = (task for task, each in tasks(client, name).items() if each["type"] == "Harvesting")
    page.goto(f"requests/{name}/edit")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    field(page, "Memory of all tasks").fill("15000")
    field(page, "Memory of Digi").fill("8000")
    expect(field(page, "HarvestingMemory (MB)")).to_have_attribute("placeholder", "15000")
    field(page, "HarvestingMemory (MB)").fill("4000")
    submit(page, "Save changes")
    expect(notice(page)).to_contain_text("Saved.")
    assert memories(client, name) == {"Gen": 15000, "Digi": 8000, "Reco": 15000, harvest: 4000}


def test_an_assignment_shows_its_campaigns_values_before_it_has_a_team(page, client):
    campaign = f"c{uuid.uuid4().hex}"
    client.save_campaign(campaign, {"parameters": {"Memory": 7000, "SiteWhitelist": ["T2_XX_Alpha", "T2_XX_Beta"]}})
    name = approved(client, task_chain(Campaign=campaign))
    page.goto(f"requests/{name}/assign")
    expect(field(page, "SiteWhitelist")).to_have_value("T2_XX_Alpha, T2_XX_Beta")
    expect(field(page, "Memory of Reco")).to_have_attribute("placeholder", "7000")
    expect(field(page, "Memory of Reco").locator("..")).to_contain_text("campaign")
    expect(field(page, "Team")).to_have_attribute("placeholder", "")

    field(page, "Team").fill("blue")
    field(page, "SiteWhitelist").fill("T2_XX_Beta")
    submit(page, "Assign")
    expect(notice(page)).to_contain_text("Assigned.")
    assert (client.spec(name)["sites"]["whitelist"], memories(client, name)["Reco"]) == (["T2_XX_Beta"], 7000)


def test_a_step_chain_shows_each_steps_cores_and_the_jobs_and_a_merge_its_memory(page, client):
    name = assigned(client, step_chain(Multicore=2, Step3={"Multicore": 8}))
    merge = next(task for task, each in tasks(client, name).items() if each["type"] == "Merge")
    page.goto(f"requests/{name}/edit")
    expect(row(preview(page), "Gen").get_by_role("cell").nth(1)).to_have_text("8")
    expect(preview(page)).to_contain_text("Gen 2, Digi 2, Reco 8")
    expect(field(page, "Multicore of Gen")).to_have_attribute("placeholder", "2")
    expect(page.get_by_label(f"Memory of {merge}", exact=True)).to_have_attribute("placeholder", "1000")
    assert client.explain(name, "Gen", "Multicore")[0]["value"] == 8
    assert [each["value"] for each in client.explain(name, merge, "Memory")] == [1000, 2355.2]


def test_what_was_typed_into_the_proposal_outlives_another_write_on_its_page(page, client):
    name = assigned(client, rereco(Memory=2000))
    advance(client, name, "running-open")
    client.report_attempts(name, [failed(1, 50660, peak_rss_mb=2050)])
    page.goto(f"requests/{name}/failures")
    field(page, "Memory of DataProcessing").fill("3900")
    press(page, "Force complete")
    submit(page, "Force complete")
    expect(notice(page)).to_contain_text("Told to complete.")
    expect(field(page, "Memory of DataProcessing")).to_have_value("3900")


def lose_the_reply_to_an_increase(page, name, is_stored):
    def lose(route):
        if is_stored:
            route.fetch()
        route.abort()

    page.on("dialog", lambda question: question.accept())
    page.goto(f"requests/{name}/edit")
    page.route("**/*plan=*", lose, times=1)
    field(page, "Memory of Reco").fill("+1000")
    submit(page, "Save changes")
    expect(outcome(page)).to_contain_text("It may have been saved")
    return page.get_by_role("dialog", name="No answer came to your last change")


@pytest.mark.parametrize("is_stored", [True, False])
def test_an_increase_that_is_typed_anew_after_a_lost_reply_and_back_is_made_once(page, client, is_stored):
    name = assigned(client, task_chain())
    unanswered = lose_the_reply_to_an_increase(page, name, is_stored)
    page.goto("requests")
    expect(unanswered).to_contain_text("Memory in Reco: 2,300 → 3,300")
    assert axe_findings(page, "dialog[open]") == []
    page.go_back()
    press(page, "Not now")
    field(page, "Memory of Reco").fill("+1000")
    press(page, "Save changes")
    press(page, "Send it again")
    expect(unanswered).to_contain_text("Saved.")
    assert memories(client, name)["Reco"] == 3300

    press(page, "Close")
    expect(row(preview(page), "Reco").locator("ins")).to_have_text("4,300 MB")


def test_a_write_that_never_arrived_is_not_made_later_once_its_preview_is_untrue(page, client):
    name = assigned(client, task_chain())
    unanswered = lose_the_reply_to_an_increase(page, name, is_stored=False)
    client.update(name, {"Memory": 5000})
    page.reload()
    press(page, "Send it again")
    expect(unanswered).to_contain_text("Nothing was saved")
    assert memories(client, name)["Reco"] == 5000
    page.reload()
    expect(unanswered).to_be_hidden()


def test_a_write_without_an_answer_can_be_forgotten(page, client):
    name = assigned(client, task_chain())
    lose_the_reply_to_an_increase(page, name, is_stored=False)
    page.reload()
    press(page, "Forget it")
    field(page, "Memory of Reco").fill("2400")
    submit(page, "Save changes")
    expect(notice(page)).to_contain_text("2,300 → 2,400")
