"""Whom root runs an app as. Neither a process nor a file of another user's chooses that."""

import pytest

from support.app import SCRIPTS, eventually
from support.hostile_sites import ROOTS, SECRET, SITE, VICTIM

# As a setuid program looks, which holds the master's lock with arguments that its starter chose.
IMPOSTOR = """
import fcntl, json, os, time
os.chdir('/srv/shop')
os.seteuid(33)
os.makedirs('storage/queen-supervisor', 0o700, True); os.umask(0o77)
lock = open('storage/queen-supervisor/supervisor.lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)
for file in (lock, open('storage/queen-supervisor/status.json', 'w')):
    print(json.dumps({'pid': os.getpid(), 'instance_id': 'a'}), file=file, flush=True)
os.setresuid(33, 0, 0)
open('/srv/impostor', 'w').write(str(os.getpid()))
time.sleep(999)
"""


def test_a_process_never_chooses_the_user_or_the_php_for_root(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R www-data: {SITE}/storage").ok()
    host.sh("mkdir -m 1777 /srv/ran; cp /srv/shop/storage/php /srv/evil").ok()
    host.write("/srv/evil", "#!/bin/sh\ntouch /srv/ran/evil")
    host.write("/srv/impostor.py", IMPOSTOR)
    host.sh(f"setsid -f {SCRIPTS}/python /srv/impostor.py --php /srv/evil >/dev/null 2>&1").ok()
    pid = eventually(lambda: host.sh("cat /srv/impostor").out)
    assert host.sh(f"stat -c %U /proc/{pid}").out == "root\n"
    assert f"PID {pid}" in host.sh("queen supervisor", cwd=SITE).ok().out
    host.sh("queen doctor || queen supervisor restart --dry-run --force", cwd=SITE)
    assert host.sh("ls /srv/ran").out == ""
    host.sh("queen doctor --user www-data", cwd=SITE)
    assert host.sh("ls /srv/ran").out.split() == ["www-data-www-data"]


@pytest.mark.parametrize("owner", ["deploy", "root"])
def test_prune_does_not_follow_storage_to_another_users_engines(host, source, owner):
    host.sh(f"cp -a /srv/template {SITE}; chown -R {owner}: {SITE}; chmod 777 {SITE}").ok()
    linker = "www-data" if owner == "root" else owner
    host.sh(f"mv storage old; ln -s {VICTIM}/storage .", linker, SITE).ok()
    engine = host.path(f"{VICTIM}/storage/queen-supervisor-bin/0.7.0")
    host.sh("queen prune --yes", cwd=SITE)
    assert engine.exists()
    host.sh(
        f"queen prune --yes --install-path {VICTIM}/storage/queen-supervisor-bin", cwd=SITE
    ).ok()
    assert not engine.exists()


UNIT = "[Service]\nUser=victim\nWorkingDirectory={0}\nExecStart={0}/vendor/bin/queen-supervisor\n"


@pytest.mark.parametrize(
    "line",
    [
        "echo LARAVEL_STORAGE_PATH=/srv/blog/storage > .env",
        "mv storage old; ln -s ../blog/storage .",
    ],
)
def test_the_workers_cannot_pass_their_site_off_as_another_of_the_same_owner(host, source, line):
    host.sh(f"cp -a /srv/template {SITE}; cp -a {SITE} /srv/blog; cd {SITE}").ok()
    host.sh("chown www-data .env; setfacl -m u:www-data:rwx .", cwd=SITE).ok()
    host.write("/etc/systemd/system/blog.service", UNIT.format("/srv/blog"))
    assert "as victim" in host.sh("queen doctor", cwd="/srv/blog").out
    host.sh(line, "www-data", SITE).ok()
    assert "as victim" not in host.sh("queen doctor", cwd=SITE).out
    assert not host.sh("queen service systemd --uninstall --json", cwd=SITE).ok().json["changed"]


def test_a_unit_file_of_the_deploy_users_chooses_neither_the_app_nor_its_user(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R deploy {SITE}; mkdir -m 1777 /srv/ran").ok()
    start = (
        f"{SITE}/vendor/bin/queen-supervisor --php {SITE}/storage/php --artisan {VICTIM}/artisan"
    )
    host.sh(f"printf '[Service]\\nUser=victim\\nExecStart={start}' > unit", "deploy", SITE).ok()
    assert f"{SITE} as deploy" in host.sh("queen doctor --unit unit", cwd=SITE).out
    assert host.sh("ls /srv/ran").out.split() == ["deploy-deploy"]


@pytest.mark.parametrize("user", ["root", "victim"])
def test_a_master_in_some_unit_does_not_lend_root_that_units_user(host, source, user):
    host.sh(f"cp -a /srv/template {SITE}; mkdir -m 1777 /srv/ran").ok()
    host.sh(f"install -d -m 700 -o {user} /srv/state").ok()
    state = "QUEEN_SUPERVISOR_STATE_DIRECTORY=/srv/state"
    host.write("/srv/job", f"cd {SITE}; {state} exec vendor/bin/queen-supervisor")
    host.add_unit(
        "jobs", f"[Service]\nUser={user}\nExecStart=/bin/sh /srv/job\n[Install]\nWantedBy=a.target"
    )
    host.sh("systemctl start jobs").ok()
    host.sh("queen supervisor --check --wait --state-dir /srv/state").ok()
    host.sh("rm /srv/ran/*; queen doctor || queen supervisor restart --dry-run", cwd=SITE)
    assert host.sh("ls /srv/ran").out == ""


def test_a_folder_with_no_artisan_cannot_have_root_pause_another_apps_master(host, source):
    host.sh(f"cp -a /srv/template {VICTIM}/app; chown -R victim {VICTIM}; mkdir {SITE}").ok()
    host.start("exec vendor/bin/queen-supervisor 2>/dev/null", "victim", f"{VICTIM}/app")
    host.sh("queen supervisor --check --wait", cwd=f"{VICTIM}/app").ok()
    state = f"{VICTIM}/app/storage/queen-supervisor"
    host.write(f"{SITE}/.env", f"QUEEN_SUPERVISOR_STATE_DIRECTORY={state}")
    host.sh("queen supervisor pause", cwd=SITE).fails(1, "state.other_app")


@pytest.mark.parametrize("option", ["", "--user deploy"])
def test_a_unit_file_of_the_deploy_users_gives_them_no_group_and_no_file(host, source, option):
    host.sh(f"cp -a /srv/template {SITE}; mkdir -m 1777 /srv/ran").ok()
    host.write(f"{SITE}/storage/php", '#!/bin/sh\n(id; env) >> /srv/ran/saw\nexec php "$@"\n')
    start = f"{SITE}/vendor/bin/queen-supervisor --php {SITE}/storage/php --artisan {SITE}/artisan"
    lines = ("User=deploy", "Group=victim", f"EnvironmentFile={ROOTS}/.env", f"ExecStart={start}")
    host.write(f"{SITE}/unit", "\n".join(("[Service]", *lines)))
    done = host.sh(f"chown -R deploy: .; queen doctor --unit unit {option}", cwd=SITE)
    saw = host.sh("cat /srv/ran/saw").ok().out
    assert "(deploy)" in saw and "(victim)" not in saw
    assert SECRET not in saw + done.out + done.err


def test_an_acl_on_storage_does_not_choose_who_runs_the_app(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R deploy: {SITE}; mkdir -m 1777 /srv/ran").ok()
    host.sh("setfacl -Rm u:www-data:rwx storage", "deploy", SITE).ok()
    host.sh("queen doctor", cwd=SITE)
    assert host.sh("ls /srv/ran").out.split() == ["deploy-deploy"]


@pytest.mark.parametrize("option", ["", "--user deploy"])
def test_a_third_users_drop_in_chooses_no_program_for_root_to_run(host, source, option):
    host.sh(f"cp -a /srv/template {SITE}; chown -R deploy: {SITE}; mkdir -m 1777 /srv/ran").ok()
    host.write("/srv/ran/q.service", UNIT.format(SITE).replace("victim", "deploy"))
    start = f"{SITE}/vendor/bin/queen-supervisor --php /srv/ran/php --artisan {SITE}/artisan"
    plant = (
        "printf '#!/bin/sh\\ntouch /srv/ran/evil' > php; chmod 755 php; mkdir q.service.d; "
        f"printf '[Service]\\nExecStart=\\nExecStart={start}' > q.service.d/a.conf"
    )
    host.sh(plant, "victim", "/srv/ran").ok()
    said = host.sh(f"queen doctor --unit /srv/ran/q.service {option}", cwd=SITE).out
    assert "victim could have chosen it" in said and not host.path("/srv/ran/evil").exists()


def test_nor_does_a_program_of_theirs_that_roots_own_definition_names(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R deploy: {SITE}; mkdir -m 1777 /srv/ran").ok()
    ours, theirs = f"{SITE}/vendor/bin/queen-supervisor", f"{VICTIM}/queen-supervisor"
    for program in (theirs, f"{VICTIM}/php"):
        host.sh(f"printf '#!/bin/sh\\ntouch /srv/ran/evil' > {program}", "victim").ok()
        host.sh(f"chmod 755 {program}").ok()
    host.sh(f"mkdir /srv/bin; ln -s {VICTIM}/php /srv/bin").ok()
    host.sh(f"mkdir /srv/env; echo PATH={VICTIM} > /srv/env/a; chown victim /srv/env/a").ok()
    for start, line, options in (
        (f"{ours} --php {theirs}", "", ""),
        (theirs, "", ""),
        (f"{ours} --php /usr/bin/php", f"Environment=PATH={VICTIM}:/usr/bin", ""),
        (ours, f"Environment=PATH=../..{VICTIM}:/usr/bin", ""),
        (ours, "Environment=PATH=/srv/bin:/usr/bin", "--php php"),
        (ours, "EnvironmentFile=/srv/env/*", ""),
        (ours, f"EnvironmentFile=-{VICTIM}/*.env", ""),
    ):
        lines = ("[Service]", "User=victim", f"WorkingDirectory={SITE}", f"ExecStart={start}", line)
        host.write("/etc/systemd/system/queen-supervisor.service", "\n".join(lines))
        host.sh("systemctl daemon-reload").ok()
        said = host.sh(f"queen doctor --user deploy {options}", cwd=SITE).out
        assert "victim could have chosen it" in said, lines
        host.sh(f"queen service systemd --user deploy {options}", cwd=SITE)
        assert not host.path("/srv/ran/evil").exists()

    # A file that describes their app, given with ours.
    start = f"ExecStart={theirs} --php {VICTIM}/php"
    host.write("/srv/q.service", f"[Service]\nUser=victim\nWorkingDirectory={VICTIM}\n{start}")
    said = host.sh(f"queen doctor --user deploy --unit /srv/q.service --app-dir {SITE}").out
    assert "victim could have chosen it" in said and not host.path("/srv/ran/evil").exists()


def test_neither_roots_group_nor_whoever_typed_sudo_is_a_third_user(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R deploy: {SITE}; mkdir -m 1777 /srv/ran").ok()
    host.add_user("admin", sudo=True)
    host.write("/home/admin/q.service", UNIT.format(SITE).replace("victim", "deploy"))
    own = "chown admin: ~admin/q.service; chmod 664 ~admin/q.service"
    for prepare, user, command in (
        (own, "admin", "sudo queen doctor --unit ~admin/q.service"),
        ("install -m 664 ~admin/q.service /etc/systemd/system", "root", "queen doctor"),
    ):
        host.sh(f"{prepare}; systemctl daemon-reload").ok()
        assert f"looking at {SITE} as deploy" in host.sh(f"{command} --user deploy", user, SITE).out
    host.sh("install -d -m 775 -o www-data -g www-data /srv/bin").ok()
    host.sh("printf '\\nEnvironment=PATH=/srv/bin:/usr/bin' >> /etc/systemd/system/q.service").ok()
    said = host.sh("systemctl daemon-reload; queen doctor --user www-data", cwd=SITE).out
    assert f"looking at {SITE} as www-data" in said and "could have chosen it" not in said
    host.sh("sed -i /PATH=/d /etc/systemd/system/q.service; systemctl daemon-reload").ok()
    host.sh("setfacl -m u:victim:rw /etc/systemd/system/q.service").ok()
    assert "could have chosen it" in host.sh("queen doctor --user deploy", cwd=SITE).out


def test_another_users_service_is_not_run_as_the_owner_of_the_app_that_it_points_at(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R deploy: {SITE}; mkdir -m 1777 /srv/ran").ok()
    host.sh(f"install -d -m 700 -o victim /srv/state; chmod -R a+rwX {SITE}/storage").ok()
    host.sh(f"ln -s {SITE} {VICTIM}/current; cp {SITE}/storage/php {VICTIM}/php", "victim").ok()
    start = f"{VICTIM}/current/vendor/bin/queen-supervisor --php {VICTIM}/php"
    lines = (
        *("[Service]", "User=victim", f"WorkingDirectory={VICTIM}/current", f"ExecStart={start}"),
        *(
            "Environment=QUEEN_SUPERVISOR_STATE_DIRECTORY=/srv/state",
            "[Install]",
            "WantedBy=a.target",
        ),
    )
    host.add_unit("theirs", "\n".join(lines))
    host.sh("systemctl start theirs; queen supervisor --check --wait --state-dir /srv/state").ok()
    for option in ("", "--user deploy"):
        assert "victim could have chosen it" in host.sh(f"queen doctor {option}", cwd=SITE).out
    assert "deploy" not in host.sh("ls /srv/ran").out
