"""What cannot be seen passes no check, and no master is stopped on it."""

import pytest

from support import needs
from support.app import finish
from support.recipes import Forge, commands_in, follow, problems

UNITS = "/etc/systemd/system"
UNIT = f"{UNITS}/queen-supervisor.service"
PROGRAM = "/etc/supervisor/conf.d/workers.conf"
START = "/srv/shop/vendor/bin/queen-supervisor-launcher"
SOUND_UNIT = (
    "[Unit]\nStartLimitIntervalSec=0\n[Service]\nUser=shop\nKillMode=mixed\nRestart=always\n"
    "TasksMax=infinity\n{}\n[Install]\nWantedBy=multi-user.target\n"
)
SOUND_PROGRAM = (
    "[program:workers]\nuser=shop\nautorestart=true\nstartretries=9999\nstopwaitsecs=99\n"
)
INSTALL = "queen service systemd --install --user shop"


def refuses_and_stops_nothing(site, code, *words):
    running = site.status()["instance_id"]
    site.sh("queen supervisor restart").fails(1, code, "Nothing was stopped", *words)
    assert (site.status()["instance_id"], site.status()["state"]) == (running, "running")


def wrapper(host, start):
    host.write("/srv/workers.sh", f"#!/bin/sh\ncd /srv/shop\n{start}\n")
    host.path("/srv/workers.sh").chmod(0o755)


def test_what_is_in_force_is_asked_of_systemd(host, site):
    site.sh(INSTALL, "root").ok()
    host.write(f"{UNITS}/queen-.service.d/all.conf", "[Service]\nKillMode=control-group\n")
    host.write(f"{UNIT}.d/odd.conf", "[Service]\nEnvironment=NAME=Bob's\n")
    host.write(f"{UNIT}.d/private.conf", "[Service]\nEnvironment=TOKEN=1\n")
    host.path(f"{UNIT}.d/private.conf").chmod(0o600)
    host.sh("systemctl set-property queen-supervisor TasksMax=200; systemctl daemon-reload").ok()
    found = problems(site, "shop")
    assert sorted(found) == ["unit.signal_mode", "unit.tasks"]
    assert "queen-.service.d/all.conf" in found["unit.signal_mode"]
    assert "system.control" in found["unit.tasks"]
    assert site.sh(f"{INSTALL} --dry-run --json", "root").ok().json["changed"] is False

    # From version 255, systemd says this of every unit once any one has been enabled.
    shim = '/bin/systemctl "$@" | sed s/^NeedDaemonReload=no/NeedDaemonReload=yes/'
    host.write("/usr/local/bin/systemctl", f"#!/bin/sh\n{shim}\n")
    host.path("/usr/local/bin/systemctl").chmod(0o755)
    assert "service.stale" not in problems(site)
    assert site.sh(f"{INSTALL} --json", "root").ok().json["changed"] is False


def test_a_manager_that_cannot_be_asked_is_not_taken_for_no_service(host, site):
    site.sh(INSTALL, "root").ok()
    host.sh("systemctl stop dbus.socket dbus").ok()
    assert list(problems(site, "shop")) == ["service.unknown"]
    refuses_and_stops_nothing(site, "service.unknown", "cannot be listed")
    site.sh("queen supervisor restart", "root").ok()


@pytest.mark.parametrize("manager", ["systemd", *needs.in_full("supervisord")])
def test_a_wrapper_script_is_found_by_the_master_that_it_started(host, site, manager):
    def define(start, *, restarts=True):
        wrapper(host, start)
        if manager == "systemd":
            text = SOUND_UNIT.format("ExecStart=/srv/workers.sh" + "\nRestart=no" * (not restarts))
            host.write(f"{UNITS}/workers.service", text)
            host.sh("systemctl enable workers; systemctl restart workers").ok()
        else:
            text = "command=/srv/workers.sh" + "\nautorestart=false" * (not restarts)
            host.write(PROGRAM, SOUND_PROGRAM + text)
            host.sh("supervisorctl update; supervisorctl restart workers").ok()
        site.sh("queen supervisor status --check --wait").ok()

    host.start_supervisord()
    define(f"exec {START}", restarts=False)
    refuses_and_stops_nothing(site, "unit.restart")
    site.sh(f"queen service {manager} --install --user shop", "root").fails(
        78, "service.foreign", "workers"
    )
    define(f"exec {START}")
    site.sh("queen supervisor restart").ok()
    define(f"{START}; sleep 999")
    assert "put exec before" in problems(site, "shop")["unit.signal_mode"]
    refuses_and_stops_nothing(site, "service.unknown", "--force")


def test_a_program_whose_folder_only_supervisord_knows(host, site):
    host.write(f"{UNITS}/supervisor.service.d/a.conf", "[Service]\nEnvironment=SITE=/srv/shop\n")
    command = "command=/bin/sh -c 'exec vendor/bin/queen-supervisor'\ndirectory=%(ENV_SITE)s\n"
    host.write(PROGRAM, SOUND_PROGRAM + command)
    assert list(problems(site)) == ["service.unknown"]
    site.sh(INSTALL, "root").fails(1, "service.unknown", "which app workers starts", "--name")
    site.sh(f"{INSTALL} --dry-run --name mine", "root").ok()
    host.start_supervisord()
    site.run_job("job")
    shown = site.sh("queen doctor").ok().out
    assert "workers.conf) is up" in shown and "only supervisord can expand its directory" in shown
    site.sh("queen supervisor restart").ok()


def test_a_file_of_supervisords_that_cannot_be_used(host, site):
    host.write(PROGRAM, f"{SOUND_PROGRAM}command={START}\ndirectory=/srv/shop\n")
    host.write(
        "/etc/supervisor/conf.d/other.conf",
        "[program:other]\ncommand=sleep 999\nstdout_logfile=/srv/logs/a\n",
    )
    host.sh("mkdir /srv/logs").ok()
    host.start_supervisord()
    site.run_job("job")
    assert problems(site) == {}
    host.sh("rm -r /srv/logs").ok()
    assert list(problems(site)) == ["unit.log", "unit.malformed"]  # The last is its own word.
    host.write("/etc/supervisor/conf.d/other.conf", "#" * 2**18 + "\n")
    assert "256 KiB" in site.sh("queen doctor").out and list(problems(site)) == ["unit.malformed"]
    host.sh(f"rm /etc/supervisor/conf.d/other.conf; chmod 600 {PROGRAM}").ok()
    refuses_and_stops_nothing(site, "service.unknown", "workers.conf cannot be read")


def test_a_master_that_was_started_by_hand_is_stopped_only_if_a_service_waits(host, site):
    host.write(PROGRAM, f"{SOUND_PROGRAM}command={START}\ndirectory=/srv/shop\nautostart=false\n")
    host.start_supervisord()
    by_hand = host.start(f"exec {START} 2>/dev/null", "shop", site.live)
    site.run_job("job")
    refuses_and_stops_nothing(site, "service.unknown", "whether it started")
    site.sh("queen supervisor restart", "root").fails(1, "service.down", "is stopped")
    site.sh("queen service supervisord --uninstall", "root").ok()
    refuses_and_stops_nothing(site, "service.unknown", "--force")
    site.sh("queen supervisor terminate --wait").ok()
    finish(by_hand).ok()


def test_a_master_whose_release_was_deleted_runs_an_old_one(host, developer):
    site = Forge(host, developer, names_state=True)
    site.set_up()
    site.sh("cp -a ../1 ../2; ln -sfn releases/2 ../../current; rm -r ../1").ok()
    site.sh("php artisan config:cache").ok()
    assert "releases/1, which was deleted" in site.sh("queen supervisor").ok().out
    follow(site, problems(site)["check.needs_restart"])
    assert problems(site) == {}

    # This user has no sudo, but can read the log that their panel keeps.
    program = f"/etc/supervisor/conf.d/{site.service}.conf"
    host.sh(f"sed -i s,=AUTO,=/home/forge/daemon.log, {program}; supervisorctl update").ok()
    site.sh("queen supervisor status --check --wait").ok()
    finish(site.control("stop")).ok()
    log_command = commands_in(problems(site, "forge")["service.down"])[-1]
    assert "queen-supervisor started" in site.sh(log_command).ok().out


def test_an_env_file_that_has_lost_our_line_is_given_it_back(host, named_site):
    site = named_site
    site.sh(INSTALL, "root").ok()
    state, running = site.state_dir, site.status()["instance_id"]
    site.sh("sed -i /STATE_DIRECTORY/d .env; chmod 775 storage").ok()
    line = f"QUEEN_SUPERVISOR_STATE_DIRECTORY={state}"
    assert {commands_in(fix)[0] for fix in problems(site).values()} == {line}
    site.sh("queen supervisor restart").fails(1, "state.unsafe", f"Put `{line}` back")
    site.sh(INSTALL, "root").fails(78, "settings.state_dir", f"Put `{line}`")
    site.sh(f"echo {line} >> .env; {INSTALL}", "root").ok()
    assert (site.state_dir, site.status()["instance_id"]) == (state, running)


def test_a_site_with_a_cached_configuration_and_no_env_file(host, site):
    site.sh(INSTALL, "root").ok()
    site.sh("php artisan config:cache; mv .env env; queen supervisor restart").ok()
    assert site.sh(f"{INSTALL} --json", "root").ok().json["changed"] is False
    assert problems(site) == {}


def test_the_service_of_a_site_that_has_gone_is_removed_by_name(host, site):
    site.sh(INSTALL, "root").ok()
    remove = "queen service systemd --uninstall --name queen-supervisor --json"
    assert host.sh(remove).ok().json["changed"] is False
    host.sh("until rm -r /srv/shop; do :; done").ok()  # Its master is still writing there.
    assert host.sh(remove).ok().json["removed"] == ["queen-supervisor"]
    assert not host.path(UNIT).exists() and "queen-sup" not in host.sh("systemctl").ok().out


@pytest.mark.parametrize("unit", ["queen-supervisor", "drain-queen-supervisor"])
def test_a_unit_that_fails_as_it_is_removed_is_not_left_as_failed(host, site, unit):
    site.sh(INSTALL, "root").ok()
    host.write(f"{UNITS}/{unit}.service.d/fails.conf", "[Service]\nExecStopPost=/bin/false\n")
    host.write(f"{UNITS}/other.service", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
    host.sh("systemctl daemon-reload && ! systemctl start other").ok()
    site.sh("queen service systemd --uninstall", "root").ok()
    failed = host.sh("systemctl --failed").ok().out
    assert "other.service" in failed and "queen-supervisor" not in failed


def test_a_host_with_several_versions_of_php_is_asked_which(host, site):
    host.write("/usr/local/bin/php8.4", '#!/bin/sh\nNEWER=1 exec /usr/bin/php "$@"\n')
    host.path("/usr/local/bin/php8.4").chmod(0o755)
    site.sh(INSTALL, "root").fails(78, "settings.php", "php8.4", "--php")
    site.sh(f"{INSTALL} --php php", "root").ok()
    assert "several versions of PHP" in site.sh("queen doctor").ok().out

    artisan = host.path("/srv/shop/artisan")
    newer = "<?php isset($argv[1]) && $argv[1][4] === 'n' && !getenv('NEWER') && exit(255);"
    artisan.write_text(artisan.read_text().replace("<?php", newer))
    refuses_and_stops_nothing(site, "app.configuration", "--php PATH. Do that in /srv/shop")
    site.sh(f"{INSTALL} --php php8.4", "root").ok()
    site.sh("queen supervisor restart").ok()


def test_an_install_mends_a_service_whose_file_is_unchanged(host, site):
    site.sh(INSTALL, "root").ok()
    for spoil in (
        "queen supervisor pause --wait",
        "systemctl disable queen-supervisor",
        f"touch {UNIT}",
    ):
        before = site.status()["instance_id"]
        site.sh(spoil, "root").ok()
        assert site.sh(f"{INSTALL} --json", "root").ok().json["changed"], spoil
        assert site.status()["instance_id"] != before
    assert problems(site) == {} and not list(host.path(UNITS).glob(".queen*"))


def test_a_packaged_unit_is_overridden_and_never_removed(host, site):
    text = SOUND_UNIT.format(f"ExecStart={START}\nWorkingDirectory=/srv/shop")
    host.sh(
        f"mkdir -p /run/systemd/system; cat > /run/systemd/system/mine.service <<E\n{text}E"
    ).ok()
    host.sh("systemctl daemon-reload; systemctl start mine").ok()
    site.run_job("job")
    assert "only disabled" in site.sh("queen service systemd --uninstall", "root").ok().err
    assert site.status()["state"] == "stopped"
    site.sh(INSTALL, "root").ok()
    assert host.path(f"{UNITS}/mine.service").exists()
    assert host.sh("cat /run/systemd/system/mine.service").out == text


def test_a_definition_that_others_can_change_names_nobody_for_root(host, site):
    host.add_user("victim")
    text = SOUND_UNIT.format(f"ExecStart={START}\nWorkingDirectory=/srv/shop\nUser=victim")
    site.sh(f"cat > mine.service <<E\n{text}E").ok()
    host.sh("systemctl link /srv/shop/mine.service").ok()
    assert "as victim" not in site.sh("queen doctor", "root").out
    site.sh("queen supervisor restart --dry-run", "root").fails(1, "unit.foreign")
    site.sh(INSTALL, "root").fails(78, "service.foreign", "can be edited without root")


@pytest.mark.full
def test_an_engine_that_exits_at_each_start_fails_early_and_shows_its_log(host, site):
    host.start_supervisord()
    site.sh("queen service supervisord --install --user shop", "root").ok()
    assert host.sh("cat /var/log/queen-supervisor/master.log", "www-data").code
    # Only the real start has this variable, so the check passes.
    fail = (
        "<?php if (getenv('SUPERVISOR_ENABLED')) { fwrite(STDERR, 'No luck.'.PHP_EOL); exit(1); }"
    )
    artisan = host.path("/srv/shop/artisan")
    artisan.write_text(artisan.read_text().replace("<?php", fail))
    failed = site.sh("queen supervisor restart").fails(
        1, "check.not_ready", "no master has come up"
    )
    assert "from the log: No luck." in failed.err
