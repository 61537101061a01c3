"""No definition that root writes lets another user choose what root opens, or shows a secret."""

import re

import pytest

from support.app import eventually
from support.recipes import Forge, commands_in, problems

UNIT = "/etc/systemd/system/mine.service"
PROGRAM = "/etc/supervisor/conf.d/mine.conf"
START = "/srv/shop/vendor/bin/queen-supervisor-launcher"
OLD_UNIT = f"[Service]\nUser=shop\nWorkingDirectory=/srv/shop\nExecStart={START}\n"
OLD_PROGRAM = f"[program:mine]\ncommand={START}\ndirectory=/srv/shop\nuser=shop\n"
LOG = "/srv/shop/storage/logs/workers.log"


def notes(site, user="root"):
    findings = site.sh("queen doctor --json", user).json["findings"]
    return " ".join(each["message"] for each in findings if each["status"] == "note")


@pytest.mark.parametrize(
    ("manager", "file", "text"),
    [
        ("supervisord", PROGRAM, f"{OLD_PROGRAM}stdout_logfile={LOG}\nstderr_logfile={LOG}.2\n"),
        ("systemd", UNIT, f"{OLD_UNIT}StandardOutput=append:{LOG}\n"),
    ],
    ids=["supervisord", "systemd"],
)
def test_a_log_in_storage_is_objected_to_and_replaced(host, site, manager, file, text):
    host.write(file, text)
    host.start_supervisord()
    (fix,) = commands_in(problems(site)["unit.exposed"])
    assert manager in fix and "is left out" in site.sh(fix, "root").ok().err
    assert LOG not in host.path(file).read_text()

    host.write("/srv/roots", "")
    site.sh(f"ln -sf /srv/roots {LOG}; queen supervisor restart").ok()
    assert host.path("/srv/roots").read_text() == "" and problems(site) == {}


def test_any_other_file_that_root_would_open_for_a_user_is_refused(host, site):
    def refused(*words, options=""):
        done = site.sh(f"queen service systemd --install --dry-run {options}", "root")
        done.fails(78, "service.foreign", *words)

    for line in (
        "EnvironmentFile=-/srv/shop/.env",
        "PIDFile=/srv/shop/storage/pid",
        "LoadCredential=key:/srv/shop/storage/key",
        "ExecStartPre=+/srv/shop/prepare",
    ):
        host.write(UNIT, f"{OLD_UNIT}{line}\n")
        refused(line.partition("=")[0], "shop could point")
    host.write(UNIT, OLD_UNIT)
    host.write(f"{UNIT}.d/log.conf", f"[Service]\nStandardError=file:{LOG}\n")
    refused("StandardError", "log.conf")

    host.sh(f"rm -r {UNIT}.d").ok()
    host.add_user("third")
    host.sh("ln -s /usr/bin/php; ln -s /srv/shop; mkdir media", "third", "/home/third").ok()
    host.sh("install -o third /usr/bin/php /srv/theirs; install -d -o third /srv/media").ok()
    for option in ("--php /home/third/php", "--php /srv/theirs", "--writable /home/third/media"):
        refused("third could replace", options=option)
    site.sh("queen service systemd --install --dry-run --writable /srv/media", "root").ok()
    host.write(UNIT, OLD_UNIT.replace(START, f"{START} --php /home/third/php"))
    assert "unit.exposed" in problems(site)


def test_a_dry_run_masks_what_it_keeps_of_a_private_definition(host, site):
    host.start_supervisord()
    for manager, file, text in (
        ("supervisord", PROGRAM, f'{OLD_PROGRAM}environment=TOKEN="hunter2"\nserverurl=hunter3\n'),
        ("systemd", UNIT, f"{OLD_UNIT}Environment=TOKEN=hunter2\nSetCredential=a:hunter3\n"),
    ):
        host.write(file, text)
        host.path(file).chmod(0o600)
        for more in ("", "--json"):
            done = site.sh(f"queen service {manager} --install --dry-run {more}", "root").ok()
            assert "TOKEN=***" in done.out + done.err and "hunter" not in done.out + done.err
        host.path(file).unlink()


def test_storage_never_chooses_whom_root_runs_the_app_as(host, site):
    site.sh("setfacl -m u:www-data:rwx storage; mkdir -m 1777 /tmp/ran").ok()
    site.sh("""sed -i "s,<?php,<?php touch('/tmp/ran/'.posix_geteuid());," artisan""").ok()
    site.sh("queen doctor || queen service systemd", "root").ok()
    assert host.sh("ls /tmp/ran").out == host.sh("id -u shop").out


def test_a_pasted_program_has_a_private_log_and_doctor_only_notes_a_panels(host, developer):
    site = Forge(host, developer, names_state=True)
    site.set_up()
    logs = f"/var/log/supervisor/{site.service}-stdout*"
    assert host.sh(f"stat -c '%U %a' {logs}").ok().out == "root 600\n"

    program = host.path(f"/etc/supervisor/conf.d/{site.service}.conf")
    for log, note in (
        ("/home/forge/daemon.log", "forge could point at any file"),
        ("/var/log/daemon.log", "every user can read /var/log/daemon.log"),
    ):
        program.write_text(
            re.sub("stdout_logfile=.*", f"stdout_logfile={log}", program.read_text())
        )
        host.sh("supervisorctl update").ok()
        eventually(host.path(log).exists)
        site.sh("queen supervisor status --check --wait").ok()
        assert problems(site, "forge") == {} and note in notes(site, "forge")


def test_doctor_notes_jobs_that_run_as_root_and_an_old_queue_work_program(host, site):
    host.write(UNIT, OLD_UNIT.replace("User=shop\n", ""))
    host.write(PROGRAM, "[program:old]\ncommand=php /srv/shop/artisan queue:work redis\n")
    host.write(f"{PROGRAM}.blog.conf", "[program:blog]\ncommand=php /srv/blog/artisan queue:work\n")
    found = notes(site)
    assert "jobs run as root" in found and "old also runs `queue:work`" in found
    assert "blog" not in found


def test_a_folder_of_roots_that_holds_anything_is_never_given_to_the_workers(host, site):
    host.sh("mkdir -m 700 /var/lib/queen-other; touch /var/lib/queen-other/status.json").ok()
    site.sh("echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-other >> .env").ok()
    command = "queen service systemd --user shop"
    assert "StateDirectory" not in site.sh(command, "root").ok().out
    site.sh(f"{command} --install", "root").fails(1, "state.unsafe", "/var/lib/queen-other")
    assert host.sh("stat -c %U /var/lib/queen-other").out == "root\n"


def test_only_a_stream_under_dev_is_a_safe_log(host, site):
    host.start_supervisord()
    for log, is_exposed in (("/dev/stdout", False), ("/dev/null", False), ("/dev/shm/a", True)):
        host.write(PROGRAM, f"{OLD_PROGRAM}stdout_logfile={log}\nstdout_logfile_maxbytes=0\n")
        assert ("unit.exposed" in problems(site)) == is_exposed
        assert is_exposed or log not in notes(site)
