"""The engine cannot tell that it was not started directly."""

import ctypes
import os
import shutil
import signal
import sys

import pytest

from support import needs
from support.app import SCRIPTS, as_user, eventually, finish, in_mounts, read_only
from support.needs import WORKER

LAUNCHER = SCRIPTS / "queen-supervisor"


def without_pid(report):
    return report.splitlines()[1:]


@pytest.mark.parametrize(
    "locale",
    [{}, {"LANG": "C"}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "xx_XX"}, {"LC_CTYPE": "C.UTF-8"}],
)
def test_the_engine_inherits_what_a_direct_start_gives(installed, locale, stack):
    def unusual():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    installed.write(".env", "DB_PASSWORD=never-exported\nQUEEN_SUPERVISOR_INSTALL_PATH=\n")
    extra = os.open(os.devnull, os.O_RDONLY)
    stack.callback(os.close, extra)
    arguments = ["--php", "a b", "", "--help", "caf\xe9", "--artisan", "artisan"]
    how = {"env": locale, "umask": 0o27, "pass_fds": [extra], "preexec_fn": unusual}
    direct = installed.run(installed.binary, *arguments, **how).ok()
    process = installed.start(LAUNCHER, *arguments, **how)
    launched = finish(process).ok()
    assert launched.out.startswith(f"pid {process.pid}\n")
    assert without_pid(launched.out) == without_pid(direct.out)
    assert "Name:\tqueen-superviso" in launched.out
    assert launched.err == ""


def test_repeated_and_nameless_environment_entries_survive(installed):
    def array(*words):
        return (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words), None)

    def exec_raw():
        ctypes.CDLL(None).execve(bytes(LAUNCHER), array(LAUNCHER), array("A=1", "A=2", "=x"))

    report = installed.run("true", preexec_fn=exec_raw).ok().out
    assert [line for line in report.splitlines() if line.startswith("env")] == [
        "env A=1",
        "env A=2",
        "env =x",
    ]


def test_sigterm_reaches_the_engine_once_and_its_status_comes_back(installed):
    process = installed.start(LAUNCHER, "--serve")
    assert int(process.stdout.readline()) == process.pid
    process.terminate()
    result = finish(process)
    assert (result.code, result.out) == (7, "signals 1\n")


def interruptible():
    """A shell starts background jobs, and so perhaps these tests, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def paused_in_the_checks(app, work, wrap=()):
    """Start the launcher, and hold it at its first look at the app."""
    code = (
        "import sys, time, pathlib; from queen_launcher.main import main\n"
        "def hold(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).endswith('queen-supervisor.lock'):\n"
        f"        pathlib.Path('{work}/held').touch(); time.sleep(5)\n"
        "sys.addaudithook(hold); main()"
    )
    process = app.start(sys.executable, "-c", code, "--tag", wrap=wrap, preexec_fn=interruptible)
    eventually((work / "held").exists)
    return process


def test_ctrl_c_during_the_checks_ends_it_quietly(installed, work):
    process = paused_in_the_checks(installed, work)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.code, result.out, result.err) == (-signal.SIGINT, "", "")


def test_as_pid_1_a_stop_during_the_checks_is_not_lost(installed, work):
    needs.namespaces()
    wrap = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    process = paused_in_the_checks(installed, work, wrap)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGTERM)
    result = finish(process)
    assert (result.code, result.out) == (143, "")


def test_a_script_engine_starts(app, publisher):
    script = b'#!/bin/sh\n[ "$1" = --version ] && echo queen-supervisor 0.6.0 || echo "$$ $1"\n'
    app.install(*publisher.release(binary=script).pinned).ok()
    process = app.start(LAUNCHER, "x y")
    assert finish(process).ok().out == f"{process.pid} x y\n"


def test_the_app_is_the_folder_of_artisan_unless_the_variable_names_one(installed, new_app):
    artisan = ["--tag", "--php", "--artisan", "--artisan", installed.path / "artisan"]
    assert installed.launch(*artisan, cwd="/").ok().out == "genuine\n"
    elsewhere = {"QUEEN_SUPERVISOR_APP_DIR": new_app("other").path}
    installed.launch(*artisan, env=elsewhere).fails(70, "unavailable.not_installed")
    installed.launch("--tag", "--artisan", installed.write("o/artisan", "")).ok()
    installed.launch("--artisan", "/no/such/artisan", cwd="/").fails(70, "settings.no_version")


def test_with_stderr_closed_an_error_stays_off_stdout(app):
    result = app.launch(preexec_fn=lambda: os.close(2))
    assert (result.code, result.out) == (70, "")


def test_roots_tree_starts_under_any_uid_with_no_home_and_nothing_writable(installed, work):
    needs.namespaces()
    installed.queen("vendor", "--python", needs.python("3")).ok()
    wrap = [*read_only(work.parent), *as_user(WORKER)]
    result = installed.run(installed.vendored, "--tag", wrap=wrap, env={"HOME": None})
    assert result.ok().out == "genuine\n"


def test_a_noexec_mount_is_named_as_the_cause(installed):
    needs.namespaces()
    vendor = installed.tree.parent
    wrap = in_mounts(f"mount -o bind,noexec {vendor} {vendor}")
    installed.launch(wrap=wrap).fails(70, "filesystem.noexec", installed.folder())


def test_without_proc_every_ancestor_must_be_private(installed):
    needs.namespaces()
    wrap = in_mounts("mount -t tmpfs none /proc")
    installed.launch(wrap=wrap).ok()
    installed.tree.parent.chmod(0o777)
    installed.launch(wrap=wrap).fails(70, "filesystem.writable", installed.tree.parent)
    installed.launch().ok()


@pytest.mark.parametrize(
    ("module", "exit_code"),
    [("queen_launcher", 70), ("queen_installer", 69), ("queen_release", 69)],
)
def test_windows_is_refused_before_anything_unix_is_imported(app, module, exit_code):
    code = (
        "import click, os, runpy, shutil, sys; del os.uname, os.geteuid, os.O_NOFOLLOW\n"
        "sys.modules.update(fcntl=None, pwd=None); sys.platform = 'win32'\n"
        f"runpy.run_module('{module}')"
    )
    app.run(sys.executable, "-c", code, "list").fails(exit_code, "unavailable.host", "Windows")


@pytest.mark.parametrize(
    ("machine", "target"),
    [
        ("x86_64", "linux-amd64"),
        ("aarch64", "linux-arm64"),
        ("armv8l", "linux-arm64"),
        ("armv7l", None),
    ],
)
def test_the_kernel_decides_the_target_not_the_python(app, release, machine, target):
    code = (
        "import os, runpy, sys; sys.maxsize = 2**31 - 1\n"
        f"os.uname = lambda: os.uname_result(('Linux', '', '', '', '{machine}'))\n"
        "runpy.run_module('queen_installer')"
    )
    arguments = ["supervisor-install", *release.pinned, "--dry-run", "--json"]
    result = app.run(sys.executable, "-c", code, *arguments)
    if target:
        assert result.ok().json["platform"] == target
    else:
        result.fails(69, "unavailable.host", "armv7l", "linux-amd64, linux-arm64, darwin-amd64")


def test_as_pid_1_an_ignored_signal_stays_ignored(installed):
    needs.namespaces()
    wrap = ["unshare", "--pid", "--fork", "--mount-proc", "nohup"]
    direct = installed.run(installed.binary, "x", wrap=wrap).ok().out
    assert installed.launch("x", wrap=wrap).ok().out == direct and "pid 1\n" in direct


def test_without_proc_a_folder_replaced_after_the_hash_is_checked_anew(installed, publisher, work):
    needs.namespaces()
    other = shutil.copytree(installed.folder(), work / "other")
    (other / "queen-supervisor").write_bytes(publisher.engine(tag="unhashed"))
    code = (
        "import os; from queen_launcher.main import main\n"
        "statvfs = os.statvfs\n"
        "def swap(place):\n"
        f"    os.rename('{installed.folder()}', '{work}/old')\n"
        f"    os.rename('{other}', '{installed.folder()}')\n"
        "    os.statvfs = statvfs; return statvfs(place)\n"
        "os.statvfs = swap; main()"
    )
    result = installed.run(
        sys.executable, "-c", code, "--tag", wrap=in_mounts("mount -t tmpfs none /proc")
    )
    result.fails(70, "binary.mismatch")


def test_a_deleted_working_directory_is_named_and_the_app_can_still_be(installed, release, work):
    def in_deleted():
        (work / "gone").mkdir()
        return {"cwd": work / "gone", "preexec_fn": (work / "gone").rmdir}

    installed.launch(**in_deleted()).fails(70, "settings.app_dir", "has been deleted")
    installed.install(**in_deleted()).fails(78, "settings.app_dir", "has been deleted", "--app-dir")
    installed.install(*release.pinned, "--app-dir", installed.path, "--force", **in_deleted()).ok()


def test_an_unforeseen_failure_is_still_one_line_and_70(installed):
    code = "import os; from queen_launcher.main import main; del os.statvfs; main()"
    result = installed.run(sys.executable, "-c", code)
    assert result.code == 70 and result.err.startswith("queen-supervisor: AttributeError")
