from support.examples import rereco
from support.steps import advance, assigned, refusal


def statuses(client, *names):
    return [client.document(name)["RequestStatus"] for name in names]


def test_the_family_is_the_same_tree_from_any_member(client):
    root = assigned(client, rereco())
    child = client.resubmit(root, "DataProcessing").name
    grandchild = client.resubmit(child, "DataProcessingMergeAODout").name
    clone = client.clone(root).name
    expected = [(root, "original", 0), (child, "resubmission", 1), (grandchild, "resubmission", 2), (clone, "clone", 1)]
    for member in (root, grandchild, clone):
        assert [(row["request"], row["relation"], row["depth"]) for row in client.family(member)] == expected


def test_cancel_picks_each_members_legal_status_and_spares_clones(client):
    root = assigned(client, rereco())
    completed, dead = (client.resubmit(root, "DataProcessing").name for _ in range(2))
    advance(client, completed, "completed")
    client.set_status(dead, "rejected")
    below_the_dead, clone = client.resubmit(dead, "DataProcessing").name, client.clone(root).name
    reply = client.cancel(root).reply
    assert statuses(client, root, completed, below_the_dead, clone) == ["aborted", "rejected", "rejected", "new"]
    assert [row["request"] for row in reply["moved"]] == [root, completed, below_the_dead]
    assert [row["request"] for row in reply["skipped"]] == [dead]
    assert client.cancel(root).reply["moved"] == []


def test_a_cascade_lists_what_it_moved_and_skipped_and_leaves_orphans_findable(client):
    root = assigned(client, rereco())
    done, late = (client.resubmit(root, task).name for task in ("DataProcessing", "DataProcessingMergeAODout"))
    for name, status in ((root, "completed"), (done, "completed"), (late, "running-closed")):
        advance(client, name, status)
    reply = client.update(root, {"RequestStatus": "closed-out", "cascade": True, "AcceptIncomplete": "in haste"}).reply
    assert reply["moved"] == [{"request": name, "from": "completed", "to": "closed-out"} for name in (root, done)]
    assert [(row["request"], row["status"]) for row in reply["skipped"]] == [(late, "running-closed")]
    assert late not in client.orphans()
    client.set_status(late, "completed")
    assert late in client.orphans()


def test_a_cascade_that_the_parent_cannot_make_moves_nothing(client):
    root = assigned(client, rereco())
    child = client.resubmit(root, "DataProcessing").name
    assert refusal(client.set_status, root, "rejected", cascade=True) == (400, {"RequestStatus": "transition"})
    assert statuses(client, root, child) == ["assigned", "new"]
