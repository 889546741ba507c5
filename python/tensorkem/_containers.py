"""Archives and workbooks, which no reader opens, and which must not pass for raw bytes."""

# Of zip, Excel 97, gzip, bzip2, xz, Zstandard and 7z.
SIGNATURES = (
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
    b"\x1f\x8b\x08",
    b"BZh",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"7z\xbc\xaf",
)
_ARCHIVES = (".zip", ".npz", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def obstacle(name: str, head: bytes) -> str:
    """Why a file cannot be read as it is, or nothing. A key may begin with a signature by chance,
    so the name must agree."""
    if head.startswith(SIGNATURES):
        if name.lower().endswith(_ARCHIVES):
            return "is compressed: unpack it first"
        if name.lower().endswith(_WORKBOOKS):
            return "is a spreadsheet's workbook: save it as CSV"
    return ""
