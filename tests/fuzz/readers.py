"""Atheris targets: readers.py TARGET FOLDER [options of libFuzzer]."""

import hmac
import logging
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tensorkem.keys", "tensorkem.iot", "tensorkem.puf"]):
    from tensorkem import keys, puf
    from tensorkem.iot import Fleet, Node, symmetric
    from tensorkem.iot.wire import Type

FOLDER = Path(sys.argv.pop(2))
FILE = Path(tempfile.mkdtemp(dir=FOLDER)) / "input"
TESTS = Path(__file__).parents[1] / "python"
FLEETS = [Fleet.new(1, mode, "ML-KEM-512") for mode in (1, 2)]


def key_files(data):
    for scheme, format in (None, None), ("ML-KEM-512", None), ("X-Wing", "b64"):
        with suppress(keys.KeyFileError):
            keys.load_many(data, scheme=scheme, format=format)


def readouts(data):
    FILE.write_bytes(data)
    for options in {}, {"format": "columns"}, {"byte_order": "little", "length": 64}:
        with suppress(puf.ReadoutError):
            puf.load_reads(FILE, **options)


def enrolment(data):
    """Two to seventeen reads of any content, cut from the input."""
    count = 2 + len(data) % 16
    size = len(data) // count
    with suppress(puf.ReadoutError):
        puf.enroll([data[size * i : size * (i + 1)] for i in range(count)])


def fleet(data):
    FILE.write_bytes(data)
    with suppress(ValueError):
        Fleet.load(FILE)


def refresh(data):
    handshakes(data)
    records(data)


def handshakes(data):
    """Each byte steps a handshake on, or forges a message, with or without the psk's tag."""
    chosen = FLEETS[len(data) % 2]
    (sensor,) = chosen.sensors
    links = symmetric.links(chosen, [sensor.id], [sensor.psk])
    nodes = [Node(chosen, side, 0) for side in (0, 1)]
    sent, now = [bytes(64)], 0
    for at, byte in enumerate(data[:60]):
        now += byte >> 6
        node, other = nodes[byte & 1], nodes[~byte & 1]
        if byte & 2:
            body = bytearray(sent[(byte >> 3) % len(sent)][:-32] or b"\1")
            body[data[at - 1] % len(body)] ^= data[~at]
            forged = bytes(body) + hmac.digest(links[0][:32], body, "sha256")
            node.receive(sensor.id, forged if byte & 4 else data[at:], now)
        node.work(now)
        while node.outbox:
            sent.insert(0, node.outbox.popleft()[1])
            other.receive(sensor.id, sent[0], now)
        assert not node.inbox


def records(data):
    """Both ends have a key, and seal any plaintext. Each id still reaches the inbox only once."""
    chosen = FLEETS[len(data) % 2]
    sensor, nodes = chosen.sensors[0].id, [Node(chosen, side, 0) for side in (0, 1)]
    ids = []

    def exchange(now):
        for node, other in nodes, nodes[::-1]:
            node.work(now)
            while node.outbox:
                other.receive(*node.outbox.popleft(), now)
            ids.extend(reading.id for reading in other.inbox if reading.id)
            other.inbox.clear()

    for _ in range(4):
        exchange(0)
    assert nodes[0].send(sensor, b"first", 0)
    exchange(0)
    stream = bytes.fromhex(ids[0][:16])
    for now, piece in enumerate(data.split(b"\xff")[:30]):
        nodes[0].send(sensor, b"honest", now)
        is_gateway = len(piece) == 11  # The length of a RECEIPT's other fields.
        kind = Type.RECEIPT if is_gateway else Type.READING
        nodes[is_gateway]._seal(sensor, kind, stream + piece, now)
        exchange(now)
    assert len(set(ids)) == len(ids)
    assert nodes[0].unacknowledged >= 0


def seed(name, corpus):
    if folder := {"keys": "keys", "readouts": "puf"}.get(name):
        for sample in (TESTS / folder / "samples").iterdir():
            (corpus / sample.name).write_bytes(
                sample.read_bytes()[: 5000 if name == "keys" else 400]
            )
    if name == "keys":
        for key in keys.generate("ML-KEM-512"):
            for form in "pem", "der", "hex", "b64", "npy":
                keys.save(corpus / f"{key.kind}.{form}", key, force=True)
    elif name == "fleet":
        FLEETS[0].save(corpus / "fleet", force=True)
    elif name == "readouts":
        read = bytes(range(256))
        (corpus / "hex").write_text(
            "".join(f"{i:04x}: {read[i : i + 16].hex(' ')}\n" for i in range(0, 256, 16))
        )
        (corpus / "csv").write_text(",".join(map(str, read)))
        (corpus / "bits").write_text("".join(f"{byte:08b}\n" for byte in read))


if __name__ == "__main__":
    name = sys.argv.pop(1)
    (corpus := FOLDER / name).mkdir(exist_ok=True)
    seed(name, corpus)
    warnings.simplefilter("ignore")
    logging.disable()
    targets = {each.__name__: each for each in (readouts, enrolment, fleet, refresh)}
    targets["keys"] = key_files
    atheris.Setup([*sys.argv, str(corpus)], targets[name])
    atheris.Fuzz()
