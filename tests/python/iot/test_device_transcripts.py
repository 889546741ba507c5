"""The published transcripts, through the C code on the host and on a Cortex-M4.

Run this file to write key-refresh-steps.json anew.
"""

import hashlib
import hmac
import io
import itertools
import json
from collections import Counter
from unittest.mock import patch

import pytest

import tensorkem
from kit import Result
from network import Network
from support import ROOT
from tensorkem.iot import Fleet, Node, Sensor, policy
from tensorkem.iot.wire import Type

STEPS = ROOT / "docs/key-refresh-steps.json"
HANDSHAKES = json.loads((ROOT / "docs/key-refresh-transcripts.json").read_text())
ATTEMPTS = json.loads((ROOT / "docs/puf-transcripts.json").read_text())["attempts"]


def fleet_of(entry):
    gateway, sensor, psk = (bytes.fromhex(entry[name]) for name in ("gateway", "sensor", "psk"))
    return Fleet(gateway, entry["mode"], tensorkem.scheme(entry["kem"]), [Sensor(sensor, psk)])


def draw_from(kit, values):
    left = list(map(bytes.fromhex, values))
    kit.random = lambda _: left.pop(0)
    return left


@pytest.mark.parametrize("entry", HANDSHAKES, ids=lambda e: f"{e['mode']}, {len(e['messages'])}")
def test_the_handshakes(kit, entry):
    messages = [(each["from"], bytes.fromhex(each["bytes"])) for each in entry["messages"]]
    undrawn = draw_from(kit, entry["random"]["sensor"])
    kit.start_sensor(fleet_of(entry))
    for side, message in messages:
        if side == "gateway":
            assert kit("receive", message, 0) is Result.OK
        elif message[1] == Type.READING:
            kit("send", b"22.0 C", 0)
        elif message[1] == Type.DATA and len(message) > 26:
            kit("send_once", b"21.5 C", 0)
        else:
            kit("work", 0)
    assert kit.published == [message for side, message in messages if side == "sensor"]
    assert kit.delivered == [b"21.5 C"] * (entry["mode"] == 2)
    assert kit.status(0)[:2] == (True, 0)
    assert len(undrawn) == (2 if (entry["mode"], len(messages)) == (1, 6) else 0)


class Recorded:
    """A sensor's node, which notes each step in which it takes or sends anything, or times out."""

    def __init__(self, node, drawn):
        self._node, self._drawn, self.steps = node, drawn, []
        self.inbox, self.outbox = node.inbox, node.outbox

    def work(self, now, **event):
        before = event.pop("before", len(self.outbox))
        timeouts = self._node.counts["timeouts"]
        self._node.work(now)
        sent = [message.hex() for _, message in list(self.outbox)[before:]]
        if event or sent or self._node.counts["timeouts"] > timeouts:
            outcome = {"random": self._drawn[:], "sends": sent, "held": self._node.unacknowledged}
            self.steps.append({"ms": round(1000 * now), **event, **outcome})
            self._drawn.clear()

    def receive_many(self, messages, now):
        self.work(now)
        for sensor, message in messages:
            before, drops = len(self.outbox), self._node.reports.drops.copy()
            self._node.receive(sensor, message, now)
            dropped = [drop.name.lower() for drop in self._node.reports.drops - drops]
            event = {"type": Type(message[1]).name, "receives": message.hex()}
            self.work(now, before=before, **event, dropped=next(iter(dropped), None))

    def send(self, sensor, payload, now):
        before = len(self.outbox)
        assert self._node.send(sensor, payload, now)
        self.work(now, before=before, reading=payload.hex())


class Scripted(Network):
    def __init__(self, fleet):
        self._streams = {
            side: io.BytesIO(hashlib.shake_128(name).digest(4000))
            for side, name in ((True, b"gateway"), (False, b"sensor"))
        }
        super().__init__(fleet.mode, fleet=fleet)

    def new_node(self, is_gateway):
        drawn = []

        def random(size):
            drawn.append((data := self._streams[is_gateway].read(size)).hex())
            return data

        node = Node(self.fleet, is_gateway, self.now, random=random)
        return node if is_gateway else Recorded(node, drawn)


def steps_of(mode):
    """The first message of each type is lost, and a READING among others. Then a record is altered,
    and all that the gateway has sent is replayed. Last, the gateway restarts."""
    entry = {
        name: HANDSHAKES[mode - 1][name] for name in ("mode", "kem", "gateway", "sensor", "psk")
    }
    network, seen, numbers = Scripted(fleet_of(entry)), Counter(), itertools.count()

    def delays(message):
        seen[kind := message[1]] += 1
        return [] if seen[kind] == 1 or (kind, seen[kind]) == (Type.READING, 5) else [0]

    def send(count, seconds):
        for _ in range(count):
            network.sensors.send(network.ids[0], b"reading %d" % next(numbers), network.now)
        network.run(seconds)

    network.delays = delays
    network.run(15)
    send(4, 12)
    receipt = network.sent(Type.RECEIPT)[-1][2]
    network.inject(False, network.ids[0], receipt[:9] + b"\x63" + receipt[10:])
    for i, sent in enumerate(dict.fromkeys(each for each in network.history if not each[0])):
        network.inject(*sent, delay=i)
    network.run(15)
    network.restart(True)
    send(1, 10)
    assert len(network.delivered[True]) == 5
    return entry | {"steps": network.sensors.steps}


def all_steps():
    with patch.object(policy, "jittered", float):
        return [steps_of(1), steps_of(2)]


def test_the_steps_are_the_node_s():
    assert json.loads(STEPS.read_text()) == all_steps()


def test_the_steps_with_loss_and_replay(kit, mode):
    entry = json.loads(STEPS.read_text())[mode - 1]
    kit.start_sensor(fleet_of(entry))
    for before, step in itertools.pairwise([{"ms": 0}, *entry["steps"]]):
        if before["ms"] and before["ms"] < step["ms"]:
            kit("work", step["ms"] - 1)
            assert kit.take() == []
        undrawn, ms = draw_from(kit, step["random"]), step["ms"]
        if "receives" in step:
            result = kit("receive", bytes.fromhex(step["receives"]), ms)
            assert result.name.lower() == (step["dropped"] or "ok")
        elif "reading" in step:
            assert kit("send", bytes.fromhex(step["reading"]), ms) is Result.OK
        kit("work", ms)
        sent = [message.hex() for message in kit.take()]
        assert (sent, kit.status(ms)[1], undrawn) == (step["sends"], step["held"], [])


def begin(kit, attempt):
    """Gives the attempt's values as bytes."""
    values = {name: bytes.fromhex(value) for name, value in attempt.items() if name != "scheme"}
    draw_from(kit, [attempt["ct0_coins"], attempt["epk_coins"]])
    kit.use(attempt["scheme"])
    assert (
        kit("hello", values["id"], values["gateway"], values["server_public_key"], 1) is Result.OK
    )
    return values


@pytest.mark.parametrize("attempt", ATTEMPTS, ids=lambda attempt: attempt["scheme"])
def test_the_puf_s_attempts(kit, attempt):
    values = begin(kit, attempt)
    assert kit("answer", values["challenge"], values["memory"]) is Result.OK
    assert kit("proof", values["test"]) is Result.OK
    assert kit.take() == [
        values["hello"],
        values["answer"],
        values["proof"] + values["session_key"],
    ]
    assert not any(kit.memory())


def retagged(values, cells):
    body = values["challenge"][:32] + cells
    t = hashlib.sha3_256(b"tensorkem rbc 1" + values["hello"] + body).digest()
    return body + hmac.digest(values["k0"], b"challenge\0" + t, "sha3_256")


@pytest.mark.parametrize("fault", ["tag", "length", "repeat", "outside", "none"])
def test_a_bad_challenge_reads_no_cell(kit, fault):
    values = begin(kit, ATTEMPTS[0])
    good, end = values["challenge"], 8 * len(values["memory"])
    challenge, expected = {
        "tag": (good[:-1] + bytes([good[-1] ^ 1]), Result.WRONG_TAG),
        "length": (good[:-1], Result.MALFORMED),
        "repeat": (retagged(values, good[32:-36] + good[32:36]), Result.MALFORMED),
        "outside": (retagged(values, good[32:-36] + end.to_bytes(4)), Result.MALFORMED),
        "none": (retagged(values, good[32:-32]), Result.OK),
    }[fault]
    assert kit("answer", challenge, values["memory"]) is expected
    assert any(kit.memory()) == bool(kit.published[-1]) == (fault == "none")
    assert kit("answer", good, values["memory"]) is Result.INVALID


@pytest.mark.parametrize("at", [0, 1000, -1])
def test_a_bad_test_gets_no_proof(kit, at):
    values = begin(kit, ATTEMPTS[0])
    kit("answer", values["challenge"], values["memory"])
    test = bytearray(values["test"])
    test[at] ^= 1
    assert kit("proof", bytes(test)) is Result.WRONG_TAG
    assert not any(kit.published[-1] + kit.memory())


if __name__ == "__main__":
    STEPS.write_text(json.dumps(all_steps(), indent=1) + "\n")
