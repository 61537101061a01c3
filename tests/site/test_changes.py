"""Changing a host that already has services and masters harms none of them."""

from support.app import finish
from support.recipes import Artifact, Developer, Forge, blocks, commands_in

UNIT = "/etc/systemd/system/queen-supervisor.service"
PROGRAMS = "/etc/supervisor/conf.d"
START = "/srv/shop/vendor/bin/queen-supervisor"
PROGRAM = f"[program:workers]\ncommand={START}\ndirectory=/srv/shop\nuser=shop\nstopwaitsecs=1\n"


def service(site, words):
    user = f" --user {site.worker}" * ("--install" in words.split() and "--user" not in words)
    return site.sh(f"queen service {words}{user}", "root")


def across_a_move(site, command, user="root"):
    """The job outlasts a stop deadline of a second, in the directory that is being left."""
    old = site.host.path(f"{site.state_dir}/status.json")
    site.push(name := command.split()[-1].replace("/", ""), "--seconds=2.5")
    site.jobs.started(name)
    site.sh(command, user).ok()
    site.require_once(name)
    assert '"stopped"' in old.read_text() and site.status()["state"] == "running"


def test_a_new_state_directory_or_user_drains_the_old_master(host, site):
    host.write(f"{PROGRAMS}/workers.conf", PROGRAM)
    host.start_supervisord()
    site.run_job("first")
    site.sh("queen supervisor restart").fails(1, "unit.restart", "autorestart=true")
    move = "echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/second >> .env"
    across_a_move(site, f"{move}; queen service supervisord --install --state-dir /var/lib/second")

    host.sh("install -d -m 700 -o shop /var/lib/third").ok()
    move = "sed -i s/second/third/ .env"
    across_a_move(site, f"{move}; ! queen doctor; queen supervisor restart", "shop")


def test_the_hint_for_another_user_leaves_the_live_directory_alone(host, named_site):
    site = named_site
    service(site, "systemd --install").ok()
    host.sh("chmod -R a+rwX /srv/shop/storage").ok()
    refused = service(site, "systemd --install --user www-data").fails(1, "state.unsafe")
    make, line = commands_in(refused.err)
    site.sh(make, "root").ok()
    site.sh("queen supervisor status --check").ok()
    site.sh(f"sed -i 's|.*STATE_DIRECTORY.*|{line}|' .env").ok()
    service(site, "systemd --install --user www-data").ok()
    assert site.run_job("job")["uid"] == 33


def test_what_a_new_unit_would_lose_or_not_override_is_refused(host, site):
    head = "[Service]\nUser=shop\nWorkingDirectory=/srv/shop\n"
    for lines, named in (
        (f"ExecStart=/usr/bin/env TOKEN=1 {START}", "TOKEN"),
        (f"ExecStart=/usr/bin/nice {START}", "nice"),
    ):
        host.write(UNIT, head + lines)
        service(site, "systemd --install").fails(78, "service.foreign", named)
    host.write(UNIT, f"{head}ExecStart={START}\nTimeoutStopSec=3600")
    host.write(f"{UNIT}.d/a.conf", f"[Service]\nTimeoutSec=10\nExecStart=\nExecStart={START}")
    service(site, "systemd --install").fails(78, "service.foreign", "a.conf")
    assert f"=3600` under [Service] in {UNIT}.d/a.conf." in site.sh("queen doctor", "root").out


def test_a_folder_that_is_there_is_not_given_away(host, site):
    host.sh(
        "mkdir /srv/uploads; echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/srv/uploads >> /srv/shop/.env"
    ).ok()
    for more in ("--dry-run", ""):
        service(site, f"systemd --install --state-dir /srv/uploads {more}").fails(1, "state.unsafe")
    assert host.path("/srv/uploads").stat().st_uid == 0


def test_supervisord_is_left_able_to_read_its_files(host, site):
    other = "[program:soketi]\ncommand=tail -f /dev/null --config a\ndirectory=/srv/shop\n"
    host.write(f"{PROGRAMS}/soketi.conf", other + "autostart=false")
    host.write(f"{PROGRAMS}/workers.conf", PROGRAM.replace("stopwaitsecs=1", "autorestart=true"))
    host.write(f"{PROGRAMS}/all.conf", "[group:all]\nprograms=soketi, workers\n")
    host.start_supervisord()
    site.run_job("first")
    for action in ("--install", "--uninstall"):
        service(site, f"supervisord {action}").fails(78, "service.foreign", "group all")
    found = site.sh("queen doctor", "root").out
    assert "workers.conf) is up" in found and "supervisorctl update all" in found

    host.sh(f"rm {PROGRAMS}/{{all,workers}}.conf; supervisorctl update").ok()
    service(site, "supervisord --install --user 1234").fails(78, "settings.user")
    site.sh("echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-shop >> .env").ok()
    site.sh("chmod -R a+rwX storage/logs").ok()
    assert "\nUser=1234\n" in service(site, "systemd --install --user 1234 --dry-run").ok().out

    # supervisord begins to refuse its files midway: this PHP removes a folder that one names.
    host.write(f"{PROGRAMS}/soketi.conf", other + "stdout_logfile=/srv/shop/logs/soketi")
    host.write("/srv/php", '#!/bin/sh\nrm -rf /srv/shop/logs; exec php "$@"')
    host.sh("chmod +x /srv/php; mkdir /srv/shop/logs").ok()
    service(site, "supervisord --install --php /srv/php").fails(69, "service.manager", "was undone")
    assert [path.name for path in host.path(PROGRAMS).iterdir()] == ["soketi.conf"]


def test_with_no_root_only_the_pasted_program_counts(host, developer):
    site = Forge(host, developer, names_state=True)
    site.set_up()
    install = "queen service supervisord --install"
    for option in ("--php php8.2", "--shutdown-grace 5000"):
        site.sh(f"{install} {option}").fails(78, "service.paste")
    # The panel may add what our own definition would lose, as nothing replaces its file.
    host.sh(f"echo serverurl=AUTO >>{PROGRAMS}/{site.service}.conf").ok()
    # A master that /proc does not show is not taken for a stranger's.
    hidden = "unshare --pid --fork --mount-proc setpriv --reuid forge --regid forge --init-groups"
    site.sh(f"{hidden} {install}", "root").ok()
    finish(site.control("stop")).ok()
    by_hand = host.start("exec vendor/bin/queen-supervisor 2>/dev/null", "forge", site.live)
    site.sh(install).fails(1, "service.down")
    assert "did not start it" in site.sh("queen doctor").out
    site.sh("queen supervisor terminate --wait").ok()
    finish(by_hand).ok()


def test_root_is_never_told_to_run_the_web_users_cache(host, publisher):
    site = Artifact(host, Developer(host, publisher))
    site.sh("php artisan config:cache", "www-data").ok()
    site.sh("echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-moved >> .env", "root").ok()
    (command,) = commands_in(service(site, "systemd --install").err.partition("\nhint:")[2])
    assert command.startswith("sudo -u www-data ")
    host.sh(command).ok()
    service(site, "systemd --install").ok()


def test_links_to_another_users_app_lend_neither_its_user_nor_its_master(host, named_site):
    site = named_site
    service(site, "systemd --install").ok()
    host.add_user("blog")
    copy = "cp -r /srv/shop app || :; cd app; rm -r storage; ln -s /srv/shop/storage ."
    ran = "<?php touch('/tmp/ran-as-'.posix_geteuid());"
    host.sh(f'{copy}; echo "{ran}" > artisan', "blog", "/home/blog").ok()
    assert host.sh("queen doctor", cwd="/home/blog/app").code == 1
    for action, code in (("pause", "state.other_app"), ("restart", "state.denied")):
        host.sh(f"queen supervisor {action}", cwd="/home/blog/app").fails(1, code)
    assert host.sh("ls /tmp/ran-as-*").out == f"/tmp/ran-as-{host.sh('id -u blog').out}"


def test_a_sandbox_stays_until_it_is_taken_off_and_no_earlier_definition_is_lost(host, site):
    mine = f"[Service]\nUser=shop\nWorkingDirectory=/srv/shop\nExecStart={START}\n"
    host.write(UNIT, mine)
    host.sh("mkdir '/srv/my 100% media'").ok()
    service(site, "systemd --install --writable '/srv/my 100% media'").ok()
    hardened = host.path(UNIT).read_text()
    assert "running already" in service(site, "systemd --install").ok().err
    assert service(site, "systemd --hardened").ok().out == hardened
    assert "media" not in service(site, "systemd --writable /srv/other").ok().out
    service(site, "systemd --install --no-hardened").ok()
    assert "Protect" not in (plain := service(site, "systemd").ok().out)
    service(site, "systemd --uninstall").ok()
    kept = sorted(host.path(UNIT).parent.glob(".queen-supervisor.service.previous*"))
    assert [path.read_text() for path in kept] == [mine, hardened, plain]

    service(site, "systemd --install").ok()
    site.sh("queen supervisor pause --wait").ok()
    back = blocks("migrating.md", "Going back to Queen's launcher")[2]
    host.sh(back, cwd="/etc/systemd/system", env={"FILE": "queen-supervisor.service"}).ok()
    site.run_job("under the first definition")


def test_with_no_root_a_dry_run_shows_the_program_and_a_move_drains_the_old_master(host, developer):
    site = Forge(host, developer, names_state=True)
    install = "queen service supervisord --install"
    assert "[program:" in site.sh(f"queen supervisor-install; {install} --dry-run").ok().out
    site.set_up()
    with host.path(f"{PROGRAMS}/{site.service}.conf").open("a") as program:
        program.write("umask=002\n")  # The panel's own, which nothing here replaces.
    move = "sed -i --follow-symlinks 's,DIRECTORY=.*,DIRECTORY=/home/forge/moved,' .env"
    move = f"mkdir -m 700 ~/moved; {move}; php artisan config:cache; {install} --wait 20"
    across_a_move(site, move, "forge")
