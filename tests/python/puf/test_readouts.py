import io
import pickle

import numpy as np
import pytest
from intelhex import IntelHex

from support import assert_same, random_rows
from tensorkem.puf import ReadoutError, load_reads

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
    "timestamps": (each(lambda row: dump(row, "12:00:01.123 -> 0x{:04x}  ", "{:X}")), {}),
    "colours": (each(lambda row: dump(row, "\x1b[0;32m{:08X}: ", end="\x1b[0m\n")), {}),
    "exponents": (table(ROWS, ",", "{:.2E}"), {}),
    "old mac": (each(lambda row: dump(row, end="\r")), {}),
    "utf-16": (each(dump).encode("utf-16"), {}),
    "hexdump": (
        each(lambda r: dump(r, "{:08x}  ", tail=lambda x: f"  |{characters(x)}|") + "2200\n"),
        {},
    ),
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
    r"line 65\) has 496 bytes; .*line 1\) has 512": each(dump)[:-58],
    "line 4: a damaged Intel HEX record": with_line(each(intel_hex), 4, lambda line: line[:-3]),
    "line 2: expected numbers from 0 to 255": with_line(table(ROWS), 2, lambda line: line + "00"),
    "--format columns or --format csv": table(ROWS.T),
    "line 1: value 1 is not a number": "#DIV/0!," + table(ROWS).partition(",")[2],
    "line 1: a cell is empty": table(ROWS).replace(",", ",,", 1),
    "hex or decimal": table(ROWS % 100),
    "no known byte order": table(ROWS.view("<u4"), " ", "{:08x}"),
    "not a whole .npy file": npy(np.array([object()])),
    "the file is empty": "",
    "holds no readout": "nothing was captured\n",
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_reported_by_file_and_line(message, tmp_path):
    with pytest.raises(ReadoutError, match=f"reads.*{message}"):
        loaded(DAMAGED[message], tmp_path)


def test_a_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    assert len(loaded(pickle.dumps([Touch(), ROWS[0].tobytes()], 4), tmp_path)) == 1
    assert not (tmp_path / "ran").exists()
