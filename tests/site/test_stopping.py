"""When `restart` may stop a master, and how `--install` and `--uninstall` do, under real managers.

The app is the stand-in artisan, which is much quicker than Laravel.
"""

import json
import shlex

import pytest

from support import sample_master
from support.app import App, eventually, finish

SITE = "/srv/shop"
START = f"{SITE}/vendor/bin/queen-supervisor-launcher"
UNIT, PROGRAM = "/etc/systemd/system/mine.service", "/etc/supervisor/conf.d/mine.conf"


class Shop:
    def __init__(self, host, release):
        self.host, self.app = host, App(host.path(SITE), {})
        sample_master.give_artisan(self.app)
        host.add_user("shop")
        install = shlex.join(["queen", "supervisor-install", *map(str, release.pinned)])
        self.sh(f"chown -R shop: .; {install}", "root").ok()

    def sh(self, script, user="shop"):
        return self.host.sh(script, user, SITE)

    def begin(self, script, user="root"):
        return self.host.start(script, user, SITE)

    def status(self):
        return json.loads((self.app.state / "status.json").read_text())

    def until_ready(self):
        self.sh("queen supervisor --check --wait").ok()

    def unit(self, *lines, start=START):
        head = f"[Service]\nUser=shop\nWorkingDirectory={SITE}\nExecStart={start}\nRestart=always"
        self.host.write(UNIT, "\n".join([head, *lines, ""]))
        self.sh("systemctl daemon-reload; systemctl restart mine", "root").ok()
        self.until_ready()

    def program(self, *lines, start=START):
        head = f"[program:mine]\nuser=shop\ndirectory={SITE}\ncommand={start}\nautorestart=true"
        self.host.write(PROGRAM, "\n".join([head, *lines, ""]))
        self.host.start_supervisord()

    def by_hand(self):
        process = self.begin(f"exec {START} 2>/dev/null", "shop")
        self.until_ready()
        return process

    def across_a_job(self, command, state):
        """The master must get into that state, and its job finish."""
        sample_master.start_job(self.app)
        process = self.begin(command)
        eventually(lambda: self.status()["state"] != "running" or process.poll() is not None)
        assert self.status()["state"] == state
        sample_master.finish_job(self.app)
        done = finish(process).ok()
        assert self.app.events()[-1] == "job finished"
        return done


@pytest.fixture
def shop(host, master_release):
    return Shop(host, master_release)


def test_restart_under_systemd(shop):
    shop.unit(start=f"/bin/sh -c '{START}; exit'")
    shop.sh("queen supervisor restart").ok()
    assert "is stopped" not in shop.sh("queen supervisor restart --dry-run").ok().err
    shop.sh("systemctl stop mine", "root").ok()
    by_hand = shop.by_hand()
    assert "mine is stopped" in shop.sh("queen supervisor restart --dry-run").ok().err
    shop.sh("queen supervisor restart").fails(1, "service.down", "systemctl restart mine")
    shop.sh("queen supervisor restart --force --wait 1").fails(1, "check.not_ready", "No workers")
    finish(by_hand).ok()

    # The service keeps trying for the lock that a master in a shell holds, and so takes over.
    by_hand = shop.by_hand()
    shop.unit("StartLimitInterval=0")
    shop.sh("queen supervisor restart").ok()
    finish(by_hand).ok()
    shop.sh("kill -STOP $(systemctl show -p MainPID --value mine)", "root").ok()
    status = shop.app.state / "status.json"
    status.write_text(json.dumps(shop.status() | {"updated_at_epoch": 1}))
    shop.sh("queen supervisor restart").fails(
        1, "control.not_live", "`sudo systemctl restart mine`"
    )


def test_restart_under_supervisord_with_no_root(shop):
    shop.program("autostart=false")
    shop.sh("queen supervisor restart --wait 0.3").fails(1, "check.not_ready")
    by_hand = shop.by_hand()
    shop.sh("queen supervisor restart").fails(1, "service.unknown", "cannot tell whether")
    shop.host.path(PROGRAM).chmod(0o600)
    for more in ("", "--dry-run"):
        shop.sh(f"queen supervisor restart {more}").fails(1, "service.unknown", "cannot be read")
    assert by_hand.poll() is None


def test_restart_under_a_wrapper(shop):
    shop.host.write("/srv/wrapper", f"exec {START}")
    shop.unit(start="/bin/sh /srv/wrapper")
    shop.sh("queen supervisor restart").ok()
    shop.host.write("/srv/wrapper", f"{START}; sleep 999")
    shop.unit(start="/bin/sh /srv/wrapper")
    shop.sh("queen supervisor restart").fails(1, "service.unknown", "may outlive it")


def test_a_definition_that_names_another_release_is_named(shop):
    shop.unit()
    shop.sh(
        f"mkdir /srv/2; cp -a . /srv/2; cd /srv/2; rm -r storage; ln -s {SITE}/storage .", "root"
    ).ok()
    shop.sh("cd /srv/2; queen supervisor restart").fails(1, "unit.release", "--install")


@pytest.mark.parametrize(
    ("lines", "start", "state"),
    [
        ("KillMode=mixed", START, "terminating"),
        ("KillMode=mixed\nTimeoutStopSec=1", START, "paused"),
        ("KillMode=mixed", f"/bin/sh -c '{START} --php php && exit'", "paused"),
    ],
    ids=["gentle", "short", "shell"],
)
def test_a_master_is_paused_only_where_the_managers_stop_would_cut_a_job(shop, lines, start, state):
    shop.unit(lines, start=start)
    said = shop.across_a_job("queen service systemd --uninstall", state).err
    assert "Letting the running jobs finish" in said and not shop.host.path(UNIT).exists()


def test_a_master_outside_the_service_is_drained_before_the_service_starts(shop):
    shop.unit("TimeoutStopSec=1")
    shop.sh("systemctl stop mine", "root").ok()
    by_hand = shop.by_hand()
    sample_master.start_job(shop.app)
    installing = shop.begin("queen service systemd --install")
    eventually(lambda: shop.status()["state"] != "running")
    assert shop.status()["state"] == "terminating"
    assert shop.sh("systemctl is-active mine", "root").out == "inactive\n"
    sample_master.finish_job(shop.app)
    assert "that runs outside the service" in finish(installing).ok().err
    finish(by_hand).ok()


def test_a_master_that_its_shell_leaves_behind_is_ended_and_not_left_paused(shop):
    shop.program(start=f"/bin/sh -c 'cd {SITE} && {START} --php php'")
    shop.until_ready()
    shop.across_a_job("queen service supervisord --install", "paused")
    assert shop.status()["state"] == "running"

    # The master that takes its place is left alone.
    log = shop.host.path("/var/log/queen-mine/master.log")
    before = log.read_text().count("queen-supervisor started")
    shop.sh("queen supervisor pause --wait; queen service supervisord --install", "root").ok()
    assert log.read_text().count("queen-supervisor started") == before + 1


def test_a_program_that_misses_its_first_signal_gets_another(shop):
    shop.host.write(
        "/srv/deaf", "trap 'trap - TERM' TERM; touch storage/up; while sleep .1; do :; done"
    )
    shop.program("stopwaitsecs=3600", start=f"/bin/sh /srv/deaf {START}")
    eventually((shop.app.path / "storage/up").exists)
    shop.sh("queen service supervisord --uninstall", "root").ok()
    assert not shop.host.path(PROGRAM).exists()


@pytest.mark.parametrize("line", ["TimeoutStopSec=1", "KillMode=mixed"])
def test_a_switch_that_fails_leaves_the_master_running(shop, line):
    shop.unit(line)
    shop.host.write(
        "/usr/local/bin/systemctl", '#!/bin/sh\n[ "$1" != disable ] && exec /bin/systemctl "$@"'
    )
    shop.host.path("/usr/local/bin/systemctl").chmod(0o755)
    shop.sh("queen service systemd --uninstall", "root").fails(69, "service.manager", "disable")
    assert shop.status()["state"] == "running" and shop.host.path(UNIT).exists()


def test_a_master_that_takes_no_control_is_left_to_the_manager(shop):
    shop.unit("TimeoutStopSec=1", "KillSignal=SIGKILL")
    shop.sh("kill -STOP $(systemctl show -p MainPID --value mine)", "root").ok()
    (shop.app.state / "status.json").write_text(json.dumps(shop.status() | {"updated_at_epoch": 1}))
    assert "Letting" not in shop.sh("queen service systemd --uninstall", "root").ok().err
    shop.unit()
    shop.sh("systemctl stop mine; queen service systemd --install", "root").ok()
    shop.sh("systemctl stop mine; chmod 777 storage/queen-supervisor", "root").ok()
    shop.sh("queen service systemd --uninstall", "root").ok()


def test_a_switch_names_a_long_job_and_its_death_and_a_second_run_waits(shop):
    sample_master.give_artisan(shop.app, {"timeout": 0.1}, shutdown_grace=13)
    shop.unit("KillMode=mixed")
    sample_master.start_job(shop.app)
    first = shop.begin("queen service systemd --install")
    eventually(lambda: shop.status()["state"] != "running")
    second = shop.begin("queen service systemd --install")
    said = finish(first).ok().err
    assert "default/default are still finishing" in said and "were killed" in said
    assert "an earlier restart, --install or --uninstall" in finish(second).ok().err
