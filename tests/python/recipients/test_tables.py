import base64
import csv
import io
import random

import pytest

from tensorkem import _csv, hpke, keys, scheme
from tensorkem.keys.source import Input
from tensorkem.recipients import blocks, seen
from tensorkem.recipients.cells import Items
from tensorkem.recipients.keyring import Keyring
from tensorkem.recipients.listing import Listing
from tensorkem.recipients.rows import Batch, Rejects, Row, batches, one_by_one
from tensorkem.recipients.table import Table

PAIRS = [keys.generate() for _ in range(2)]
A, B = (base64.b64encode(pair.public_key).decode() for pair in PAIRS)
HEAD = "id,public_key,message\n"
CLEAN = f"{HEAD}a,{A},hello\nb,{B},grüß\n"


def read(content, kind="public", rejects=None):
    data = content.encode() if isinstance(content, str) else content
    items = Items(kind, None, usual=["ML-KEM-768"])
    return list(Listing(Input(data), items, Rejects(rejects), messages=True))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        "Our fleet,,\n\n" + CLEAN.replace(HEAD, "ID,Public Key,Message\n,,\n# a note,,\n") + "\n",
        f'"","message","id","public_key"\n"0","hello","a","{A}"\n"1","grüß","b","{B}"\n',
        CLEAN.replace(A, PAIRS[0].public_key.hex().upper()).replace(B, B.rstrip("=")),
        CLEAN.replace(A, f'"{PAIRS[0].public_key.pem()}"'),
        CLEAN.replace(A, PAIRS[0].public_key.pem().replace("\n", " ")),
        CLEAN.replace(A, "".join(PAIRS[0].public_key.pem().splitlines()[1:-1])),
        f"id,public_key,message_hex\na,{A},68656c6c6f\nb,{B},{'grüß'.encode().hex()}\n",
    ],
    ids=range(14),
)
def test_a_table_as_people_save_it(content):
    assert [(row.id, row.value, row.message.decode()) for row in read(content)] == [
        ("a", PAIRS[0].public_key, "hello"),
        ("b", PAIRS[1].public_key, "grüß"),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (f"a,{B},x", "id 'a': repeats the id of line 2"),
        (f",{B},x", "the id is empty"),
        (f"{B},c,x", "the id is longer"),
        (f"1.23457E+14,{B},x", "rounded"),
        (f"#NAME?,{B},x", "lost value"),
        (f"c\udce9,{B},x", "the id is not UTF-8"),
        (f"c,{B},\udce9", "the message is not UTF-8"),
        (f"c,{B},one, two", "more cells"),
        (f"c,{B},", "the message is empty"),
        ("c", "the public_key is empty"),
        ("c,#NAME?,x", "base64 is damaged"),
        (f"c,{B[:-4]},x", "has 1182 bytes, and must have 1184"),
        (f'c,"{PAIRS[0].secret_key.pem()}",x', "got a private key"),
    ],
    ids=range(13),
)
def test_a_bad_row_stops_or_is_listed(row, cause):
    content = f'{HEAD}a,{A},"two\nlines"\n{row}\nb,{B},x\n'.encode(errors="surrogateescape")
    with pytest.raises(ValueError, match=f"line 4: .*{cause}"):
        read(content)
    listed = io.BytesIO()
    assert [each.id for each in read(content, rejects=listed)] == ["a", "b"]
    (rejected,) = csv.DictReader(io.StringIO(listed.getvalue().decode()))
    assert rejected["line"] == "4"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f'{HEAD}a,{A},"open\nb,{B},x\n', "line 2: a quotation mark"),
        (f"c,{A},x\n{CLEAN}", "line 1: data stands above"),
        (CLEAN.replace("message", "ID"), "two columns are named id"),
        (CLEAN.replace("message", "message,message_hex"), "two columns hold messages"),
    ],
    ids=range(4),
)
def test_what_no_list_of_rejects_can_mend(content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, rejects=io.BytesIO())


def test_a_private_key_in_the_wrong_column_is_not_quoted():
    seed = base64.b64encode(PAIRS[0].secret_key.seed).decode()
    with pytest.raises(ValueError, match="line 2") as caught:
        read(f"id,secret_key\n{seed}\n", "secret")
    assert seed[:16] not in str(caught.value)


RISKY = ["=A1", "+1", "-x", "@a", "#1", "007", "1e5", "1.50", "3-4", "123456789012", "TRUE", "mar1"]


@pytest.mark.parametrize("text", [*RISKY, "'007", "'a", "a,b", 'a"b', "a;b", "42", "dev-1", "é"])
def test_text_stays_text(text):
    ((cell,),) = csv.reader([_csv.text_cell(text)])
    assert cell == "'" * (text.lstrip("'") in RISKY) + text
    assert list(_csv.text_cells(["x", text])) == ["x", _csv.text_cell(text)]
    assert read(f"{HEAD}{_csv.text_cell(text)},{A},x")[0].id == text


ODD_IDS = [
    "0",
    " x ",
    "'007",
    "'a",
    "a+b",
    "#1",
    "1.2E+14",
    "",
    "é",
    "e\u0301",
    "\udce9",
    "\x7f",
    "x" * 257,
]
ODD_KEYS = [
    *(A[:-1] + last for last in ("A", "", "= ")),
    *(A[:9] + sign + A[10:] for sign in "=-, é"),
    "ab" * 789 + "a=",
    PAIRS[0].public_key.hex(),
    f'"{PAIRS[0].public_key.pem() * 2}"',
    "",
]
ODD_ENDS = [",m", "ML-KEM-512,m", "ml-kem-768,'=1", ",", ",m,", ",m,x", "", ',"a\nb"', ",m\n\n# c"]


def entries_and_rejects(content):
    listed = io.BytesIO()
    keys = Listing(
        Input(content), Items("public", None, usual=hpke.KEMS), Rejects(listed), None, True
    )
    return list(keys.entries()), listed.getvalue()


@pytest.mark.parametrize("seed", range(6))
def test_blocks_read_as_their_rows_do(monkeypatch, seed):
    draw = random.Random(seed)

    def cell(usual, odd):
        return draw.choice(odd) if draw.random() < 0.07 else usual

    lines = [f"first,{A},,m"]
    for _ in range(600):
        id = cell(str(draw.randrange(5000)), ODD_IDS)
        lines.append(f"{id},{cell(B, ODD_KEYS)},{cell('ML-KEM-768,ü', ODD_ENDS)}")
    text = draw.choice(["\n", "\r\n"]).join(["id,public_key,scheme,message", *lines])
    content = text.replace(",", ",;"[seed % 2]).encode(errors="surrogateescape")
    with monkeypatch.context() as patch:
        patch.setattr(Table, "_as_batch", lambda *_: None)
        expected = entries_and_rejects(content)
    monkeypatch.setattr(blocks, "_BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(seen, "_MOST_RECENT", 50)
    entries, rejects = entries_and_rejects(content)
    assert sum(isinstance(each, Batch) for each in entries) > 50
    assert (list(one_by_one(entries)), rejects) == expected
    assert b"repeats the id" in rejects


def test_hex_is_not_taken_for_base64_of_the_same_length():
    content = f"id,ciphertext\na,{'/' * 1024}\nb,{'a' * 1024}\n".encode()
    with pytest.raises(ValueError, match=r"line 3: .* has 512 bytes"):
        Listing(Input(content), Items("ciphertext", scheme("ML-KEM-512")), Rejects(None))


def test_an_accent_is_the_same_in_both_of_its_forms():
    with pytest.raises(ValueError, match="repeats the id of line 2"):
        read(f"{HEAD}é,{A},x\ne\u0301,{B},x\n")
    table = f"id,secret_key\ne\u0301,{PAIRS[0].secret_key.hex()}\n".encode()
    secrets = Listing(Input(table), Items("secret", scheme("ML-KEM-768")), Rejects(None))
    _, found = Keyring(secrets, Rejects(None)).match(Batch.of([Row("é", "", 0)]))
    assert found.tobytes() == PAIRS[0].secret_key


def test_ids_that_share_one_hash_are_no_repeats(monkeypatch):
    monkeypatch.setattr(seen, "hash", lambda text: hash(text) if "\n" in text else 7, raising=False)
    monkeypatch.setattr(seen, "_MOST_RECENT", 2)
    ids = seen.SeenIds()
    lines = [ids.first_line(id, line) for line, id in enumerate("abcdeadec")]
    assert lines == [0, 1, 2, 3, 4, 0, 3, 4, 2]


def test_large_messages_make_small_batches():
    rows = [Row("a", "", 0)] * 3
    assert [len(batch) for batch in batches([*rows, Batch.of(rows)], 8 << 20)] == [2, 2, 2]
    assert [len(batch) for batch in batches([rows[0], Batch.of(rows), rows[0]])] == [1, 3, 1]


def test_lines_are_counted_through_a_large_bundle():
    block = PAIRS[0].public_key.pem()
    bundle = (block + "a note\n" + block) * 400
    assert keys.load_many(bundle.encode()) == [PAIRS[0].public_key] * 800
    line = bundle.count("\n") + 1
    with pytest.raises(keys.KeyFileError, match=f"line {line}: the PEM block lacks its END"):
        keys.load_many((bundle + block[:300] + "\n" + block).encode())
