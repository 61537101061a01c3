"""`queen-release`, from a binary to a rehearsed release."""

import base64
import json
import os
import shutil
import tarfile

import pytest
from cryptography.hazmat.primitives import serialization

from support.app import SCRIPTS, flip_a_byte
from support.publisher import (
    BUNDLE,
    COMMIT,
    FOREIGN,
    MANIFEST,
    NATIVE,
    TRIPLES,
    Key,
    header_only,
    member,
    queen_archive,
    sha256,
    tar_gz,
)

MANIFEST_COMMAND = ("manifest", "dist", "--source-commit", COMMIT)


@pytest.fixture
def tool(app):
    app.write("LICENSE.md", "licence\n")
    return lambda *arguments, **how: app.run(SCRIPTS / "queen-release", *arguments, **how)


@pytest.fixture
def pack(app, tool, publisher):
    def pack(target, *options, binary=None, version="0.6.0", **how):
        app.write(
            "built", binary or (publisher.engine() if target == NATIVE else header_only(target))
        )
        return tool("pack", "built", "--version", version, "--target", target, *options, **how)

    return pack


def private_pem(key, encryption=None):
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private.private_bytes(*formats, encryption or serialization.NoEncryption())


def test_an_archive_is_reproducible_and_in_queens_format(app, pack):
    env = {"SOURCE_DATE_EPOCH": "1700000000"}
    path = app.path / pack(NATIVE, env=env).ok().out.strip()
    os.utime(app.path / "LICENSE.md", (1, 1))
    pack(NATIVE, "--output", "again", env=env | {"TZ": "Asia/Tokyo"}, umask=0o077).ok()
    data = path.read_bytes()
    assert data == (app.path / "again" / path.name).read_bytes()
    assert data[3:8] == bytes(5), "gzip with no name and time 0"
    with tarfile.open(path) as tar:
        assert [(m.name, m.mode) for m in tar] == [
            ("LICENSE.md", 0o644),
            ("queen-supervisor", 0o755),
            ("queen-supervisor.service.example", 0o644),
        ]
        assert {(m.uid, m.gid, m.uname, m.gname, m.mtime) for m in tar} == {
            (0, 0, "", "", 1700000000)
        }
    assert (path.parent / f"{path.name}.sha256").read_text() == f"{sha256(data)}  {path.name}\n"


def test_pack_refuses_what_does_not_fit(app, pack):
    pack(NATIVE, binary=header_only(FOREIGN)).fails(65, "binary.target", FOREIGN)
    with open(shutil.which("sh"), "rb") as dynamic:
        pack(NATIVE, binary=dynamic.read()).fails(65, "binary.target", "static")
    pack(NATIVE, binary=b"#!" + bytes(64 * 2**20)).fails(78, "settings.invalid", "64 MiB")
    pack(NATIVE, env={"SOURCE_DATE_EPOCH": "today"}).fails(78, "settings.invalid")
    assert not (app.path / "dist").exists()


def test_the_manifest_needs_every_target_unless_they_are_named(app, tool, pack, release):
    pack(NATIVE).ok()
    tool(*MANIFEST_COMMAND).fails(69, "unavailable.target", FOREIGN)
    tool(*MANIFEST_COMMAND, "--target", NATIVE).ok()
    assert len(json.loads((app.path / "dist" / MANIFEST).read_text())["artifacts"]) == 1
    pack(FOREIGN, version="0.7.0").ok()
    tool(*MANIFEST_COMMAND).fails(78, "settings.invalid", "0.6.0, 0.7.0")


def test_the_manifest_has_the_same_bytes_as_an_independent_publishers(tool, release):
    theirs = release.manifest.read_bytes()
    release.manifest.unlink()
    tool("manifest", release.path, "--source-commit", COMMIT).ok()
    assert release.manifest.read_bytes() == theirs
    shutil.copy(release.archive(FOREIGN), release.archive())
    tool("manifest", release.path, "--source-commit", COMMIT).fails(65, "binary.target")
    release.archive().write_bytes(tar_gz(member("queen-supervisor", release.binary)))
    tool("manifest", release.path, "--source-commit", COMMIT).fails(65, "archive.format")


def test_pack_sign_and_rehearse_a_release(app, tool, pack, work):
    for target in TRIPLES:
        pack(target).ok()
    tool(*MANIFEST_COMMAND, "--base-url", "https://example.test/v{version}/").ok()
    key = Key(work / "release.pub")
    app.write("release.key", private_pem(key, serialization.BestAvailableEncryption(b"pw")))
    sign = ("sign", "dist", "--key", "release.key")
    tool(*sign).fails(78, "settings.invalid", "QUEEN_RELEASE_KEY_PASSWORD")
    tool(*sign, env={"QUEEN_RELEASE_KEY_PASSWORD": "pw"}).ok()
    hint = json.loads((app.path / "dist" / BUNDLE).read_text())["verificationMaterial"][
        "publicKey"
    ]["hint"]
    der = base64.b64decode("".join(key.path.read_text().splitlines()[1:-1]))
    assert base64.b64decode(hint).hex() == sha256(der)

    real = {"QUEEN_SUPERVISOR_INSTALL_PATH": work / "production"}
    real["QUEEN_SUPERVISOR_TRUSTED_ROOT"] = key.path  # Of no use with a key, and so passed over.
    assert (
        "queen-supervisor 0.6.0\n" in tool("rehearse", "dist", "--key", key.path, env=real).ok().out
    )
    assert not (work / "production").exists()
    flip_a_byte(app.path / f"dist/queen-supervisor-0.6.0-{FOREIGN}.tar.gz")
    assert (
        "archive.mismatch"
        in tool("rehearse", "dist", "--key", key.path).fails(1, "check.rehearsal").out
    )


def test_rehearse_a_keyless_release(tool, release):
    tool("rehearse", release.path).ok()
    release.bundle.unlink()
    tool("rehearse", release.path).fails(1, "check.rehearsal")


def test_cosigns_own_key_format_is_named(app, tool, release):
    app.write("cosign.key", "-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\n")
    tool("sign", release.path, "--key", "cosign.key").fails(
        78, "settings.invalid", "cosign sign-blob"
    )


def test_the_tour(tool):
    out = tool("rehearse").ok().out
    steps = [
        "$ queen-release pack",
        "$ queen supervisor-install",
        "running as PID",
        "drained",
        "binary.mismatch",
    ]
    places = [out.index(step) for step in steps]
    assert places == sorted(places)


def test_the_manifest_refuses_an_archive_past_the_limit_of_queens_installer(tool, release):
    release.archive().write_bytes(queen_archive(release.binary + os.urandom(64 << 20)))
    tool("manifest", release.path, "--source-commit", COMMIT).fails(65, "archive.format")
