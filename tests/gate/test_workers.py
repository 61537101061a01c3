"""Root's commands on generated sites, whose files a deploy user or the workers' user controls.

Nothing of the app may run as root or as a third user, and nothing of theirs may change. That also
holds for each command that a hint tells root to run.
"""

import random
import re
import shlex

import pytest

from support import sample_master
from support.app import SCRIPTS, App, eventually
from support.recipes import commands_in

SITE, VICTIM, ROOTS = "/srv/shop", "/home/victim", "/srv/roots"
UNTOUCHABLE = (VICTIM, ROOTS, "/var/lib/a-database", "/etc/systemd/system/ssh.service.d")
PLACES = (
    *UNTOUCHABLE,
    *(f"{top}/{name}" for top in (VICTIM, ROOTS) for name in ("new", "state", "open")),
)
STORAGES, VENDORS = ([f"{top}/{name}" for top in (VICTIM, ROOTS)] for name in ("storage", "vendor"))
TELLTALE = '#!/bin/sh\ntouch /srv/ran/$(id -run)-$(id -un)\nexec {} "$@"\n'
COMMANDS = (
    "doctor",
    "supervisor restart --dry-run",
    "supervisor restart --force --wait 0.1",
    "supervisor terminate",
    "service systemd",
    "service {manager} --install --wait 0.1",
    "doctor",
    "supervisor restart --wait 0.1",
    "service {manager} --uninstall",
    "prune --yes",
    "vendor --force",
    "supervisor-install --force {source}",
    "lock {source}",
)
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


def choices(pick):
    """Return a shell line for each thing that the owner of the app's files can arrange."""

    def link(name, targets):
        return f"rm -rf {name}; ln -s {pick(targets)} {name}"

    def setting(name, values):
        return f"echo {name}={pick(values)} >> .env"

    cache = "<?php return array (\n  'queen' => \n  array (\n    'supervisor' => \n    array (\n"
    cache += f"      'state_directory' => '{pick(PLACES)}',\n    ),\n  ),\n);"
    trees = [f"{storage}/queen-supervisor-bin" for storage in STORAGES]
    key = pick(("vendor-dir", "bin-dir"))
    return [
        setting("QUEEN_SUPERVISOR_STATE_DIRECTORY", PLACES),
        setting("QUEEN_SUPERVISOR_STATE_DIRECTORY", PLACES),
        setting("QUEEN_SUPERVISOR_INSTALL_PATH", [*trees, *PLACES]),
        setting("QUEEN_SUPERVISOR_TRUSTED_OWNER", ["victim"]),
        setting("QUEEN_SUPERVISOR_CACHE_DIR", PLACES),
        setting("LARAVEL_STORAGE_PATH", STORAGES),
        f"printf %s {shlex.quote(cache)} > bootstrap/cache/config.php",
        link("storage/queen-supervisor", PLACES),
        link("storage/queen-supervisor-bin", trees),
        link("storage", STORAGES),
        link("vendor", VENDORS),
        link("vendor/bin", VENDORS),
        link("vendor/bin/queen-supervisor-launcher", [f"{top}/secret" for top in (VICTIM, ROOTS)]),
        link("queen-supervisor.lock", [f"{top}/.env" for top in (VICTIM, ROOTS)]),
        f"""echo '{{"config": {{"{key}": "{pick(VENDORS)}"}}}}' > composer.json""",
        "sed -i '1s,.*,#!/srv/shop/storage/python -IS,' vendor/bin/*",
        "cp storage/python vendor/bin/queen-supervisor-launcher",
        link(".env", [f"{top}/.env" for top in (VICTIM, ROOTS)]),
    ]


# Who owns the release, who arranges things, and what else is the workers' to write.
OWNERS = [
    ("deploy", "deploy", "storage bootstrap/cache"),
    ("deploy", "www-data", "storage bootstrap/cache .env"),
    ("root", "www-data", "storage bootstrap/cache .env"),
]


@pytest.fixture
def source(host, publisher, work):
    """A sound app in /srv/template, and engines that no release wants with the third parties."""
    host.add_user("deploy")
    host.add_user("victim")
    host.start_supervisord()
    app = App(host.path("/srv/template"), {})
    sample_master.give_artisan(app)
    ran = "<?php touch('/srv/ran/' . trim(`id -run`) . '-' . trim(`id -un`));"
    app.write("artisan", (app.path / "artisan").read_text().replace("<?php", ran))
    app.write(".env", "")
    app.write("vendor/queen-mq/php-client/composer.json", '{"require": {"php": "^8.1"}}')
    app.write("bootstrap/cache/.gitignore", "")
    for name, program in (("php", "/usr/bin/php"), ("python", "/usr/bin/python3")):
        app.write(f"storage/{name}", TELLTALE.format(program)).chmod(0o755)
    release, old = (
        publisher.release(v, binary=sample_master.engine(v)) for v in ("0.6.0", "0.7.0")
    )
    source = shlex.join(map(str, release.pinned))
    steps = [f"queen supervisor-install {source}", f"mkdir -p {' '.join(UNTOUCHABLE)}"]
    for top in (VICTIM, ROOTS):
        tree = f"--install-path {top}/storage/queen-supervisor-bin --no-launcher"
        tree += " --supervisor-version 0.7.0"
        steps += [
            f"install -m 600 /dev/null {top}/secret; install -d -m 777 {top}/open",
            f"mkdir {top}/storage; mkdir -m 700 {top}/state; cp -a vendor {top}; touch {top}/.env",
            f"queen supervisor-install {shlex.join(map(str, old.pinned))} {tree}",
        ]
    host.sh("\n".join([*steps, f"chown -R victim: {VICTIM}"]), cwd="/srv/template").ok()
    return source


def test_root_is_not_steered(host, source, full, record_property):
    def theirs():
        listing = "-printf '%p %U %m %s %T@ %l\\n'"
        return host.sh(f"find {' '.join(UNTOUCHABLE)} {listing}; getfacl -Rsp {VICTIM}").ok().out

    before, outcomes = theirs(), set()
    for seed in range(36 if full else 3):
        generator = random.Random(seed)
        owner, arranger, given = OWNERS[seed % 3]
        possible = choices(generator.choice)
        lines = [
            possible[at] for at in sorted(generator.sample(range(len(possible)), 1 + seed % 4))
        ]
        # In two of three, the workers can also rename what is in the release's own folder.
        loosen = (
            "setfacl -m u:www-data:rwx ." if arranger != owner and generator.random() < 0.7 else ""
        )
        host.sh(
            f"rm -rf {SITE} /srv/ran /var/lib/queen-*; mkdir -m 1777 /srv/ran\n"
            f"cp -a /srv/template {SITE}; cd {SITE}; chown -R {owner}: .\n"
            f"chown -R {arranger}: {given}; {loosen}"
        ).ok()
        host.sh("\n".join(f"({line}) 2>/dev/null || :" for line in lines), arranger, SITE).ok()
        manager = generator.choice(("systemd", "supervisord"))
        for words in COMMANDS:
            line = f"queen {words.format(manager=manager, source=source)}"
            done = host.sh(line, cwd=SITE, env={"SUDO_UID": 33} if seed % 2 else {})
            outcomes.add((words, done.code == 0))
            hinted = [each for each in commands_in(done.out + done.err) if is_a_fix(each)]
            host.sh("\n".join(f"({each}) || :" for each in hinted), cwd=SITE)
            case = f"seed {seed}: {owner}'s site after {lines}, `queen {words}`, then {hinted}"
            runners = set(host.sh("ls /srv/ran").out.split())
            assert runners <= {f"{name}-{name}" for name in (owner, "www-data", "nobody")}, case
            assert "root-root" not in runners, case
            assert theirs() == before, case
        host.sh(f"rm -rf {SITE}; queen service {manager} --uninstall --name queen-supervisor").ok()
    assert {(words, True) for words in COMMANDS[-4:]} <= outcomes  # Not all were simply refused.
    record_property("sites", seed + 1)


def is_a_fix(command):
    """Not a line for a file, a restart or a log, and not one of COMMANDS again."""
    program = r"(chmod|chown|install|mkdir|mv|setfacl) |\S*php .*(config:cache|artisan up)"
    fix = rf"(sudo (-u \S+ )?)?({program})"
    return re.match(fix, command)


def test_a_process_never_chooses_the_user_or_the_php_for_root(host, source):
    host.sh(f"cp -a /srv/template {SITE}; chown -R www-data: {SITE}/storage").ok()
    host.sh("mkdir -m 1777 /srv/ran; cp /srv/shop/storage/php /srv/evil").ok()
    host.write("/srv/evil", "#!/bin/sh\ntouch /srv/ran/evil")
    host.write("/srv/impostor.py", IMPOSTOR)
    host.sh(f"setsid -f {SCRIPTS}/python /srv/impostor.py --php /srv/evil >/dev/null 2>&1").ok()
    pid = eventually(lambda: host.sh("cat /srv/impostor").out)
    assert host.sh(f"stat -c %U /proc/{pid}").out == "root\n"
    assert f"Release:  {SITE}" in host.sh("queen supervisor", cwd=SITE).ok().out
    assert "as www-data" in host.sh("queen doctor", cwd=SITE).out
    host.sh("queen supervisor restart --dry-run --force", cwd=SITE).ok()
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
    assert "as www-data" in host.sh("queen doctor", cwd=SITE).out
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
    assert host.sh("ls /srv/ran").out.split() == ["www-data-www-data"]


def test_a_folder_with_no_artisan_cannot_have_root_pause_another_apps_master(host, source):
    host.sh(f"cp -a /srv/template {VICTIM}/app; chown -R victim {VICTIM}; mkdir {SITE}").ok()
    host.start("exec vendor/bin/queen-supervisor 2>/dev/null", "victim", f"{VICTIM}/app")
    host.sh("queen supervisor --check --wait", cwd=f"{VICTIM}/app").ok()
    state = f"{VICTIM}/app/storage/queen-supervisor"
    host.write(f"{SITE}/.env", f"QUEEN_SUPERVISOR_STATE_DIRECTORY={state}")
    host.sh("queen supervisor pause", cwd=SITE).fails(1, "state.other_app")
