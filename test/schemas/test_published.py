import jsonschema
import pytest

from reqmgr.schemas.published import creation_schema, update_schema
from reqmgr.service.admin.demo import example_requests
from support.examples import BY_TYPE, PLACEMENT


def is_valid(body, schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema).is_valid(body)


@pytest.mark.parametrize(
    "body",
    [make() for make in BY_TYPE.values()] + [each.get("createRequest", each) for each in example_requests().values()],
)
def test_the_published_schemas_take_what_the_service_takes(body):
    schema = creation_schema(body["RequestType"])
    assert is_valid(body, schema)
    for fault in ({"Memroy": 1}, {"Memory": 0}, {"RequestString": "two words"}):
        assert not is_valid(body | fault, schema)


def test_the_update_schema_takes_an_assignment_by_task():
    assert is_valid({"RequestStatus": "assigned", **PLACEMENT, "Memory": {"Reco": "+500"}}, update_schema())
    assert not is_valid({"InputDataset": "/A/B-v1/RAW"}, update_schema())
