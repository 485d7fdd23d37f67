"""From failures to an assigned recovery, in a browser."""

from playwright.sync_api import expect

from support.attempts import failed, succeeded
from support.browser import field, follow, notice, outcome, press, preview, row, send_button, submit
from support.examples import step_chain, task_chain
from support.families import AOD, DQM, TOP, merged, run, with_own_team
from support.steps import advance, approved, tasks, with_attempts

KILLED = {"exit_code": 50660, "peak_rss_mb": 2050}
FINE = {"exit_code": 0, "staged_out": True, "peak_rss_mb": 1500}
CRASHED = {"exit_code": 8001}


def attempt(task, job, outcome, number=1, **more):
    work = {"files": [f"/store/data/{task}-{job}.root"], "lumis": {"1": [[job, job]]}, "events": 100}
    times = {"started": 10_000 * number, "ended": 10_000 * number + 5000}
    key = {"agent": "a1", "task": task, "job": str(job), "attempt": number}
    return key | {"end": "exited", "site": "T2_XX_Alpha", "final": True, "work": work} | times | outcome | more


def ran(client, attempts, status="completed"):
    name = approved(client, task_chain(Memory=2000))
    advance(client, name, "running-open")
    client.report_attempts(name, attempts)
    advance(client, name, status)
    return name


def recoveries(client, name):
    return {member["task"]: member for member in client.family(name) if member["parent"] == name}


def test_from_failures_to_an_assigned_recovery(page, client):
    first_try = attempt("Reco", 1, KILLED, final=False, site="T2_XX_Beta")
    killed = [first_try, attempt("Reco", 1, KILLED, 2), attempt("Reco", 2, KILLED)]
    name = ran(client, [*killed, *(attempt("Reco", job, FINE) for job in range(3, 9))])
    page.goto(f"requests/{name}")
    follow(page, "Failures work missing")
    expect(row(page, "T2_XX_Alpha").get_by_role("cell")).to_have_text(["6", "2", "memory 2"])

    chart = page.get_by_role("img", name="Peak memory of 9 attempts")
    limit = chart.locator(".limit").bounding_box()["x"]
    below, above = (chart.locator(f'.{kind}:not([height="0.00%"])') for kind in ("succeeded", "failed"))
    assert below.bounding_box()["x"] < limit < above.bounding_box()["x"]

    page.get_by_role("link", name="job 1", exact=True).click()
    expect(page.get_by_role("listitem")).to_contain_text(["Attempt 1 at T2_XX_Beta", "Attempt 2 at T2_XX_Alpha"])
    spans = page.locator(".timeline line:not(.track)").all()
    assert [(each.get_attribute("x1"), each.get_attribute("x2")) for each in spans] == [
        ("0.00%", "33.33%"),
        ("66.67%", "100.00%"),
    ]

    follow(page, "All failures")
    expect(field(page, "Memory of Reco")).to_have_attribute("placeholder", "2600")
    expect(row(preview(page), "Reco").locator("ins").first).to_have_text("2,600 MB")
    assert recoveries(client, name) == {}
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("Recovered 1 task.")
    recovery = recoveries(client, name)["Reco"]
    assert (recovery["status"], tasks(client, recovery["request"])["Reco"]["memory_mb"]) == ("assigned", 2600)

    page.goto(f"requests/{name}/failures")
    expect(page.get_by_role("link", name=recovery["request"])).to_be_visible()
    expect(page.get_by_role("heading", name="Proposed recovery")).to_have_count(0)


def test_the_proposal_can_be_edited_and_a_task_left_out(page, client):
    name = ran(client, [attempt("Digi", 1, KILLED), attempt("Reco", 2, KILLED)])
    page.goto(f"requests/{name}/failures")
    for task in ("Digi", "Reco"):
        page.get_by_role("checkbox", name=task).uncheck()
    expect(preview(page)).to_have_text("No task is chosen.")
    expect(send_button(page)).to_be_disabled()

    page.get_by_role("checkbox", name="Digi").check()
    field(page, "Memory of Digi").fill("3500")
    # Digi's resubmission runs Reco too, with the memory that Reco has been found to need.
    expect(preview(page).locator("td ins")).to_have_text(["3,500 MB", "2,600 MB"])
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("Recovered 1 task.")
    (recovery,) = recoveries(client, name).values()
    made = tasks(client, recovery["request"])
    assert (made["Digi"]["memory_mb"], made["Reco"]["memory_mb"]) == (3500, 2600)


def test_a_decline_says_why_and_is_overruled_for_its_own_task_alone(page, client):
    name = ran(client, [attempt("Digi", 1, CRASHED), attempt("Reco", 2, CRASHED)])
    page.goto(f"requests/{name}/failures")
    expect(page.get_by_text("This is not recovered unless you say so:")).to_have_count(2)
    expect(preview(page)).to_have_text("Nothing would be resubmitted.")
    expect(page.locator("#proposal [data-problems]")).to_be_empty()
    page.get_by_role("checkbox", name="Resubmit Reco even so").check()
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("resubmitted, although")
    assert {task: member["status"] for task, member in recoveries(client, name).items()} == {"Reco": "assigned"}


def test_a_value_for_one_task_draws_no_warning_from_the_resubmission_of_another(page, client):
    name = ran(client, [attempt("Digi", 1, KILLED), attempt("Reco", 2, KILLED)])
    page.goto(f"requests/{name}/failures")
    field(page, "Memory of Digi").fill("3500")
    expect(preview(page)).to_contain_text("3,500 MB")
    expect(page.locator("#proposal [data-problems]")).not_to_contain_text("Memory")


def test_each_step_of_a_step_chain_has_a_box_for_its_own_cores(page, client):
    body = step_chain(Multicore=8)
    body["Step1"]["Multicore"] = 2
    name = with_attempts(client, [attempt("Gen", 1, KILLED)], body)
    page.goto(f"requests/{name}/failures")
    expect(field(page, "Multicore of Gen")).to_have_attribute("placeholder", "2")
    expect(field(page, "Multicore of Reco")).to_have_attribute("placeholder", "8")


def headline(page):
    return page.get_by_role("region", name="Progress").get_by_role("heading")


def test_the_page_follows_a_family_through_three_generations(page, client):
    name = run(client, with_own_team(client), [*merged(1, 2, 3), *(failed(lumi, 50660) for lumi in (4, 5, 6))], 6)
    page.goto(f"requests/{name}/failures")
    expect(headline(page)).to_have_text("3 lumis are missing")

    first = client.recover(name, status="assigned").name
    page.reload()
    expect(headline(page)).to_have_text("3 lumis are being recovered")

    # The recovery runs all three lumis, but loses one in a merge and another in its first task.
    merge_fails = [succeeded(5), succeeded(5, task=DQM), failed(5, 60307, task=AOD)]
    run(client, first, [*merged(4), *merge_fails, failed(6, 50660, memory_limit_mb=2600)])
    page.reload()
    expect(headline(page)).to_have_text("2 lumis are missing")
    expect(page.locator("#missing h3")).to_contain_text([f"At {TOP}: 1 lumi", f"At {AOD}: 1 lumi"])
    expect(page.locator("[data-failed-jobs]")).to_have_text(["1 failed job", "1 failed job"])

    of_merge = client.recover(name, status="assigned", tasks=[AOD]).name
    page.reload()
    expect(headline(page)).to_have_text("1 lumi is missing; 1 is being recovered")

    run(client, of_merge, [succeeded(5, task=AOD)])
    last = run(client, client.recover(name, status="assigned").name, merged(6))
    page.goto(f"requests/{first}/failures")
    expect(headline(page)).to_have_text("Complete: all 6 lumis, once each")
    expect(page.locator("#missing")).to_contain_text("Nothing is missing.")
    expect(page.locator("#missing").get_by_role("link")).to_have_text([first, of_merge, last])
    expect(page.locator(".tabs .badge, .figures .bad, #proposal")).to_have_count(0)


def test_the_missing_lumis_and_files_can_be_copied(page, client):
    name = run(client, with_own_team(client), [*merged(*range(1, 9)), *(failed(lumi, 50660) for lumi in (9, 10))], 10)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"requests/{name}/failures")
    for what, text in {"lumis": '{"1": [[9, 10]]}', "files": "/store/data/0.root\n/store/data/1.root"}.items():
        button = page.get_by_role("button", name=f"Copy the missing {what} of {TOP}")
        button.click()
        expect(button).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == text


def test_a_decline_for_merged_work_lists_the_files_that_hold_it(page, client):
    name = run(client, with_own_team(client), [succeeded(1), succeeded(1, task=DQM), failed(1, 60307, task=AOD)], 1)
    file = {"lfn": "/store/data/merged.root"}
    run(client, client.recover(name, status="assigned").name, [succeeded(1, task=AOD, outputs=[file])])
    client.mark_outputs_removed(name)
    page.goto(f"requests/{name}/failures")
    expect(page.get_by_role("group", name="1 merged file with some of this work")).to_have_text(file["lfn"])


def test_a_job_that_an_abort_stopped_is_not_shown_as_a_failure_of_its_site(page, client):
    name = with_attempts(client, [failed(1, None, end="removed", stopped=True)])
    page.goto(f"requests/{name}/failures")
    expect(page.locator(".figures > div").filter(has_text="Stopped by an operator")).to_contain_text("1")
    expect(page.locator(".evidence .badge.bad")).to_have_count(0)
    page.goto(f"requests/{name}/tasks/{TOP}/job?id=1")
    expect(page.get_by_role("heading", level=2).first).to_contain_text("Cause: stopped")


def test_a_suggested_memory_is_applied_to_a_running_request(page, client):
    name = ran(client, [attempt("Reco", job, FINE) for job in range(1, 6)], "running-open")
    page.goto(f"requests/{name}/failures")
    press(page, "Apply the suggested Memory to Reco")
    submit(page, "Apply")
    expect(notice(page)).to_contain_text("Applied.")
    assert tasks(client, name)["Reco"]["memory_mb"] == 1800


def test_a_proposal_that_has_changed_since_its_preview_is_shown_before_it_is_made(page, client):
    name = ran(client, [attempt("Reco", 1, KILLED)])
    page.goto(f"requests/{name}/failures")
    expect(row(preview(page), "Reco").locator("ins")).to_have_text("2,600 MB")
    client.report_attempts(name, [attempt("Reco", 2, KILLED, peak_rss_mb=9000)])
    press(page, "Recover and assign")
    expect(outcome(page)).to_contain_text("Nothing was saved")
    expect(field(page, "Memory of Reco")).to_have_attribute("placeholder", "9900")
    expect(row(preview(page), "Reco").locator("ins")).to_have_text("9,900 MB")
    expect(page.locator("[data-reasons]")).to_contain_text("Memory 9900:")
    expect(page.locator("[data-failed-jobs]")).to_have_text("2 failed jobs")
    assert recoveries(client, name) == {}
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("Recovered 1 task.")
    assert tasks(client, recoveries(client, name)["Reco"]["request"])["Reco"]["memory_mb"] == 9900


def test_work_that_is_only_unknown_is_not_called_missing(page, client):
    name = run(client, with_own_team(client), merged(1, 2, 3))
    page.goto(f"requests/{name}")
    expect(page.get_by_role("link", name="Failures not known")).to_be_visible()
