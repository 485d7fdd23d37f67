"""From failures to an assigned recovery, in a browser."""

from playwright.sync_api import expect

from support.browser import field, follow, notice, outcome, press, preview, row, send_button, submit
from support.examples import task_chain
from support.steps import advance, approved, tasks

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
    follow(page, "Failures 2")
    expect(row(page, "T2_XX_Alpha").get_by_role("cell")).to_have_text(["6", "2", "memory 2"])

    chart = page.get_by_role("img", name="Peak memory of 9 attempts")
    limit = chart.locator(".limit").bounding_box()["x"]
    succeeded, failed = (chart.locator(f'.{kind}:not([height="0.00%"])') for kind in ("succeeded", "failed"))
    assert succeeded.bounding_box()["x"] < limit < failed.bounding_box()["x"]

    page.get_by_role("link", name="job 1", exact=True).click()
    expect(page.get_by_role("listitem")).to_contain_text(["Attempt 1 at T2_XX_Beta", "Attempt 2 at T2_XX_Alpha"])
    spans = page.locator(".timeline line:not(.track)").all()
    assert [(each.get_attribute("x1"), each.get_attribute("x2")) for each in spans] == [
        ("0.00%", "33.33%"),
        ("66.67%", "100.00%"),
    ]

    follow(page, "All failures")
    expect(field(page, "Memory of Reco")).to_have_attribute("placeholder", "2600")
    expect(row(preview(page), "Reco").locator("ins")).to_have_text("2,600 MB")
    assert recoveries(client, name) == {}
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("Recovered 1 task.")
    recovery = recoveries(client, name)["Reco"]
    assert (recovery["status"], tasks(client, recovery["request"])["Reco"]["memory_mb"]) == ("assigned", 2600)

    page.goto(f"requests/{name}/failures")
    expect(page.get_by_role("link", name=recovery["request"])).to_be_visible()
    expect(page.get_by_text("Proposed recovery")).to_have_count(0)


def test_the_proposal_can_be_edited_and_a_task_left_out(page, client):
    name = ran(client, [attempt(task, 1, KILLED) for task in ("Digi", "Reco")])
    page.goto(f"requests/{name}/failures")
    for task in ("Digi", "Reco"):
        page.get_by_role("checkbox", name=task).uncheck()
    expect(preview(page)).to_have_text("No task is chosen.")
    expect(send_button(page)).to_be_disabled()

    page.get_by_role("checkbox", name="Digi").check()
    field(page, "Memory of Digi").fill("3500")
    expect(preview(page).locator("td ins")).to_have_text("3,500 MB")
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("Recovered 1 task.")
    (recovery,) = recoveries(client, name).values()
    made = tasks(client, recovery["request"])
    assert (made["Digi"]["memory_mb"], made["Reco"]["memory_mb"]) == (3500, 2000)


def test_a_declined_recovery_says_why_and_can_be_overruled(page, client):
    name = ran(client, [attempt("Reco", 1, CRASHED)])
    page.goto(f"requests/{name}/failures")
    expect(page.get_by_text("A retry is not expected to help:")).to_be_visible()
    expect(preview(page)).to_have_text("Nothing would be resubmitted.")
    page.get_by_role("checkbox", name="Resubmit even").check()
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("resubmitted, although")
    assert recoveries(client, name)["Reco"]["status"] == "assigned"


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
    assert recoveries(client, name) == {}
    submit(page, "Recover and assign")
    expect(notice(page)).to_contain_text("Recovered 1 task.")
    assert tasks(client, recoveries(client, name)["Reco"]["request"])["Reco"]["memory_mb"] == 9900
