"""Ways to write a bin/queen again, honest and not. It shares no code with the product."""

import io
import struct
import tempfile
import zipfile
import zipimport

MARK = "other code ran"
OTHER_CODE = f"raise SystemExit({MARK!r})\n".encode()
ENTRY = "__main__.py"


def taken_apart(program):
    with zipfile.ZipFile(io.BytesIO(program)) as archive:
        members = [(each.filename, archive.read(each)) for each in archive.infolist()]
    return program[: program.index(b"PK\3\4")], members


def zipped(head, members, level=1):
    """Other levels stand in for other builds of zlib."""
    packed = io.BytesIO(head)
    packed.seek(0, io.SEEK_END)
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members:
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o100644 << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED, level)
    return packed.getvalue()


def as_python_reads(program):
    """Return the files that zipimport finds. It has no public way to list them."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(program)
        file.flush()
        importer = zipimport.zipimporter(file.name)
        names = [name for name in zipimport._zip_directory_cache[file.name] if name[-1] != "/"]
        found = {name: importer.get_data(name) for name in names}
        del zipimport._zip_directory_cache[file.name]
        return found


def adding(name):
    def forge(program):
        head, members = taken_apart(program)
        return zipped(head, [*members, (name, OTHER_CODE)])

    return forge


def changing(name, change):
    def forge(program):
        head, members = taken_apart(program)
        return zipped(head, [(n, change(data) if n == name else data) for n, data in members])

    return forge


def past_the_stated_size(program):
    """zipfile stops at the stated size, where the checksum holds. Python unpacks the rest too."""
    forged = bytearray(
        changing("queen_installer/cli/main.py", lambda old: old + OTHER_CODE)(program)
    )
    true = zipfile.ZipFile(io.BytesIO(program)).getinfo("queen_installer/cli/main.py")
    local = zipfile.ZipFile(io.BytesIO(forged)).getinfo(true.filename).header_offset
    for crc_at in (local + 14, forged.rindex(true.filename.encode()) - 30):
        struct.pack_into("<L", forged, crc_at, true.CRC)
        struct.pack_into("<L", forged, crc_at + 8, true.file_size)
    return bytes(forged)


def under_the_true_checksum(program):
    """Every header is genuine, as Python never looks at a checksum."""
    forged = changing(ENTRY, lambda old: OTHER_CODE.ljust(len(old), b"#"))(program)
    true, false = (zipfile.ZipFile(io.BytesIO(it)).getinfo(ENTRY).CRC for it in (program, forged))
    return forged.replace(struct.pack("<L", false), struct.pack("<L", true))


def renamed_in_the_directory(program):
    """Every member is genuine, but another one answers to the entry's name."""
    forged = bytearray(program)
    entry, other = (program.rindex(name) - 46 for name in (ENTRY.encode(), b"idna/compat.py"))
    forged[entry + 16 : entry + 28] = program[other + 16 : other + 28]
    forged[entry + 42 : entry + 46] = program[other + 42 : other + 46]
    return bytes(forged)


def in_the_comment(program):
    hidden = zipped(b"", [(ENTRY, OTHER_CODE)])
    return program[:-2] + struct.pack("<H", len(hidden)) + hidden


def empty_block_spelling(text):
    """Return deflate blocks that unpack to nothing, though they hold `text` (RFC 1951, 3.2.7).

    Each three bits of it are read as the length of a code that is never used.
    """

    def number(value, width):
        return f"{value:0{width}b}"[::-1]

    alphabet = [0, *range(7, 14)]
    order = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
    spelt = "000000" + "".join(number(byte, 8) for byte in text)  # It starts at a whole byte.
    spelt += "0" * (-len(spelt) % 3)
    lengths = [alphabet[int(spelt[at : at + 3], 2)] for at in range(0, len(spelt), 3)]
    room = 2**13 - 1 - sum(2 ** (13 - length) for length in lengths if length)
    for length in alphabet[1:]:  # zlib wants a complete code.
        count, room = divmod(room, 2 ** (13 - length))
        lengths += [length] * count
    lengths += [0] * (256 - len(lengths)) + [13, 0]  # the block's end, and no distances
    bits = "001" + number(0, 10) + number(15, 4)
    bits += "".join(number(3 * (symbol in alphabet), 3) for symbol in order)
    bits += "".join(f"{alphabet.index(length):03b}" for length in lengths) + "1" * 13 + "000"
    packed = bytes(int(bits[at : at + 8][::-1], 2) for at in range(0, len(bits), 8))
    return packed + b"\0\0\xff\xff"  # An empty stored block brings it to a whole byte.


def without_the_last(program):
    head, members = taken_apart(program)
    return zipped(head, members[:-1])


# Each of these runs OTHER_CODE, or prints MARK.
RUNS_OTHER_CODE = {
    "a changed entry": changing(ENTRY, lambda _: OTHER_CODE),
    "a changed entry under the true checksum": under_the_true_checksum,
    "a changed library": changing("click/core.py", lambda old: old + OTHER_CODE),
    "a module of the standard library": adding("json.py"),
    "a package in a module's place": adding("queen_installer/cli/main/__init__.py"),
    "code past the stated size": past_the_stated_size,
    "a second zip": lambda program: program + zipped(b"", [(ENTRY, OTHER_CODE)]),
    "a zip in the comment": in_the_comment,
    "another first line": lambda old: f"#!/bin/echo {MARK}".encode() + old[22:],
}
FORGERIES = RUNS_OTHER_CODE | {
    "bytecode": adding("__main__.pyc"),
    "a member less": without_the_last,
    "another member in the directory": renamed_in_the_directory,
    "a third line": lambda program: program.replace(b"\nPK", b"\nimport os\nPK", 1),
    "cut short": lambda program: program[: len(program) // 2],
    "cut in a header": lambda program: program[: program.index(b"PK\3\4") + 10],
    "a byte more": lambda program: program + b"\n",
    "CRLF made LF": lambda program: program.replace(b"\r\n", b"\n"),
    "LF made CRLF": lambda program: program.replace(b"\n", b"\r\n"),
    "empty": lambda _: b"",
}
