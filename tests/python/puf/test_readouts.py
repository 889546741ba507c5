import bz2
import gzip
import io
import lzma
import pickle
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from intelhex import IntelHex

from support import assert_same, random_rows
from tensorkem.puf import ReadoutError, ReadoutWarning, load_reads

ROWS = random_rows(3, 512)
BITS = np.unpackbits(ROWS, axis=1, bitorder="little")


def dump(row, address="{:08X}: ", byte="{:02X}", between=" ", end="\n", tail=lambda _: ""):
    lines = row.reshape(-1, 16).tolist()
    return "".join(
        address.format(0x2000 + 16 * i) + between.join(map(byte.format, line)) + tail(line) + end
        for i, line in enumerate(lines)
    )


def each(write, between=""):
    return between.join(map(write, ROWS))


def table(rows, between=",", number="{}"):
    return "".join(between.join(map(number.format, row)) + "\n" for row in rows.tolist())


def intel_hex(row):
    image, text = IntelHex(), io.StringIO()
    image.frombytes(row.tolist(), 0x2000_0000)
    image.write_hex_file(text)
    return text.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def characters(line):
    return "".join(chr(byte) if 32 <= byte < 127 else "." for byte in line)


def xxd(row):
    return "".join(
        f"{16 * i:08x}: {line.tobytes().hex(' ', 2)}  {characters(line)}\n"
        for i, line in enumerate(row.reshape(-1, 16))
    )


def loaded(content, tmp_path, **options):
    path = tmp_path / "reads"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_reads(path, **options)


FILES = {
    "binary": (ROWS.tobytes(), {"length": 512}),
    "binary, highest bit first": (np.packbits(BITS).tobytes(), {"length": 512, "bit_order": "msb"}),
    "npy of bytes": (npy(ROWS), {}),
    "npy of bits": (npy(BITS.astype(bool)), {}),
    "pickles": (b"".join(pickle.dumps([1.0, 2.0, row.tobytes()], 4) for row in ROWS), {}),
    "intel hex": (each(intel_hex), {}),
    "serial log": (each(lambda row: "Boot OK\r\n" + dump(row, end=" \r\r\n")), {}),
    "power-up noise": (b"".join(b"\0\xf8" + dump(row).encode() for row in ROWS), {}),
    "timestamps": (each(lambda row: dump(row, "12:00:01.123 -> 0x{:04x}  ", "{:X}")), {}),
    "colours": (each(lambda row: dump(row, "\x1b[0;32m{:08X}: ", end="\x1b[0m\n")), {}),
    "exponents": (table(ROWS, ",", "{:.2E}"), {}),
    "old mac": (each(lambda row: dump(row, end="\r")), {}),
    "utf-16": (each(dump).encode("utf-16"), {}),
    "hexdump": (
        each(lambda r: dump(r, "{:08x}  ", tail=lambda x: f"  |{characters(x)}|") + "2200\n"),
        {},
    ),
    "od": (each(lambda row: dump(row, "{:07o} ", "{:02x}") + "0021000\n"), {}),
    "xxd": (each(xxd), {}),
    "no addresses": (each(lambda row: dump(row, ""), "\n"), {}),
    "run on": (each(lambda row: dump(row, "", between="")), {"length": 512}),
    "c arrays": (
        each(lambda row: "const uint8_t read[] = {\n" + dump(row, "", "0x{:02x}", ", ")),
        {},
    ),
    "a line a read": (each(lambda row: row.tobytes().hex() + "\n"), {}),
    "a line a byte": (each(lambda row: table(row[:, None], number="{:08b}"), "\n"), {}),
    "eight spaced bits": (table(np.unpackbits(ROWS).reshape(-1, 8), " "), {"length": 512}),
    "a line of bits": (table(BITS, ""), {}),
    "csv of bytes": ("\ufeffSRAM of board 7\r\n" + table(ROWS, ";").replace("\n", "\r\n"), {}),
    "csv of floats": (table(BITS, ",", "{:.18e}"), {}),
    "pandas": ("," + table(np.arange(512)[None]) + table(np.c_[range(3), ROWS]), {}),
    "named rows": ("".join(f"read{i},{table(row[None])}" for i, row in enumerate(BITS)), {}),
    "double-spaced": (each(lambda row: dump(row, "", end="\n\n"), "\n"), {}),
    "in blocks": (
        each(lambda row: "\n".join(dump(r, "") for r in row.reshape(4, -1)), "Boot\n"),
        {},
    ),
    "comments between": (each(lambda row: dump(row, ""), "# next\n"), {}),
    "esp-idf": (
        each(lambda row: "I (63) boot: 0 nvs 01 02 00009000\n" + dump(row, "I ({}) puf: ")),
        {},
    ),
    "zephyr": (each(lambda row: "Booting\n" + dump(row, "[00:00:01.000,5] <inf> puf: ")), {}),
    "a ruler": ("Offset " + bytes(range(16)).hex(" ") + "\n" + each(dump), {}),
    "json": (str(ROWS.tolist()).replace("], ", "],\n"), {}),
    "c arrays on a line": (
        each(lambda r: f"uint8_t r[] = {{{table(r[None], ',', '{:#x}')[:-1]}}};\n"),
        {},
    ),
    "decimal commas": (table(BITS, ";", "{:.1f}").replace(".", ","), {}),
    "dated rows": ("".join(f"read {i},2024-02-10,{table(ROWS[i : i + 1])}" for i in range(3)), {}),
    "names and notes": (
        "".join(
            f'"#{i}, \U0001f600\xa0&amp;",{table(ROWS[i : i + 1])[:-1]},warm\n' for i in range(3)
        ),
        {},
    ),
    "big words": (table(ROWS.view(">u4"), " ", "{:#010x}"), {"byte_order": "big"}),
    "little halfwords": (table(ROWS.view("<u2"), " ", "{:04x}"), {"byte_order": "little"}),
    "numbered columns": ("0,1,2\n" + table(ROWS.T), {"format": "columns"}),
    "columns of pandas": (",0,1,2\n" + table(np.c_[range(4096), BITS.T]), {"format": "columns"}),
    "columns": ("first,second,third\n" + table(ROWS.T), {"format": "columns"}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_cells(name, tmp_path):
    content, options = FILES[name]
    assert_same(loaded(content, tmp_path, **options).bits, BITS)


def test_a_folder_has_a_file_for_each_read(tmp_path):
    for number, row in zip([2, 9, 10], ROWS, strict=True):
        (tmp_path / f"read{number}.bin").write_bytes(row.tobytes())
    assert_same(load_reads(tmp_path).bits, BITS)


def with_line(text, number, line):
    lines = text.split("\n")
    lines[number - 1 : number] = [line(lines[number - 1])]
    return "\n".join(lines)


DAMAGED = {
    "line 5: value 16 is not a number": with_line(each(dump), 5, lambda line: line[:-1] + "?"),
    "line 6: expected address 0x2040, got 0x2050": with_line(each(dump), 5, lambda _: ""),
    "line 3: expected numbers": with_line(dump(ROWS[0], ""), 3, lambda _: "watchdog reset"),
    "line 4: a damaged Intel HEX record": with_line(each(intel_hex), 4, lambda line: line[:-3]),
    "line 2: expected numbers from 0 to 255": with_line(table(ROWS), 2, lambda line: line + "00"),
    "--format columns or --format csv": table(ROWS.T),
    "line 1: value 1 is not a number": "#DIV/0!," + table(ROWS).partition(",")[2],
    "line 1: a cell is empty": table(ROWS).replace(",", ",,", 1),
    "hex or decimal": table(ROWS % 100),
    "no known byte order": table(ROWS.view("<u4"), " ", "{:08x}"),
    "not a whole .npy file": npy(np.array([object()])),
    "line 1: expected address": with_line(each(dump), 1, lambda line: line[25:]),
    "line 96: value 1 is not": with_line(each(dump), 96, lambda line: "?" + line),
    "line 32: expected bytes in hex": dump(ROWS[0], "")[:-2],
    "line 7: expected bytes in binary": with_line(
        table(ROWS[:1].T, number="{:08b}"), 7, lambda line: line[1:]
    ),
    "line 2: expected 0s and 1s": with_line(table(BITS), 2, lambda line: "7" + line[1:]),
    "no length is that of most": with_line(dump(ROWS[0], "") * 2, 20, lambda line: line + "\n"),
    "the file is empty": "",
    "holds no readout": "nothing was captured\n",
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_reported_by_file_and_line(message, tmp_path):
    with pytest.raises(ReadoutError, match=f"reads.*{message}"):
        loaded(DAMAGED[message], tmp_path)


@pytest.mark.parametrize("name", [name for name in FILES if isinstance(FILES[name][0], str)])
def test_a_damaged_character_never_loses_data_in_silence(name, tmp_path):
    content, options = FILES[name]
    choose = random.Random(0)
    for _ in range(6):
        at, wrong = choose.randrange(len(content)), choose.choice(["?", "z", "\xff", "", " ", "\n"])
        try:
            with warnings.catch_warnings(action="ignore"):
                reads = loaded(content[:at] + wrong + content[at + 1 :], tmp_path, **options)
        except ReadoutError:
            continue
        assert reads.left_out or reads.bits.shape == BITS.shape, (at, wrong)
        assert reads.left_out or (reads.bits != BITS).sum() <= 8, (at, wrong)


def test_a_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    assert len(loaded(pickle.dumps([Touch(), ROWS[0].tobytes()], 4), tmp_path)) == 1
    assert not (tmp_path / "ran").exists()


SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(
    "name",
    [
        "double-spaced.txt",
        "titled.csv",
        "espidf-log.txt",
        "jlink.txt",
        "gdb-symbols.txt",
        "unpadded-bits.txt",
        "words.txt",
    ],
)
def test_what_real_tools_print(name):
    reads = load_reads(SAMPLES / f"puf-{name}", byte_order="little" if "words" in name else None)
    read = np.fromfile(SAMPLES / "puf-one-read.bin", np.uint8)
    assert_same(reads.bits, np.unpackbits(read, bitorder="little")[None])


def test_words_name_the_option_that_they_need():
    with pytest.raises(ReadoutError, match=r"32-bit words .* --byte-order little"):
        load_reads(SAMPLES / "puf-words.txt")


def test_no_row_of_a_column_is_dropped(tmp_path):
    with pytest.raises(ReadoutError, match="line 401: value 2 is not a number"):
        load_reads(SAMPLES / "puf-garbled-cell.csv", format="columns")
    rows = ROWS.T.copy()
    rows[[0, 9]] = 0, 1, 2
    assert loaded(table(rows), tmp_path, format="columns").read(2) == rows[:, 2].tobytes()
    for content, message in [
        (with_line(table(rows), 5, lambda _: "lost,in,transit"), "line 5: expected 3 values"),
        (with_line(table(rows[:, :2]), 1, lambda _: "7,x"), "line 1: value 2 is not a number"),
        (with_line(table(np.c_[range(512), rows]), 5, lambda _: ""), "line 6: the rows' numbers"),
    ]:
        with pytest.raises(ReadoutError, match=message):
            loaded(content, tmp_path, format="columns")


def test_a_short_read_is_named_and_left_out(tmp_path):
    for content, options, message in [
        (each(dump)[:-58], {}, r"line 65\) has 496 bytes; .*line 1\) has 512"),
        (each(lambda row: "Boot\n" + dump(row, ""))[:-48], {"length": 512}, "has 496 bytes"),
        (ROWS.tobytes()[:-16], {"length": 512}, r"read 3\): has 496 bytes, and not 512"),
    ]:
        with pytest.warns(ReadoutWarning, match=message):
            reads = loaded(content, tmp_path, **options)
        assert_same(reads.bits, BITS[:2])
        assert len(reads.left_out) == 1


def test_the_extension_decides(tmp_path):
    (tmp_path / "read.bin").write_bytes(content := b"12 ab " * 256)
    assert load_reads(tmp_path / "read.bin").read(0) == content
    assert load_reads(tmp_path / "read.bin", format="hex").read(0) == b"\x12\xab" * 256
    (tmp_path / "read.log").write_bytes(ROWS.tobytes())
    with pytest.raises(ReadoutError, match="give --format bin"):
        load_reads(tmp_path / "read.log")


def test_a_container_does_not_pass_for_a_dump(tmp_path):
    for name, content in {
        "read.gz": gzip.compress(ROWS),
        "read.bz2": bz2.compress(ROWS),
        "read.xz": lzma.compress(ROWS),
        "read.xls": b"\xd0\xcf\x11\xe0" + ROWS.tobytes(),
        "read": b"PK\x03\x04" + ROWS.tobytes(),
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ReadoutError, match="an archive or a spreadsheet"):
            load_reads(tmp_path / name)
        assert load_reads(tmp_path / name, format="bin").read(0) == content


@pytest.mark.parametrize(("count", "length"), [(1, None), (1, 512), (3, 512)])
def test_a_value_that_a_line_lost_shifts_no_cells(count, length, tmp_path):
    content = with_line(dump(ROWS[:count], ""), 10, lambda line: line[3:])
    with pytest.raises(ReadoutError, match="line 10: has fewer values than the other lines"):
        loaded(content, tmp_path, length=length)
    for number, row in enumerate(ROWS):
        (tmp_path / f"{number}.txt").write_text(dump(row, ""))
    with pytest.warns(ReadoutWarning, match="line 10"):
        assert_same(load_reads(tmp_path, length=length).bits, BITS)
