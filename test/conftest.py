import pytest
from hypothesis import HealthCheck, settings

from support.examples import PLACEMENT
from support.in_process import running_service
from support.server import Server

pytest_plugins = ["support.couch"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--lives", type=int, default=60, help="How many families the ledger's property test goes through.")
    parser.addoption("--first-life", type=int, default=0, help="The seed of the first of them.")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by many tests, so each looks only at the requests that it made."""
    with Server(tmp_path_factory.mktemp("server"), "--dev-user", "ops") as running:
        # Tests claim for teams of their own, after which an assignment to a team without agents draws a warning.
        running.client.claim(PLACEMENT["Team"], "idle-agent")
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("service")) as running:
        yield running
