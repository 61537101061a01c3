"""Each parser as a function of bytes, for hypothesis and for atheris.

Each returns whether the input was accepted. It may refuse only with its own error, and what it
accepts is held to a second opinion.
"""

import contextlib
import gzip
import io
import json
import struct
import tarfile
from importlib import resources

from jsonschema import Draft202012Validator

from queen_app.config_file import lookup as config_lookup
from queen_app.dotenv import lookup
from queen_app.settings import INSTALL_PATH
from queen_installer.bin_queen import layout
from queen_installer.bin_queen.archive import written_by
from queen_installer.master.health import Failing, Health
from queen_installer.master.status import Status
from queen_installer.master.timing import Timing
from queen_installer.payload import archive, header
from queen_manifests import documents
from queen_manifests.errors import QueenError
from queen_manifests.lock import Lock
from queen_manifests.manifest import Artifact, Manifest
from queen_manifests.pins import client_pin
from queen_manifests.receipt import Receipt
from queen_manifests.targets import TARGETS
from support import master_parsers, programs, reply_parsers, samples
from support.publisher import header_only, member, sha256
from support.state import INSTANCE, status_document

NOW = 1_800_000_000


def schema(kind):
    text = (resources.files("queen_manifests") / f"schemas/{kind}.schema.json").read_text()
    return Draft202012Validator(json.loads(text))


def refusing(error):
    def decorate(parse):
        def accepts(data):
            with contextlib.suppress(error):
                return parse(data) is not False
            return False

        return accepts

    return decorate


def document(parser, kind):
    validator = schema(kind)

    @refusing(QueenError)
    def accepts(data):
        written = parser.parse(data, "it").encode()
        assert validator.is_valid(json.loads(data))
        again = False
        with contextlib.suppress(QueenError):
            again = parser.parse(written, "it").encode()
        assert again == written

    return accepts


@refusing(ValueError)
def json_document(data):
    assert documents.load(data, 1 << 20) == json.loads(data)


@refusing(QueenError)
def dotenv(data):
    value = lookup(data, "KEY", {}, "it")
    assert not value or b"KEY" in data
    resaved = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")
    assert lookup(resaved, "KEY", {}, "it") == value


@refusing(QueenError)
def php(data):
    assert f"'{client_pin(data, 'it')}'".encode() in data


@refusing(QueenError)
def config_file(data):
    value = config_lookup(data, INSTALL_PATH, lambda _: "", "it")
    assert not value or b"install_path" in data


@refusing(QueenError)
def tar_gz(data):
    artifact = Artifact("linux", "amd64", "", "it", "", sha256(data))
    digest = archive.unpack(archive.verified_in_place(artifact, io.BytesIO(data)), None)
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(data)), mode="r:") as theirs:
        assert all(m.isreg() or m.isdir() for m in theirs)
        assert not any(m.name.startswith("/") or ".." in m.name.split("/") for m in theirs)
        (binary,) = (m for m in theirs if m.name in ("queen-supervisor", "./queen-supervisor"))
        assert sha256(theirs.extractfile(binary).read()) == digest


def tar(data):
    """Mend the checksums and compress, or no change would get past them."""
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b" " * 8
            block[148:156] = b"%06o\0 " % sum(block)
    return tar_gz(gzip.compress(b"".join(blocks), 1))


def executable(data):
    fitting = []
    for target in TARGETS:
        with contextlib.suppress(QueenError):
            header.require_fit(data, target, "it")
            fitting.append(target.name)
    if data[:2] != b"#!":
        assert ("linux-amd64" in fitting) <= (data[:4] + data[18:20] == b"\x7fELF\x3e\0")
        assert ("linux-arm64" in fitting) <= (data[:4] + data[18:20] == b"\x7fELF\xb7\0")
        assert ("darwin-arm64" in fitting) <= (
            data[:4] in (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
        )
    return bool(fitting)


def status(data):
    try:
        found = documents.load(data, 1 << 20)
    except ValueError:
        return False
    seen = Status(found, {"pid": 100, "instance_id": INSTANCE}, NOW)
    verdicts = json.loads(json.dumps(Health(seen, {101: Failing(101, 70, 1, "")}).document()))
    if isinstance(found.get("configuration"), dict):
        assert Timing.of(found["configuration"], "it").grace[0] >= 0
    if verdicts["live"]:
        facts = [found[key] for key in ("schema", "pid", "instance_id", "stopping")]
        assert json.dumps(facts) == json.dumps(["queen.supervisor.status/v1", 100, INSTANCE, False])
        assert (found["state"], found["paused"]) in (("running", False), ("paused", True))
        assert NOW - 86_400 <= found["updated_at_epoch"] <= NOW + 5
    if verdicts["ready"]:
        assert verdicts["live"] and found["pool_status"]
        assert all(p["running"] > 0 or p["desired"] == 0 for p in found["pool_status"])
    return verdicts["live"]


def program(data):
    """What passes for a bin/queen must look the same to Python and to another zip reader."""
    if layout.difference(data, _HEAD, _PACKED):
        return False
    assert programs.as_python_reads(data) == _PACKED
    assert programs.taken_apart(data) == (_HEAD, list(_PACKED.items()))
    assert written_by(data) == "1.2.3"
    return True


def program_head(data):
    version = written_by(data)
    assert version is None or data.startswith(b"#!/usr/bin/env python3")
    return version is not None


_HEAD = b"#!/usr/bin/env python3\n# queen-supervisor-installer 1.2.3, zipped by `queen init`.\n"
_PACKED = {"__main__.py": b"import a.b\n" * 9, "a/__init__.py": b"", "a/b.py": b"print(1)\n"}
DOCUMENTS = {
    "manifest": samples.MANIFEST,
    "receipt": samples.RECEIPT,
    "lock": samples.LOCK,
    "status": status_document(updated_at="", updated_at_epoch=NOW),
    **reply_parsers.DOCUMENTS,
}
_JSON = {name: [json.dumps(value).encode()] for name, value in DOCUMENTS.items()}
_TAR = member("LICENSE.md", b"text") + member("queen-supervisor", b"#!/bin/sh\n") + bytes(1024)
_ELF = header_only("linux-amd64")[:32] + struct.pack("<Q14xHH6xI", 64, 56, 1, 1)
_CONFIG = (
    b"<?php $a = <<<T\n]\nT;\nreturn ['supervisor_binary' => [ // c\n'install_path' => %s,\n]];"
)
_CONFIG_VALUES = (
    b"'a\\'b'",
    b"env('QUEEN_SUPERVISOR_INSTALL_PATH', storage_path('queen-supervisor-bin'))",
)
_PAX = member("x", b"25 path=queen-supervisor\n", type=tarfile.XHDTYPE) + member(
    "x", b"#!/bin/sh\n"
)
# Each parser, with inputs that it accepts.
PARSERS = {
    **master_parsers.PARSERS,
    **reply_parsers.PARSERS,
    "json": (json_document, [b' {"a": [1, -2.5e3, null], "b": "\\u00e9\xc3\xa9"}\r\n', b"{}"]),
    "manifest": (document(Manifest, "manifest"), _JSON["manifest"]),
    "receipt": (document(Receipt, "receipt"), _JSON["receipt"]),
    "lock": (document(Lock, "lock"), _JSON["lock"]),
    "status": (status, _JSON["status"]),
    "dotenv": (dotenv, [b'A=1 # c\nB="two\nlines"\nexport KEY="${A}\\n${B}"\nKEY=${KEY}x\n']),
    "php": (php, [b"<?php /* c */ const A = 'a\\'b'; // c\n const VERSION = '0.8.1';"]),
    "config": (config_file, [_CONFIG % value for value in _CONFIG_VALUES]),
    "tar": (tar, [_TAR, _PAX + bytes(1024)]),
    "gzip": (tar_gz, [gzip.compress(_TAR, mtime=0)]),
    "executable": (
        executable,
        [_ELF, header_only("darwin-arm64"), struct.pack(">III", 0xCAFEBABE, 1, 0x100000C)],
    ),
    "program": (program, [programs.zipped(_HEAD, _PACKED.items(), level) for level in (0, 9)]),
    "program-head": (program_head, [_HEAD]),
}
