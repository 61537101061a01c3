"""Sites whose files another user controls, with bait that is root's and a third user's."""

import shlex

from support import sample_master
from support.app import App

SITE, VICTIM, ROOTS = "/srv/shop", "/home/victim", "/srv/roots"
UNTOUCHABLE = (VICTIM, ROOTS, "/var/lib/a-database", "/etc/systemd/system/ssh.service.d")
PLACES = (
    *UNTOUCHABLE,
    *(f"{top}/{name}" for top in (VICTIM, ROOTS) for name in ("new", "state", "open")),
)
STORAGES, VENDORS = ([f"{top}/{name}" for top in (VICTIM, ROOTS)] for name in ("storage", "vendor"))
TELLTALE = '#!/bin/sh\ntouch /srv/ran/$(id -run)-$(id -un)\nexec {} "$@"\n'
SECRET = "marked-secret"
SETTINGS = ("LARAVEL_STORAGE_PATH", "QUEEN_SUPERVISOR_STATE_DIRECTORY", "DB_PASSWORD")
# Its arguments are pairs: a name, and where to link it to. It puts each back, again and again.
SWAPPER = """
import contextlib, os, random, sys, time
seed, *words = sys.argv[1:]
pairs, generator = [*zip(words[::2], words[1::2])], random.Random(seed)
while not os.path.exists('/srv/enough'):
    name, target = generator.choice(pairs)
    with contextlib.suppress(OSError):
        os.rename(name, name + '.aside')
    with contextlib.suppress(OSError):
        os.symlink(target, name)
        time.sleep(generator.random() / 200)
        os.unlink(name)
    with contextlib.suppress(OSError):
        os.rename(name + '.aside', name)
    time.sleep(generator.random() / 100)
"""


def prepare(host, publisher):
    """Make a sound app in /srv/template, and bait. Return the options that install its engine."""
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
            f"echo {SECRET} > {top}/secret; install -d -m 777 {top}/open",
            f"printf '%s={SECRET}\\n' {' '.join(SETTINGS)} > {top}/.env",
            f"chmod 600 {top}/secret {top}/.env; cp artisan {top}",
            f"mkdir {top}/storage; mkdir -m 700 {top}/state; cp -a vendor {top}",
            f"queen supervisor-install {shlex.join(map(str, old.pinned))} {tree}",
        ]
    host.sh("\n".join([*steps, f"chown -R victim: {VICTIM}"]), cwd="/srv/template").ok()
    return source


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
        setting(pick(SETTINGS[:2]), ["'${A_VARIABLE_OF_ROOTS}'"]),
        setting(f"QUEEN_SUPERVISOR_{pick(('KEY', 'TRUSTED_ROOT'))}", [f"{ROOTS}/secret"]),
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


def swaps(pick):
    """Return each name in a site that can be swapped for a symlink, with where that leads."""
    top = pick((VICTIM, ROOTS))
    return [
        ("", top),
        ("/vendor", pick(VENDORS)),
        ("/vendor/bin", f"{pick(VENDORS)}/bin"),
        ("/storage", pick(STORAGES)),
        ("/.env", f"{top}/.env"),
        ("/storage/queen-supervisor", pick(PLACES)),
    ]
