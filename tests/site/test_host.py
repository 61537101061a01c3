"""The test host answers as a real one does, so that tests of services prove something."""

import pytest

from support.app import eventually

SLEEPER = "[Service]\nExecStart=/bin/sh -c 'echo it has started; exec sleep 600'"


def test_an_ordinary_user_may_ask_systemd_but_not_command_it_or_read_the_journal(host):
    host.add_user("deploy")
    host.write("/etc/systemd/system/queen-.service.d/all.conf", "[Service]\nKillMode=mixed\n")
    host.add_unit("queen-shop", SLEEPER)
    host.sh("systemctl start queen-shop; systemctl set-property queen-shop TasksMax=4").ok()

    shown = host.sh("systemctl show queen-shop -p KillMode,TasksMax,ActiveState", "deploy").ok()
    assert set(shown.out.split()) == {"KillMode=mixed", "TasksMax=4", "ActiveState=active"}
    files = host.sh("systemctl cat queen-shop", "deploy").ok().out
    assert "/queen-.service.d/all.conf" in files and "/system.control/" in files
    assert host.sh("systemctl stop queen-shop", "deploy").code

    eventually(lambda: "it has started" in host.sh("journalctl -u queen-shop").ok().out)
    denied = host.sh("journalctl -u queen-shop", "deploy")
    assert denied.code and "insufficient permissions" in denied.err


@pytest.mark.parametrize(
    ("unit", "file", "kill_mode"),
    [
        ("supervisor", "/etc/supervisor/conf.d/sleeper.conf", "process"),
        ("supervisord", "/etc/supervisord.d/sleeper.ini", "control-group"),
    ],
)
def test_supervisord_comes_back_after_a_boot_that_never_ends(host, unit, file, kill_mode):
    host.start_supervisord(red_hat=unit == "supervisord")
    assert host.sh(f"systemctl show {unit} -P KillMode").out == f"{kill_mode}\n"
    host.sh(f"printf '[program:sleeper]\\ncommand=sleep 600\\nstartsecs=0\\n' > {file}").ok()
    host.add_unit("stuck", "[Service]\nType=oneshot\nExecStart=/bin/sleep 600")
    host.reboot(until=unit)
    eventually(lambda: "RUNNING" in host.sh("supervisorctl status sleeper").out)
    assert host.sh("systemctl is-active multi-user.target").code
