"""The parent locks on a server that has no DBS to ask. test_catalogues.py has those that come from DBS."""

from support.examples import rereco
from support.server import Server
from support.steps import approved, refusal


def test_stored_locks_are_given_out_only_while_they_cover_every_request(tmp_path):
    with Server(tmp_path, "--dev-user", "ops") as server:
        client = server.client
        unknown = (503, {"": "parents-unknown"})

        def locks():
            return client.read("parentlocks")[0]["parentlocks"]

        def reader_of_parents(dataset):
            return approved(client, rereco(InputDataset=dataset, IncludeParents=True))

        approved(client, rereco())
        assert locks() == []
        reader_of_parents("/Muons/Run2030A-v1/AOD")
        assert refusal(locks) == unknown
        client.write("PUT", "parentlocks", {"parentlocks": ["/Muons/Run2030A-v1/RAW"]})
        reader_of_parents("/Muons/Run2030A-v1/AOD")
        assert locks() == ["/Muons/Run2030A-v1/RAW"]

        later = reader_of_parents("/Jets/Run2030A-v1/AOD")
        assert refusal(locks) == refusal(client.read, "parentlocks/ALL_DOCS") == unknown
        client.set_status(later, "rejected")
        assert locks() == ["/Muons/Run2030A-v1/RAW"]
        client.write("DELETE", "parentlocks", None)
        assert refusal(locks) == unknown
        assert refusal(client.write, "PUT", "parentlocks", {"parentlocks": "/A/B-v1/RAW"})[0] == 400
