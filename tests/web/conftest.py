import pytest
from site_data import Server, fill


@pytest.fixture
def serve(space):
    servers = []

    def start(*flags):
        servers.append(Server(space, *flags))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def site(space, serve):
    fill(space)
    return serve("--rate-limit", "100000")
