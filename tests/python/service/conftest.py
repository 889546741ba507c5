import itertools

import pytest

_tenants = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    from tensorkem.service.local import LocalServer

    limits = {"max_items": 5000, "max_bytes": 8 << 20, "destroy_after_seconds": 2}
    with LocalServer(tmp_path_factory.mktemp("service"), device="cpu", **limits) as running:
        yield running


@pytest.fixture
def tenant():
    return f"tenant-{next(_tenants)}"


@pytest.fixture
def token(server, tenant):
    return server.store.accounts.create_token(tenant, 600)[1]


@pytest.fixture
def client(server, token):
    from tensorkem.service.client import Client

    with Client(server.grpc, token) as connected:
        yield connected


@pytest.fixture
def web(server, token):
    import httpx

    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=server.http, headers=headers, trust_env=False, timeout=30) as opened:
        yield opened
