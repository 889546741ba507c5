"""The gateway's key pair in mode 2, when the service holds it and an operator steps in."""

import itertools

import pytest

from network import Network
from tensorkem.iot import Node
from tensorkem.iot.kems import ServiceKems
from tensorkem.iot.symmetric import stacked, unstacked
from tensorkem.service.client import Client
from tensorkem.service.local import LocalServer
from tensorkem.service.model import ServiceError

NAMES = (f"gateway-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    server = LocalServer(tmp_path_factory.mktemp("service"), device="cpu")
    with server, Client(server.grpc, server.token) as connected:
        yield connected


@pytest.fixture
def name():
    return next(NAMES)


def start_gateway(network, client, name):
    kems = ServiceKems(client, "ML-KEM-768", name)
    network.nodes[True] = Node(network.fleet, True, network.now, kems, network.policy)


@pytest.fixture
def network(client, name):
    network = Network(2, retire_seconds=2)
    start_gateway(network, client, name)
    network.run(10)
    assert network.talks()
    return network


def test_old_versions_are_destroyed_even_behind_a_destroyed_one(client, name):
    kems = ServiceKems(client, "ML-KEM-768", name)
    public_keys, versions = zip(*kems.new_keys(3), strict=True)
    ciphertexts, secrets = map(unstacked, kems.encapsulate(stacked(public_keys))[:2])
    assert kems.decapsulate(versions, ciphertexts) == list(secrets)
    client.destroy_key(name, versions[1])
    kems.destroy_before(versions[2])
    assert kems.decapsulate(versions, ciphertexts) == [None, None, secrets[2]]


def test_a_destroyed_version_is_replaced_at_once(network, client, name):
    for _ in range(2):
        destroyed = client.destroy_key(name, client.get_key(name).version).version
        network.restart(False)
        network.run(20)
        assert network.talks()
        assert client.get_key(name).version == destroyed + 1


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("only_the_latest", [False, True])
def test_a_disabled_key_stays_so_until_it_is_enabled(
    network, client, name, only_the_latest, restarts
):
    latest = client.get_key(name).version
    client.disable_key(name, latest * only_the_latest)
    if restarts:
        start_gateway(network, client, name)
    network.restart(False)
    for _ in range(3):
        with pytest.raises(ServiceError, match="is disabled"):
            network.run(20)
    assert (client.get_key(name).version, client.get_key(name).state) == (latest, "disabled")
    assert not network.sensors.has_key(network.ids[0], network.now)
    client.enable_key(name)
    network.run(20)
    assert network.talks()
