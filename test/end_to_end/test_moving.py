"""A server whose address changes."""

from support.examples import rereco
from support.server import Server
from support.steps import assigned
from support.workload import flattened, loaded

ELSEWHERE = "https://configs.example.org/couchdb"


def test_what_named_this_server_follows_it_and_any_other_address_stays(tmp_path, both_stores):
    old, new = "https://old.example.org", "https://new.example.org"
    with Server(tmp_path, "--dev-user", "ops", *both_stores(), env={"REQMGR_PUBLIC_URL": old}) as server:
        parent = assigned(server.client, rereco())
        child = server.client.resubmit(parent, "DataProcessing").name
        given = assigned(server.client, rereco(ConfigCacheUrl=ELSEWHERE))
        server.stop()
        server.env = {"REQMGR_PUBLIC_URL": new}
        server.start()
        client = server.client

        def everything_served(name):
            paths = (f"request/{name}", f"spec/{name}", f"splitting/{name}")
            workload = client.send("GET", f"/couchdb/reqmgr_workload_cache/{name}/spec").content
            return str([*map(client.read, paths), flattened(loaded(workload))])

        grandchild = client.resubmit(child, "DataProcessing").name
        client.update(child, client.document(child) | {"RequestStatus": "assignment-approved"})
        for name in (parent, child, grandchild):
            assert client.document(name)["ConfigCacheUrl"] == f"{new}/couchdb"
            assert old not in everything_served(name)
        assert client.document(child)["ACDCServer"] == f"{new}/couchdb"
        assert client.document(given)["ConfigCacheUrl"] == ELSEWHERE
