"""Creating, cloning, resubmitting and ending requests in a browser."""

import json

from playwright.sync_api import expect

from reqmgr.web.pages.words import typed
from support.browser import field, follow, notice, press, preview, problems, row, settle, submit, visit
from support.examples import rereco, task_chain, with_skim
from support.server import Server
from support.steps import assigned, tasks

JSON = "The request, as JSON"


def shown_request(page, done):
    expect(notice(page)).to_contain_text(done)
    return page.get_by_role("heading", level=1).inner_text()


def upload(page, content):
    field(page, "Upload a file").set_input_files({"name": "mine.json", "mimeType": "text/plain", "buffer": content})


def test_pasted_json_is_previewed_and_a_refusal_leaves_it_in_place(page, client):
    page.goto("create")
    faulty = json.dumps(task_chain(Memroy=4000))
    field(page, JSON).fill(faulty)
    expect(problems(page)).to_contain_text("did you mean Memory?")
    expect(field(page, JSON)).to_have_value(faulty)

    field(page, JSON).fill(faulty.replace("Memroy", "Memory"))
    expect(row(preview(page), "Digi")).to_contain_text("4,000 MB")
    submit(page, "Create")
    assert tasks(client, shown_request(page, "Created."))["Digi"]["memory_mb"] == 4000


def test_an_uploaded_file_may_have_a_byte_order_mark_and_another_encoding_is_named(page, client):
    text = json.dumps(rereco(Comments="Zürich"), indent=1, ensure_ascii=False).replace("\n", "\r\n")
    page.goto("create")
    upload(page, text.encode("latin-1"))
    expect(problems(page)).to_contain_text("mine.json is not UTF-8")
    upload(page, text.encode("utf-8-sig"))
    expect(preview(page)).to_contain_text("The request will be new.")
    submit(page, "Create")
    assert client.document(shown_request(page, "Created."))["Comments"] == "Zürich"


def test_an_empty_server_leads_to_an_example_that_can_be_created(browser, tmp_path):
    with Server(tmp_path, "--dev-user", "ops", configs=()) as server, visit(browser, server) as page:
        page.goto("/")
        follow(page, "Create a request")
        field(page, "Start from an example").select_option(label="taskchain")
        press(page, "Add the examples' configurations")
        expect(preview(page).get_by_role("table")).to_be_visible()
        submit(page, "Create")
        assert server.client.document(shown_request(page, "Created."))["RequestType"] == "TaskChain"


def test_a_task_in_the_tree_is_resubmitted_with_more_memory(page, client):
    parent = assigned(client, task_chain(Memory=9000))
    page.goto(f"requests/{parent}")
    follow(page, "Digi, Processing", page.get_by_role("group", name="The task tree"))
    follow(page, "Resubmit from here")
    expect(field(page, "Memory of Gen")).to_have_count(0)
    field(page, "Memory of Digi").fill("12000")
    expect(row(preview(page), "Digi").locator("ins")).to_have_text("12,000 MB")
    submit(page, "Create the resubmission")

    child = tasks(client, shown_request(page, "Resubmitted."))
    assert (next(iter(child)), child["Digi"]["memory_mb"], child["Reco"]["memory_mb"]) == ("Digi", 12000, 9000)
    expect(row(page, "Reco")).to_contain_text("9,000 MB inherited: creation by ops")
    follow(page, "Digi")
    expect(row(page, "Memory")).to_contain_text("replaced 9,000 MB")


def test_a_clone_takes_the_edits_and_the_next_version(page, client):
    source = assigned(client, rereco(), Memory=5000)
    page.goto(f"requests/{source}/clone")
    field(page, "TimePerEvent of DataProcessing").fill("6")
    expect(preview(page)).to_contain_text("-v2/AOD")
    assert submit(page, "Create the clone").post_data_json == {"TimePerEvent": 6}
    clone = client.document(shown_request(page, "Cloned."))
    assert (clone["Memory"], clone["TimePerEvent"], clone["ProcessingVersion"]) == (5000, 6, 2)


def test_aborting_shows_the_whole_family_first(page, client):
    parent = assigned(client, rereco())
    child = client.resubmit(parent, "DataProcessing").name
    page.goto(f"requests/{parent}")
    press(page, "Abort")
    expect(preview(page).locator("ins")).to_have_text(["aborted", "rejected"])
    assert client.spec(parent)["status"] == "assigned"
    submit(page, "Abort")
    expect(notice(page)).to_contain_text("Aborted. This moved 2 requests.")
    assert "aborted" in [layer["status"] for layer in client.history(parent)]
    assert client.spec(child)["status"] == "rejected"


def test_a_clones_boxes_show_what_the_clone_will_get(page, client):
    source = assigned(client, rereco(), MergedLFNBase="/store/hidata", SiteBlacklist=["T2_XX_Gamma"])
    page.goto(f"requests/{source}/clone")
    settle(page)
    shown = page.locator("[data-field]:not(select, .field[hidden] *)").evaluate_all(
        "all => Object.fromEntries(all.map(box => [box.name, box.value || box.placeholder]))"
    )
    submit(page, "Create the clone")
    clone = client.document(shown_request(page, "Cloned."))
    assert shown["ProcessingVersion"] == "2"
    stored = {name: typed(value) for name, value in clone.items() if name in shown and value not in ("null", {})}
    assert {name: shown[name] for name in stored} == stored
    assert not (shown.get("Team") or shown.get("SiteWhitelist"))


def test_an_example_does_not_replace_typed_text_unasked_and_back_does_not_offer_a_request_again(page):
    page.goto("requests")
    follow(page, "New request")
    text = json.dumps(rereco())
    field(page, JSON).fill(text)
    page.once("dialog", lambda question: question.dismiss())
    field(page, "Start from an example").select_option(label="taskchain")
    expect(field(page, JSON)).to_have_value(text)
    submit(page, "Create")
    shown_request(page, "Created.")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Requests")


def test_a_value_typed_into_a_resubmission_counts_even_if_its_parent_has_it(page, client):
    parent = assigned(client, with_skim(Memory=9000, SkimMemory1=2500))
    page.goto(f"requests/{parent}/tasks/DataProcessing/resubmit")
    field(page, "Memory of all tasks").fill("9000")
    expect(row(preview(page), "Pick").locator("ins")).to_have_text("9,000 MB")
    expect(row(preview(page), "Pick")).to_contain_text("1 file")
    submit(page, "Create the resubmission")
    assert tasks(client, shown_request(page, "Resubmitted."))["Pick"]["memory_mb"] == 9000
