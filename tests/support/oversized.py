"""Input far past each limit. A test caps the memory, and a benchmark takes the time."""

import os
import resource
import tarfile

from support.app import PIN_FILE
from support.publisher import member, tar_gz
from support.state import StateFolder

MEMORY_CAP = 256 << 20
HUGE = 4 << 30


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


def cases(app, release, stack):
    """Yield a name, `queen`'s arguments, and the words of the refusal, with that input in place."""

    def huge(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        before = path.read_bytes() if path.exists() else None
        path.touch()
        os.truncate(path, HUGE)
        return lambda: path.unlink() if before is None else path.write_bytes(before)

    def archive(*members):
        before = release.archive().read_bytes()
        release.replace_archive(tar_gz(*members))
        return lambda: release.replace_archive(before)

    def text(name, content):
        return app.write(name, content).unlink

    app.install(*release.signed).ok()
    StateFolder(app.state, stack).hold()
    install, other = ["supervisor-install", *release.signed, "--force"], app.path / "other"
    zeros = member("zeros", bytes(129 << 20))
    lines = f"[Service]\nExecStart=q\nWorkingDirectory={app.path}\nEnvironmentFile={other}"
    unit = app.write("unit", lines)
    # Doctor goes on after a refusal, and would watch the master here for two heartbeats.
    doctor = ["doctor", "--state-dir", app.path / "no-master", "--unit"]
    table = {
        "manifest": (lambda: huge(release.manifest), install, "64 KiB"),
        "bundle": (lambda: huge(release.bundle), install, "1 MiB"),
        "trust root": (lambda: huge(other), [*install, "--trusted-root", other], "1 MiB"),
        "key": (lambda: huge(other), [*install, "--key", other], "64 KiB"),
        "archive": (lambda: huge(release.archive()), install, "256 MiB"),
        "kept archive": (
            lambda: huge(app.folder() / release.archive().name),
            ["verify"],
            "256 MiB",
        ),
        "binary in an archive": (
            lambda: archive(member("queen-supervisor", size=HUGE)),
            install,
            "256 MiB",
        ),
        "rest of an archive": (
            lambda: archive(zeros, member("more", size=128 << 20)),
            install,
            "256 MiB",
        ),
        "archive members": (
            lambda: archive(*(member(str(n)) for n in range(50_000))),
            install,
            "32 members",
        ),
        "long-name header": (
            lambda: archive(member("x", type=tarfile.GNUTYPE_LONGNAME, size=HUGE)),
            install,
            "long-name",
        ),
        "installed binary": (lambda: huge(app.binary), ["verify"], "256 MiB"),
        "receipt": (lambda: huge(app.receipt), ["verify"], "64 KiB"),
        "lock": (lambda: huge(app.lock), install, "64 KiB"),
        "bin/queen": (lambda: huge(app.path / "bin/queen"), ["lock", "--check"], "2 MiB"),
        ".env": (lambda: huge(app.path / ".env"), install, "1 MiB"),
        ".env expansion": (
            lambda: text(".env", "A=x\n" + "A=${A}${A}\n" * 30 + "QUEEN_SUPERVISOR_MANIFEST=${A}"),
            install,
            "8 KiB",
        ),
        "composer.lock": (lambda: huge(app.path / "composer.lock"), ["lock"], "8 MiB"),
        "composer.json": (lambda: huge(app.path / "composer.json"), install, "1 MiB"),
        "config/queen.php": (lambda: huge(app.path / "config/queen.php"), install, "1 MiB"),
        "client's pin": (lambda: huge(app.path / PIN_FILE), install, "1 MiB"),
        "status.json": (lambda: huge(app.state / "status.json"), ["supervisor", "status"], "1 MiB"),
        "supervisor.lock": (
            lambda: huge(app.state / "supervisor.lock"),
            ["supervisor", "status"],
            "64 KiB",
        ),
        "unit file": (lambda: huge(other), [*doctor, other], "256 KiB"),
        "environment file": (lambda: huge(other), [*doctor, unit], "1 MiB"),
    }
    for name, (spoil, arguments, words) in table.items():
        restore = spoil()
        yield name, arguments, words
        restore()
