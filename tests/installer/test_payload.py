"""Archives and binaries that a trusted publisher got wrong."""

import contextlib
import gzip
import os
import re
import struct
import sys
import tarfile
from pathlib import Path

import pytest

from queen_installer.payload.header import require_fit
from queen_manifests.errors import QueenError
from queen_manifests.targets import BY_NAME
from support import needs
from support.app import chown_tree, eventually, snapshot
from support.publisher import (
    FOREIGN,
    TRIPLES,
    header_only,
    member,
    queen_archive,
    sha256,
    tar_gz,
)
from support.strace import calls_in, tracing


def pax(name, **records):
    info = tarfile.TarInfo(name)
    info.pax_headers = records
    return info.tobuf(tarfile.PAX_FORMAT)


SCRIPT = b"#!/bin/sh\necho queen-supervisor 0.6.0\n"
GOOD = member("queen-supervisor", SCRIPT)
WHOLE = tar_gz(GOOD)
MALFORMED = {
    "symbolic link": tar_gz(GOOD, member("x", type=tarfile.SYMTYPE, linkname="/etc")),
    "hard link": tar_gz(member("queen-supervisor", type=tarfile.LNKTYPE, linkname="/bin/sh")),
    "device": tar_gz(GOOD, member("x", type=tarfile.CHRTYPE)),
    "pipe": tar_gz(GOOD, member("x", type=tarfile.FIFOTYPE)),
    "sparse": tar_gz(member("queen-supervisor", SCRIPT, type=tarfile.GNUTYPE_SPARSE)),
    "PAX": tar_gz(member("x", type=tarfile.XHDTYPE, size=2**32), GOOD),
    "long-name": tar_gz(member("x" * 20_000), GOOD),
    "is repeated": tar_gz(pax("x", a="1")[:1024], pax("x", a="1"), GOOD),
    "has no member": tar_gz(GOOD, pax("x", a="1")[:1024]),
    "holds a sparse": tar_gz(GOOD, pax("x", **{"GNU.sparse.major": "1"})),
    "two names": tar_gz(
        tarfile.TarInfo.create_pax_global_header({"path": "queen-supervisor"}), GOOD
    ),
    "two names or": tar_gz(GOOD, pax("x", path="y")[:1024], member("x" * 200)),
    "or sizes": tar_gz(GOOD, pax("x", size="512")),
    "header is damaged": tar_gz(member("x", b"99 a=1\n", type=tarfile.XHDTYPE), GOOD),
    "PAX header is": tar_gz(member("x", b"6 a=1\n6 a=2\n", type=tarfile.XHDTYPE), GOOD),
    "PAX header is damaged": tar_gz(member("x", b"x a=1\n", type=tarfile.XHDTYPE), GOOD),
    "a PAX header is": tar_gz(member("x", b"000011 a=1\n", type=tarfile.XHDTYPE), GOOD),
    "is damaged": tar_gz(member("x", b"5 =1\n", type=tarfile.XHDTYPE), GOOD),
    "in its padding": tar_gz(
        member("x", b"6 a=1\n", type=tarfile.XHDTYPE)[:512]
        + b"6 a=1\n9 path=y\n".ljust(512, b"\0"),
        GOOD,
    ),
    "damaged": tar_gz(member("x", b"5 a=1", type=tarfile.XHDTYPE), GOOD),
    "'y/' is not": tar_gz(GOOD, pax("x", path="y/")),
    "/..' is not": tar_gz(GOOD, member("x" * 120 + "/..")),
    "'queen-supervisor' twice": tar_gz(GOOD, pax("x", path="queen-supervisor")),
    "'../y' is not": tar_gz(GOOD, pax("x", path="../y")),
    "twice": tar_gz(GOOD, member("./queen-supervisor", b"other")),
    "'../x' is not": tar_gz(GOOD, member("../x")),
    "'/x' is not": tar_gz(GOOD, member("/x")),
    "'a/./x' is not": tar_gz(GOOD, member("a/./x")),
    "'.' is not": tar_gz(GOOD, member(".")),
    "'..' is not": tar_gz(GOOD, member("..", type=tarfile.DIRTYPE)),
    "'x' has an impossible size": tar_gz(GOOD, member("x", size=-512)),
    "'d' has an impossible size": tar_gz(GOOD, member("d", b"x", type=tarfile.DIRTYPE)),
    "32 members": tar_gz(GOOD, *(member(str(n)) for n in range(32))),
    "at its top": tar_gz(member("bin/queen-supervisor", SCRIPT)),
    "has no queen-supervisor": tar_gz(member("queen-supervisor", type=tarfile.DIRTYPE)),
    "checksum": tar_gz(GOOD, b"y" + member("x")[1:]),
    "cut short": tar_gz(GOOD[:520], end=b""),
    "after its end": tar_gz(GOOD, bytes(1024), member("hidden")),
    "data after": tar_gz(GOOD, end=bytes(2**21)),
    "CRC": WHOLE[:-8] + bytes(4) + WHOLE[-4:],
    "ended before": WHOLE[:-9],
    "Not a gzip": gzip.decompress(WHOLE),
}


def refuses(app, release, archive, code, cause):
    before = snapshot(app.tree)
    release.replace_archive(archive)
    app.install(*release.pinned).fails(65, code, cause)
    assert snapshot(app.tree) == before


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_archive(installed, release, cause):
    refuses(installed, release, MALFORMED[cause], "archive.malformed", cause)


@pytest.mark.parametrize("name", ["queen-supervisor", "other"])
def test_a_member_past_the_limit_is_refused_from_its_header(installed, release, name):
    archive = tar_gz(member(name, size=256 * 2**20 + 1))
    refuses(installed, release, archive, "archive.too_large", "256 MiB")


def test_a_dot_prefix_and_further_files_are_accepted_and_not_unpacked(app, release):
    extras = (member(f"./docs/{n}", b"text") for n in range(30))
    top = member("./", type=tarfile.DIRTYPE)
    release.replace_archive(tar_gz(top, member("./queen-supervisor", SCRIPT, mode=0o4777), *extras))
    app.install(*release.pinned).ok()
    assert len(snapshot(app.folder())) == 4 and app.binary.stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("binary", [header_only(FOREIGN), b"", b"MZ"], ids=range(3))
def test_a_binary_for_something_else(installed, release, binary):
    refuses(installed, release, queen_archive(binary), "binary.target", "cannot run on")


@pytest.mark.parametrize("built", TRIPLES)
@pytest.mark.parametrize("target", TRIPLES)
def test_each_header_fits_its_own_target_only(built, target):
    assert fits(header_only(built), target) == (built == target)


def fits(head, target):
    try:
        require_fit(head, BY_NAME[target], "it")
    except QueenError:
        return False
    return True


def patched(target, at, data):
    head = header_only(target)
    return head[:at] + data + head[at + len(data) :]


def test_headers_of_the_right_processor_that_still_do_not_fit():
    table = patched("linux-amd64", 32, struct.pack("<Q14xHH", 64, 56, 1))
    assert fits(table + struct.pack("<I", 1), "linux-amd64")
    assert not fits(table + struct.pack("<I", 3), "linux-amd64"), "dynamically linked"
    assert not fits(table, "linux-amd64"), "cut short"
    assert not fits(patched("linux-amd64", 4, b"\x01"), "linux-amd64"), "32 bits"
    assert not fits(patched("linux-amd64", 16, b"\x01"), "linux-amd64"), "an object file"
    assert not fits(patched("darwin-arm64", 0, b"\xce"), "darwin-arm64"), "32 bits"
    assert not fits(patched("darwin-arm64", 12, b"\x06"), "darwin-arm64"), "a library"


def test_a_universal_binary_fits_the_processors_in_it():
    universal = struct.pack(">III16x", 0xCAFEBABE, 1, 0x0100000C)
    assert fits(universal, "darwin-arm64") and not fits(universal, "darwin-amd64")
    assert not fits(b"junk" + universal[4:], "darwin-arm64")
    java_class = struct.pack(">III", 0xCAFEBABE, 52, 0x0100000C).ljust(2000, b"\0")
    assert not fits(java_class, "darwin-arm64")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo queen-supervisor 0.6.01", "0.6.01"),
        ("printf 'queen-supervisor 0.6.0'", "printed"),
        ("echo queen-supervisor 0.6.0; echo noise >&2", "noise"),
        ("echo queen-supervisor 0.6.0; exit 3", "status 3"),
        ("yes", "8 KiB"),
        ("sleep 60", "within 5 s"),
        ("exec >&- 2>&-; sleep 60", "within 5 s"),
    ],
)
def test_a_version_that_is_wrong_floods_or_hangs(installed, release, script, cause):
    archive = queen_archive(f"#!/bin/sh\n{script}\n".encode())
    refuses(installed, release, archive, "binary.version", cause)


@pytest.mark.parametrize(("owner", "uid"), [([], 65534), (["--owner", needs.WORKER], needs.WORKER)])
def test_root_runs_the_version_unprivileged_with_a_bare_environment(app, publisher, owner, uid):
    needs.root()
    release = publisher.release(binary=b'#!/bin/sh\necho "$(id -u) $(id -G) [$SECRET]"\n')
    result = app.install(*release.pinned, *owner, env={"SECRET": "s"}, extra_groups=[0, 4])
    result.fails(65, "binary.version", f"'{uid} {uid} []")


def test_the_root_of_a_rootless_container_has_nobody_to_become_and_installs(app, release):
    needs.namespaces()
    app.install(*release.pinned, wrap=["unshare", "--map-root-user"]).ok()


def test_a_binary_that_fails_a_digest_is_never_run(app, publisher, work):
    work.chmod(0o1777)
    script = f"#!/bin/sh\ntouch {work}/ran\necho queen-supervisor 0.6.0\n"
    release = publisher.release(binary=script.encode())
    app.queen("lock", *release.pinned).ok()
    digest = sha256(script.encode())
    app.lock.write_text(app.lock.read_text().replace(digest, "0" * 64))
    app.install(*release.signed).fails(65, "pin.lock_mismatch")
    assert not (work / "ran").exists()


def test_what_the_version_leaves_running_is_ended(app, publisher):
    release = publisher.release(binary=b"#!/bin/sh\nsleep 60 >&- 2>&- &\necho left $!\n")
    error = app.install(*release.pinned).fails(65, "binary.version").err
    command_line = Path("/proc", re.search(r"left (\d+)", error)[1], "cmdline")

    def has_ended():
        with contextlib.suppress(OSError):
            return not command_line.read_bytes()
        return True

    eventually(has_ended, seconds=10)


@pytest.mark.parametrize("packer", ["tarfile", "posix", "gnu"])
def test_archives_with_extended_headers_install(app, release, work, packer):
    names = ["queen-supervisor", "caf\xe9", "x" * 200]
    (work / "files" / names[2]).mkdir(parents=True)
    for name in names[:2]:
        (work / "files" / name).write_bytes(SCRIPT)
    if packer == "tarfile":
        with tarfile.open(work / "packed", "w:gz", pax_headers={"comment": "for all"}) as tar:
            tar.add(work / "files", ".")
    else:
        tar = (needs.program("tar"), f"--format={packer}", "-czf", work / "packed", *names)
        app.run(*tar, cwd=work / "files").ok()
    release.replace_archive((work / "packed").read_bytes())
    app.install(*release.pinned).ok()
    assert app.binary.read_bytes() == SCRIPT


@pytest.mark.parametrize(
    "meddling",
    [
        'mv "$here" "$here/../.scratch-moved" && mkdir "$here"',
        'mv "$here" "$here/../.scratch-moved"',
        'echo more >> "$here/receipt.json"',
        'touch "$here/extra"',
        'chmod o+w "$here"',
    ],
)
def test_a_version_that_meddles_with_the_staging_folder_publishes_nothing(
    installed, release, meddling
):
    user = None
    if os.geteuid() == 0:
        needs.commands_for_other_users()
        chown_tree(installed.path, user := needs.WORKER)
    start = '#!/bin/sh\nhere=$(dirname "$(readlink -f "$0")")\n'
    script = f"{start}{meddling}\necho queen-supervisor 0.6.0\n"
    before = snapshot(installed.tree)
    release.replace_archive(queen_archive(script.encode()))
    installed.install(*release.pinned, user=user).fails(65, "binary.interfered")
    assert snapshot(installed.tree) == before


AS_ON_MACOS = """
import errno, os, pwd, runpy
real = os.setgroups, os.sysconf
def setgroups(groups):
    if len(groups) > 16:
        raise OSError(errno.EINVAL, "Invalid argument")
    real[0](groups)
os.setgroups, os.getgroups = setgroups, lambda: list(range(20))
os.sysconf = lambda name: 16 if name == "SC_NGROUPS_MAX" else real[1](name)
nobody = pwd.struct_passwd(("nobody", "*", 2**32 - 2, 2**32 - 2, "", "/", ""))
pwd.getpwnam = pwd.getpwuid = lambda _: nobody
def getgrouplist(_, gid):
    if gid >= 2**31:
        raise OverflowError("signed integer is greater than maximum")
    return [gid]
os.getgrouplist = getgrouplist
runpy.run_module("queen_installer")
"""


def test_with_the_groups_and_the_nobody_of_macos_root_still_drops_its_rights(app, publisher):
    needs.root()
    release = publisher.release(binary=b'#!/bin/sh\necho "uid $(id -u)"\n')
    result = app.run(sys.executable, "-c", AS_ON_MACOS, "supervisor-install", *release.pinned)
    result.fails(65, "binary.version", "uid 4294967294")


def test_a_root_that_may_not_change_user_runs_nothing(app, publisher, work):
    needs.root()
    release = publisher.release(binary=f"#!/bin/sh\ntouch {work}/ran\n".encode())
    wrap = ["setpriv", "--bounding-set=-setuid,-setgid"]
    app.install(*release.pinned, wrap=wrap).fails(73, "filesystem.owner", "cannot act as nobody")
    assert not (work / "ran").exists()


def test_a_disk_error_after_the_version_is_not_called_meddling(installed, release, work):
    needs.program("strace")
    again, log = (*release.pinned, "--force"), work / "trace"
    installed.install(*again, wrap=tracing(log, calls="openat")).ok()
    calls = calls_in(log, ".scratch-")
    reread = next(call for call in calls if '"receipt.json", O_RDONLY' in call.line)
    fault = tracing(log, f"openat:error=EIO:when={reread.number}", calls="openat")
    installed.install(*again, wrap=fault).fails(73, "filesystem.unreadable", ".scratch-")


def test_the_version_may_come_in_parts_and_root_runs_it_in_no_further_group(app, publisher):
    needs.root()
    groups = "$(sed -n s/^Groups://p /proc/$$/status)"
    script = f"#!/bin/sh\nprintf 'queen-supervisor '; sleep 0.1; echo 0.6.0 {groups}\n"
    app.install(*publisher.release(binary=script.encode()).pinned).ok()
