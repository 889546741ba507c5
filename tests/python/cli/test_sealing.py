import base64
import csv
import json
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import mlkem

from support import run_cli, with_coefficient_q
from tensorkem import keys

pytestmark = pytest.mark.usefixtures("scratch")
IDS = ["pump-1", "'007", "a,b", "'=1+1", "Zürich"]  # As a file has them.
MESSAGE = b"\x00\xffkey\r\n"


def run(command, **options):
    return run_cli(*command.split(), **options)


def table(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(name, heading):
    return [row[heading] for row in table(name)]


def save(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def mode(name):
    return Path(name).stat().st_mode & 0o777


def fleet(scheme="ML-KEM-768"):
    save("ids.csv", [{"id": id} for id in IDS])
    Path("message").write_bytes(MESSAGE)
    run(f"keygen --scheme {scheme} --ids ids.csv --public fleet.csv --secret secrets.csv")


def one_key():
    public, secret = keys.generate()
    keys.save("pk.pem", public)
    keys.save("sk.pem", secret)
    Path("message").write_bytes(MESSAGE)
    return public, secret


@pytest.mark.parametrize("name", ["ML-KEM-768", "X-Wing"])
def test_ids_go_from_keygen_to_open(name):
    fleet(name)
    summary = json.loads(run("seal --to fleet.csv --in message --out sealed.csv --json").stdout)
    assert summary == {"scheme": name, "sealed_file": "sealed.csv", "count": len(IDS)}
    save("secrets.csv", table("secrets.csv")[::-1])
    run("open --secret secrets.csv --in sealed.csv --out opened.csv")
    encoded = base64.b64encode(MESSAGE).decode()
    assert table("opened.csv") == [{"id": id, "message_base64": encoded} for id in IDS]
    assert mode("secrets.csv") == mode("opened.csv") == 0o600


def test_one_recipient_has_plain_bytes_that_cryptography_opens():
    _, secret = one_key()
    options = "--kdf HKDF-SHA512 --aead ChaCha20-Poly1305 --info purpose"
    sealed = run(f"seal --to pk.pem --in - --out - {options}", input=MESSAGE, text=False).stdout
    suite = hpke.Suite(hpke.KEM.MLKEM768, hpke.KDF.HKDF_SHA512, hpke.AEAD.CHACHA20_POLY1305)
    key = mlkem.MLKEM768PrivateKey.from_seed_bytes(secret.seed)
    assert suite.decrypt(sealed, key, info=b"purpose") == MESSAGE
    run(f"open --secret sk.pem --in - --out opened {options}", input=sealed, text=False)
    assert (Path("opened").read_bytes(), mode("opened")) == (MESSAGE, 0o600)


def test_a_psk_and_aad_must_agree():
    one_key()
    Path("psk").write_text("ab" * 32 + "\n")
    Path("same").write_text("AB" * 32 + "\r\n", encoding="utf-16")
    run("seal --to pk.pem --in message --out sealed --psk-file psk --psk-id k --aad a")
    command = "open --secret sk.pem --in sealed --out opened"
    for options in "--aad a", "--psk-file psk --psk-id k":
        assert "cannot be opened" in run(f"{command} {options}", status=1).stderr
    run(f"{command} --psk-file same --psk-id k --aad a")
    assert Path("opened").read_bytes() == MESSAGE


def test_own_messages_under_one_key_and_rejects_on_both_sides():
    public, _ = one_key()
    bad = with_coefficient_q(np.frombuffer(public, np.uint8)[None], [0]).tobytes()
    texts = {"a": 'one, "two"\nthree', "b": "lost", "c": "'=SUM(A1)", "d": "forged"}
    rows = [
        {"id": id, "public_key": (bad if id == "b" else public).hex(), "message": text}
        for id, text in texts.items()
    ]
    save("fleet.csv", rows)
    command = "seal --to fleet.csv --out sealed.csv"
    assert "line 4: id 'b': the key is not a valid" in run(command, status=1).stderr
    assert "1 rejected, 3 done" in run(f"{command} --rejects bad.csv").stderr
    assert column("bad.csv", "id") == ["b"]
    sealed = table("sealed.csv")
    sealed[2]["sealed"] = sealed[2]["sealed"][:-4]
    save("sealed.csv", sealed)
    command = "open --secret sk.pem --in sealed.csv --out opened.csv --text"
    assert "line 4: id 'd': cannot be opened" in run(command, status=1).stderr
    run(f"{command} --rejects forged.csv")
    assert table("opened.csv") == [{"id": id, "message": texts[id]} for id in "ac"]
    assert "every row" in run(f"{command} --rejects all.csv --info x --force", status=1).stderr
    assert column("all.csv", "id") == ["a", "c", "d"]


def test_a_run_that_rejects_every_row_replaces_no_output():
    fleet()
    run("seal --to fleet.csv --in message --out sealed.csv")
    Path("rounded.csv").write_text("id\n1.23457E+14\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command, rows in [
        ("keygen --ids rounded.csv --public fleet.csv --secret secrets.csv", 1),
        ("open --secret secrets.csv --in sealed.csv --out opened.csv --info other", len(IDS)),
    ]:
        assert "every row" in run(f"{command} --rejects bad.csv --force", status=1).stderr
        assert len(table("bad.csv")) == rows
        Path("bad.csv").unlink()
        assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_folders_name_their_keys():
    Path("message").write_text("hello")
    for folder, side in zip(
        ["public", "secret"], zip(*[keys.generate() for _ in "ab"], strict=True), strict=True
    ):
        Path(folder).mkdir()
        keys.save(f"{folder}/a.example.pem", side[0])
        keys.save(f"{folder}/b.der", side[1])
    Path("public/notes.txt").write_text("no key")
    run("seal --to public --in message --out sealed.csv --rejects bad.csv")
    assert column("bad.csv", "file") == ["public/notes.txt"]
    opened = run("open --secret secret --in sealed.csv --out - --text").stdout
    assert opened == "id,message\na.example,hello\nb,hello\n"


def test_a_bundle_keeps_its_numbers_past_a_bad_key_and_a_batch():
    Path("message").write_text("hello")
    run("keygen -n 2050 --public pk.pem --secret sk.pem")
    with keys.Reader("pk.pem") as reader:
        rows = with_coefficient_q(reader.take(2050).rows, [1])
    keys.save("pk.pem", rows, scheme="ML-KEM-768", force=True)
    run("seal --to pk.pem --in message --out sealed.csv --rejects bad.csv")
    run("open --secret sk.pem --in sealed.csv --out opened.csv")
    assert column("opened.csv", "id") == [str(n) for n in range(1, 2051) if n != 2]


@pytest.mark.parametrize("name", ["ML-KEM-768", "NTRU-HRSS-701"])
def test_encaps_and_decaps_carry_ids(name):
    fleet(name)
    run("encaps --public fleet.csv --ciphertext ct.csv --shared-secret ss.csv")
    assert (column("ss.csv", "id"), mode("ss.csv")) == (IDS, 0o600)
    command = "decaps --secret secrets.csv --ciphertext -"
    assert run(command, input=Path("ct.csv").read_text()).stdout == Path("ss.csv").read_text()
    save("secrets.csv", table("secrets.csv")[1:])
    refusal = run(command, input=Path("ct.csv").read_text(), status=1).stderr
    assert "line 2: id 'pump-1': secrets.csv has no key with this id" in refusal


def test_mistakes_are_named_and_leave_no_file():
    fleet()
    run("seal --to fleet.csv --in message --out sealed.csv")
    Path("empty.csv").write_text("id,public_key\n")
    Path("named.csv").write_text(Path("fleet.csv").read_text().replace("id", "device", 1))
    Path("blank").write_text("\n")
    Path("nothing").touch()
    Path("short").write_text("ab" * 16)
    with Path("huge").open("wb") as sparse:
        sparse.truncate((16 << 20) + 1)
    before = set(Path().iterdir())
    seal = "seal --out out.csv --to"
    for command, status, cause in [
        (f"{seal} fleet.csv", 2, "--in"),
        (f"{seal} fleet.csv --in huge", 1, "16,777,216 bytes"),
        (f"{seal} empty.csv --in message", 1, "has no rows"),
        (f"{seal} named.csv --in message", 1, "no column is named id"),
        (f"{seal} fleet.csv --in message --scheme X-Wing", 1, "is of ML-KEM-768"),
        (f"{seal} fleet.csv --in message --psk-file message --psk-id k", 1, "expected hex"),
        (f"{seal} fleet.csv --in message --psk-file blank --psk-id k", 1, "blank: expected 64"),
        (f"{seal} fleet.csv --in message --psk-file short --psk-id k", 1, "hex digits, got 32"),
        ("convert fleet.csv fleet.pem", 1, "has rows with ids"),
        (f"{seal} fleet.csv --in message --psk-id k", 2, "go together"),
        ("seal --to fleet.csv --in message --out out.bin", 2, "end it with .csv"),
        ("seal --to fleet.csv --in message --out fleet.csv --force", 2, "also an input"),
        ("open --secret secrets.csv --in sealed.csv --out out.csv --text", 1, "not UTF-8 text"),
        ("open --secret secrets.csv --in message --out out", 1, "several keys"),
        ("open --secret secrets.csv --in nothing --out out", 1, "nothing: is empty"),
        ("keygen --public a.csv --secret b.csv --encrypt", 2, "a password does not apply"),
        ("encaps --public fleet.csv --ciphertext ct.bin", 2, "end it with .csv"),
    ]:
        assert cause in run(command, status=status).stderr
    assert set(Path().iterdir()) == before
