"""A running host moves over by the steps of docs/migrating.md, and can roll back."""

import runpy
import shutil
import subprocess
from functools import partial
from types import SimpleNamespace

import pytest

from queen_installer import __version__
from support import needs, recipes
from support.app import SCRIPTS, finish
from support.recipes import ORIGIN, Developer, Layout, commands_in, example, without_error

FIRST_RELEASE, SECOND_RELEASE = ("4ed4836", "0.1.0"), ("f820bf1", "0.2.0")
THIRD_RELEASE = ("7f9d523", "0.3.0")
FOLDERS = {"systemd": "/etc/systemd/system", "supervisord": "/etc/supervisor/conf.d"}
QUEENS_PROGRAM = """[program:workers]
command=/srv/shop/current/vendor/bin/queen-supervisor --php php --artisan artisan
directory=/srv/shop/current
user=shop
autorestart=true
stopwaitsecs=1
stdout_logfile=/var/log/workers.log
"""


class Releases(Layout):
    """A site whose deploy scripts are the test's own, as they are older than the docs."""

    user, worker = "shop", "shop"

    def __init__(self, host, publisher):
        super().__init__(host, Developer(host, publisher, "nothing"))
        host.add_user("shop")
        host.add_user("admin", sudo=True)
        host.sh(
            "echo 'Defaults env_keep+=QUEEN_SUPERVISOR_TRUSTED_ROOT' > /etc/sudoers.d/keep"
        ).ok()
        self._share("shop")

    def add_release(self, install):
        path, create, switch = self._new_release()
        self.host.sh(f"{create}; cd {path}; composer install; {install}; {switch}", "shop").ok()

    def roll_back(self, previous, queen="queen"):
        switch = f"ln -s releases/{previous} next; mv -T next current; cd current"
        return self.host.start(f"{switch}; {queen} supervisor restart", self.user, self.site)

    def require_a_rollback(self, queen="queen"):
        self.across("rollback", lambda: self.roll_back("1", queen))
        assert self.status()["engine_version"] == "0.6.0"
        assert self.run_job("old")["release"] == f"{self.site}/releases/1"


class OldHost(Releases):
    """Two releases with different engines, the second one live."""

    def __init__(self, host, publisher, install):
        super().__init__(host, publisher)
        self.add_release(install.format(self.developer.source.format(version="0.6.0")))
        self.developer.upgrade_engine("0.7.0", locks=False)
        self.add_release(install.format(self.developer.source.format(version="0.7.0")))

    def move_over(self):
        env = {"SITE": self.site, "MANAGER": self.manager, "WORKERS": self.worker}
        return self.host.start(example("migrating.md", "move"), "admin", env=env)


def old_tool(host, commit, version):
    """Return the command that runs this commit's own `queen` on the host."""
    export = ["git", "-C", needs.PROJECT, "archive", commit]
    if (found := subprocess.run(export, capture_output=True)).returncode:
        pytest.skip(f"needs this repository's commit {commit}")
    host.path("/srv/old").mkdir()
    subprocess.run(["tar", "-x", "-C", host.path("/srv/old")], input=found.stdout, check=True)
    # As pip would have installed it. The tool reads its version there, and packs it in bin/queen.
    about = host.path("/srv/old/installer/queen_supervisor_installer.dist-info")
    about.mkdir()
    shutil.copy(host.path("/srv/old/LICENSE"), about)
    (about / "METADATA").write_text(f"Name: queen-supervisor-installer\nVersion: {version}\n")
    path = ":".join(f"/srv/old/{name}" for name in ("manifests", "launcher", "installer"))
    return f"PYTHONPATH={path} {SCRIPTS}/python -m queen_installer"


def on_queens_installer(host, publisher):
    site = OldHost(host, publisher, "php artisan queen:supervisor-install --base-url {}")
    site.manager, site.service = "supervisord", "workers"
    host.write("/etc/supervisor/conf.d/workers.conf", QUEENS_PROGRAM)
    host.start_supervisord()
    site.run_job("before")
    return site


def from_queens_installer_and_back(host, publisher):
    queens = on_queens_installer(host, publisher)
    queens.push("long", "--hold", "--seconds=1.5")  # It outlasts the old program's deadline.
    queens.jobs.started("long")
    moving = queens.move_over()
    queens.wait_for_a_drain()
    queens.jobs.let_finish("long")
    without_error(finish(moving))
    queens.require_once("long")
    folder = host.path("/etc/supervisor/conf.d")
    assert (folder / ".workers.conf.previous").read_text() == QUEENS_PROGRAM
    assert "stdout_logfile=/var/log/workers.log" in (folder / "workers.conf").read_text()
    assert queens.state_dir == f"{queens.shared}/storage/queen-supervisor"
    queens.require_a_rollback()

    composer, supervisord = (example("migrating.md", name) for name in ("composer", "supervisord"))
    queens.sh(composer).ok()
    assert "Composer" in queens.sh("head -20 vendor/bin/queen-supervisor").out
    queens.sh("queen supervisor pause --wait").ok()
    host.sh(supervisord, cwd="/etc/supervisor/conf.d", env={"FILE": "workers.conf"}).ok()
    queens.run_job("after")


def with_only_bin_queen(host, publisher):
    """An old release gets just the launcher."""
    queens = on_queens_installer(host, publisher)
    queens.sh(f"queen init --base-url {queens.developer.source}; bin/queen supervisor-install").ok()
    install = "cp bin/queen ~; sudo ~/queen service supervisord --install --user shop"
    done = queens.sh(install, "admin").ok()
    (warning,) = [line for line in done.err.splitlines() if "rollback" in line]
    assert "/releases/1 " in warning
    assert "rollback" in queens.sh("bin/queen doctor").ok().out
    queens.sh(commands_in(warning)[0], "admin").ok()
    assert "rollback" not in queens.sh("bin/queen doctor").ok().out
    queens.require_a_rollback()


def from_0_1_0(host, publisher):
    old = old_tool(host, *FIRST_RELEASE)
    steps = "; ".join(f"{old} {step} --base-url {{0}}" for step in ("lock", "supervisor-install"))
    site = OldHost(host, publisher, f"{steps}; {old} vendor")
    site.sh("echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen >> .env").ok()
    unit = site.sh(f"{old} service systemd --user shop --state-dir /var/lib/queen", "root").ok().out
    assert "ProtectSystem" in unit and "TimeoutStopSec=90" in unit
    host.write("/etc/systemd/system/queen-supervisor.service", unit)
    host.sh("systemctl enable --now queen-supervisor").ok()
    site.run_job("before")

    site.across("long", site.move_over)
    assert "ProtectSystem" in host.path("/etc/systemd/system/queen-supervisor.service").read_text()
    site.require_a_rollback()


def from_0_2_0(host, publisher, manager):
    old, site = old_tool(host, *SECOND_RELEASE), Releases(host, publisher)
    developer, install = site.developer, f"sudo bin/queen service {manager} --install"
    if manager == "supervisord":
        host.start_supervisord()
    developer.commit(f"{old} init --base-url {developer.source}")
    site.add_release("bin/queen supervisor-install")
    assert "0.2.0" in site.sh("bin/queen --version").ok().out
    site.sh(install, "admin").ok()
    (definition,) = host.path(FOLDERS[manager]).glob("queen-supervisor.*")
    old_text = definition.read_text()

    developer.upgrade_engine("0.7.0", locks=False)
    developer.commit(f"queen init --base-url {developer.source}")
    site.add_release("bin/queen supervisor-install; bin/queen supervisor restart --dry-run")
    assert __version__ in site.sh("bin/queen --version").ok().out
    site.across("deploy", lambda: host.start("bin/queen supervisor restart", "shop", site.live))
    assert site.status()["engine_version"] == "0.7.0"
    assert definition.read_text() == old_text

    site.across("move", lambda: host.start(install, "admin", site.live))
    assert definition.read_text() != old_text
    assert site.run_job("new")["release"] == f"{site.site}/releases/2"
    site.sh("bin/queen doctor").ok()

    site.require_a_rollback("bin/queen")
    assert "0.2.0" in site.sh("bin/queen --version").ok().out


MOVES = {
    "Queen's installer": from_queens_installer_and_back,
    "only bin/queen": with_only_bin_queen,
    "0.1.0": from_0_1_0,
    "0.2.0 systemd": partial(from_0_2_0, manager="systemd"),
    "0.2.0 supervisord": partial(from_0_2_0, manager="supervisord"),
}


@pytest.mark.full
@pytest.mark.parametrize("start", MOVES)
def test_an_older_host_moves_over_and_rolls_back(host, publisher, start):
    MOVES[start](host, publisher)


def old_layout(host, name):
    """Return the old commit's own class, which types what that commit's own page says."""
    layout = runpy.run_path(host.path("/srv/old/tests/support/recipes.py"))[name]
    layout.step.__globals__["needs"] = SimpleNamespace(PROJECT=host.path("/srv/old"))
    return layout


@pytest.mark.parametrize("name", ["Ploi", *needs.in_full("Deployer")])
def test_a_host_of_0_3_0_deploys_unchanged_moves_over_and_rolls_back(host, publisher, name):
    old, developer = old_tool(host, *THIRD_RELEASE), Developer(host, publisher, "nothing")
    developer.commit(f"{old} init --base-url {developer.source}")
    old_queen = host.sh("sha256sum < bin/queen", cwd=ORIGIN).ok().out
    site = old_layout(host, name)(host, developer, names_state=True)
    if site.manager == "supervisord":  # 0.3.0 kept such a log, which a job can redirect.
        program = QUEENS_PROGRAM.replace("/var/log", f"{site.live}/storage/logs")
        program = program.replace("/srv/shop/current", site.live).replace("=shop", "=ploi")
        program = program.replace("workers]", "queen-supervisor]")
        host.write(f"{FOLDERS[site.manager]}/queen-supervisor.conf", program)
    site.set_up()
    previous, first = site.release(), site.run_job("first")
    (definition,) = host.path(FOLDERS[site.manager]).glob("queen-supervisor.*")
    old_text = definition.read_text()

    developer.upgrade_engine("0.7.0", locks=False)
    developer.commit(f"queen init --base-url {developer.source}")
    without_error(site.across("deploy", site.deploy))
    assert site.sh("sha256sum < bin/queen").ok().out != old_queen
    assert site.status()["engine_version"] == "0.7.0"
    assert definition.read_text() == old_text

    today = getattr(recipes, name)
    install = site._for_this_site(example(today.page, "service"))
    typist = "admin" if today is recipes.Deployer else site.user
    move = partial(host.start, recipes.SSH + install, typist, ORIGIN)
    if site.manager == "supervisord":
        assert "the old stdout_logfile is left out" in without_error(site.across("move", move)).err
        assert "storage" in old_text and "storage" not in definition.read_text()
    else:  # Today's unit is the same as 0.3.0's.
        assert "running already" in without_error(finish(move())).err
    assert site.sh(f"queen service {site.manager}", "root").ok().out == definition.read_text()
    assert site.run_job("new")["uid"] == first["uid"]
    site.sh("bin/queen doctor", site.worker).ok()

    without_error(site.across("rollback", lambda: site.roll_back(previous)))
    assert site.sh("sha256sum < bin/queen").ok().out == old_queen
    assert site.status()["engine_version"] == "0.6.0"
    assert site.run_job("old")["release"] == first["release"]
