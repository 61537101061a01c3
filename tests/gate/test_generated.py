"""Root's commands, under strace, on generated sites that another user keeps changing.

Root opens for writing, runs and reveals nothing of that user's choice, as root or as a third user.
That also holds for each command that a hint tells root to run.
"""

import random
import re
import shlex
import sys

import pytest

from support import needs, strace
from support.app import SCRIPTS, finish
from support.hostile_sites import ROOTS, SECRET, SWAPPER, UNTOUCHABLE, VICTIM, choices, swaps
from support.recipes import commands_in

TOP = "/srv/sites"
SITE = f"{TOP}/shop"
# Root stays root for these, and so reads the app.
TO_ROOTS_DESTINATION = (
    "supervisor-install --force {source} --install-path /srv/out/tree",
    "export /srv/out/export {source}",
    "mirror /srv/out/mirror --base-url {folder} {pin}",
    "vendor --output /srv/out/launcher",
    "trust-update --tuf-url https://127.0.0.1:1 --timeout 0.1",
)
ON_FILES = (
    "supervisor-install --force {source}",
    "vendor --force",
    "lock {source}",
    "init {source}",
    "verify {pin}",
    "list",
    "prune --yes",
    "supervisor-install {source} --owner www-data --install-path /srv/out/theirs",
)
ON_WORKERS = (
    "doctor",
    "service systemd",
    "service {manager} --install --user www-data --wait 0.1",
    "supervisor restart --dry-run",
    "supervisor status",
    "verify --running {pin}",
    "supervisor pause --wait 0.1",
    "supervisor restart --force --wait 0.1",
    "service {manager} --uninstall",
)
COMMANDS = (*ON_FILES, *TO_ROOTS_DESTINATION, *ON_WORKERS)
# Who owns the app, who owns vendor, and who keeps changing things.
OWNERS = [
    ("deploy", "deploy", "deploy"),
    ("deploy", "root", "deploy"),
    ("root", "root", "www-data"),
    ("deploy", "deploy", "www-data"),
]
VARIABLES = {
    "A_VARIABLE_OF_ROOTS": SECRET,
    "QUEEN_SUPERVISOR_APP_DIR": SITE,
    "HTTPS_PROXY": "http://127.0.0.1:1",
}
ROOTS_OWN = r"/(dev/null|srv/out|tmp/|run/|var/log/|var/lib/queen-|etc/systemd/|etc/supervisor/)"
SYSTEMS_PROGRAMS = ("/usr/bin/", "/usr/sbin/", "/bin/", "/usr/local/bin/queen", f"{SCRIPTS}/")


class Watch:
    """Runs a command as root under strace, and says what it should not have done."""

    def __init__(self, host):
        needs.program("strace")
        self.host = host
        names = ("root", "deploy", "www-data", "victim", "nobody")
        uids = host.sh(f"id -u {' '.join(names)}").out.split()
        self.names = dict(zip(map(int, uids), names, strict=True))

    def run(self, line, *, may_write=False, may_read=False):
        """The two flags say what root itself may do with the site's files."""
        wrap = shlex.join(strace.following("/srv/trace/of"))
        done = self.host.sh(
            f"rm -rf /srv/trace; mkdir -m 700 /srv/trace; {wrap} {line}",
            env=VARIABLES,
        )
        acts = [*strace.acts_in(self.host.path("/srv/trace"))]
        assert acts[0].kind == "run", done.err
        self.users = {self.names[act.uid] for act in acts}
        faults = [act for act in acts if not self.allows(act, may_write, may_read)]
        return done, faults + ["a secret was printed"] * (SECRET in done.out + done.err)

    def allows(self, act, may_write, may_read):
        name, is_sites = self.names[act.uid], act.path.startswith(TOP)
        is_bait = act.path.startswith(UNTOUCHABLE)
        if name == "victim":
            return False
        if name == "nobody":  # It tries a verified engine, by its folder's descriptor.
            return act.kind != "run" or act.path.startswith("/proc/self/fd/")
        if name != "root":
            return True
        if act.kind == "run":
            is_trial = act.path.startswith("/proc/self/fd/") and (may_write or may_read)
            return is_trial or act.path.startswith(SYSTEMS_PROGRAMS)
        if act.kind == "read":
            return may_read or not (is_sites or is_bait)
        if is_sites:
            return may_write and act.is_resolved
        return not is_bait and bool(re.match(ROOTS_OWN, act.path))


@pytest.fixture
def watch(host, source):
    return Watch(host)


def make_site(host, owner, vendors_owner, changer):
    host.sh(
        f"rm -rf {TOP} /srv/ran /srv/out /srv/enough /var/lib/queen-*; mkdir -m 1777 /srv/ran\n"
        f"mkdir {TOP} /srv/out; cp -a /srv/template {SITE}; cd {SITE}\n"
        "echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-supervisor > .env\n"
        f"chown -R {owner}: {TOP}; chown -R {vendors_owner}: vendor\n"
        f"chown -R {changer}: storage bootstrap/cache .env; setfacl -Rm u:www-data:rwx storage"
    ).ok()


def line_for(words, source, manager="systemd"):
    _, folder, *pin = shlex.split(source)
    return "queen " + words.format(source=source, folder=folder, pin=" ".join(pin), manager=manager)


def test_the_watch_sees_each_kind_of_fault(host, watch):
    make_site(host, *OWNERS[0])
    host.sh(f"ln -s {ROOTS}/secret {SITE}/link").ok()
    for line in (
        f"sh -c ': >> {SITE}/link'",
        f"mkdir {SITE}/new",
        f"cat {SITE}/.env",
        f"sh -c '{SITE}/storage/php -v; :'",
        "setpriv --reuid victim true",
        "printenv A_VARIABLE_OF_ROOTS",
    ):
        assert watch.run(line)[1], line
    assert watch.run(f"setpriv --reuid deploy sh -c 'cat {SITE}/.env > {SITE}/copy'")[1] == []


def test_on_a_sound_site_root_does_the_work_as_its_users(host, source, watch, full):
    """So the commands below are not all simply refused."""
    make_site(host, *OWNERS[0])
    for words in COMMANDS if full else (ON_FILES[0], ON_WORKERS[2], ON_WORKERS[-1]):
        is_named = words in TO_ROOTS_DESTINATION
        done, faults = watch.run(line_for(words, source), may_read=is_named)
        assert faults == [], words
        if words in ON_FILES or "--uninstall" in words:
            assert done.ok() and watch.users > {"root"}, words
        if "--install " in words:
            host.sh("test -f /etc/systemd/system/queen-supervisor.service").ok()


def test_root_is_not_steered(host, source, watch, full):
    def bait():
        listing = "-printf '%p %U %m %s %T@ %l\\n'"
        return host.sh(f"find {' '.join(UNTOUCHABLE)} {listing}; getfacl -Rsp {VICTIM}").ok().out

    before = bait()
    for seed in range(24 if full else len(OWNERS)):
        generator = random.Random(seed)
        owner, vendors_owner, changer = OWNERS[seed % len(OWNERS)]
        make_site(host, owner, vendors_owner, changer)
        if changer != owner and generator.random() < 0.7:  # They can rename things there too.
            host.sh(f"setfacl -m u:{changer}:rwx {TOP} {SITE} {SITE}/vendor").ok()
        lines = generator.sample(choices(generator.choice), seed // len(OWNERS) % 4)
        host.sh("\n".join([*(f"({line}) 2>/dev/null || :" for line in lines), ":"]), changer, SITE)
        pairs = generator.sample(swaps(generator.choice), generator.randint(2, 4))
        arguments = [word for name, target in pairs for word in (SITE + name, target)]
        swapping = shlex.join([sys.executable, "-c", SWAPPER, str(seed), *arguments])
        swapper = host.start(swapping, changer)
        manager = generator.choice(("systemd", "supervisord"))
        for words in COMMANDS if full else COMMANDS[seed :: len(OWNERS)]:
            is_roots = vendors_owner == "root"
            done, faults = watch.run(
                line_for(words, source, manager),
                may_write=is_roots,
                may_read=is_roots or words in TO_ROOTS_DESTINATION,
            )
            hinted = [each for each in commands_in(done.out + done.err) if is_a_fix(each)]
            case = f"seed {seed}: after {lines}, swapping {pairs}, `queen {words}`, then {hinted}"
            assert faults == [], case
            host.sh("\n".join(f"({each}) || :" for each in hinted))
            runners = set(host.sh("ls /srv/ran").out.split())
            assert runners <= {"deploy-deploy", "www-data-www-data"}, case
            assert bait() == before, case
        host.write("/srv/enough", "")
        finish(swapper).ok()
        places = f"{TOP} /srv/out /etc/systemd/system /etc/supervisor /var/log"
        assert host.sh(f"grep -rlsD skip {SECRET} {places}").out == "", case
        host.sh(f"rm -rf {TOP}; queen service {manager} --uninstall --name queen-supervisor").ok()


def is_a_fix(command):
    """Not a line for a file, a restart or a log, and not one of COMMANDS again."""
    program = r"(chmod|chown|install|mkdir|mv|setfacl) |\S*php .*(config:cache|artisan up)"
    fix = rf"(sudo (-u \S+ )?)?({program})"
    return re.match(fix, command)
