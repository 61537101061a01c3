"""A running host moves over by the steps of docs/migrating.md, and can roll back."""

import subprocess

import pytest

from support import needs
from support.app import SCRIPTS, finish
from support.recipes import Developer, Layout, blocks, commands_in

FIRST_RELEASE = "4ed4836"
QUEENS_PROGRAM = """[program:workers]
command=/srv/shop/current/vendor/bin/queen-supervisor --php php --artisan artisan
directory=/srv/shop/current
user=shop
autorestart=true
stopwaitsecs=1
stdout_logfile=/var/log/workers.log
"""


class OldHost(Layout):
    """Two releases with different engines, the second one live."""

    page, user, worker = "deploy-artifact.md", "shop", "shop"

    def __init__(self, host, publisher, install):
        super().__init__(host, developer := Developer(host, publisher, "nothing"))
        host.add_user("shop")
        host.add_user("admin", sudo=True)
        host.sh(
            "echo 'Defaults env_keep+=QUEEN_SUPERVISOR_TRUSTED_ROOT' > /etc/sudoers.d/keep"
        ).ok()
        self._share("shop")
        for version in (None, "0.7.0"):
            if version:
                developer.upgrade_engine(version, locks=False)
            path, create, switch = self._new_release()
            source = developer.source.format(version=version or "0.6.0")
            steps = f"{create}; cd {path}; composer install; {install.format(source)}; {switch}"
            host.sh(steps, "shop").ok()

    def move_over(self):
        env = {"SITE": self.site, "MANAGER": self.manager}
        return self.host.start(blocks("migrating.md", "The steps")[0], "admin", env=env)

    def require_a_rollback(self):
        self.across("rollback", lambda: self.roll_back("1"))
        assert self.status()["engine_version"] == "0.6.0"
        assert self.run_job("old")["release"] == f"{self.site}/releases/1"

    def roll_back(self, previous):
        script = self.script("Roll back").replace("bin/queen", "queen")
        return self.host.start(script, self.user, env={"PREVIOUS": previous})


@pytest.fixture
def queens(host, publisher):
    site = OldHost(host, publisher, "php artisan queen:supervisor-install --base-url {}")
    site.manager, site.service = "supervisord", "workers"
    host.write("/etc/supervisor/conf.d/workers.conf", QUEENS_PROGRAM)
    host.start_supervisord()
    site.run_job("before")
    return site


def test_from_queens_installer_and_back(host, queens):
    queens.push("long", "--hold", "--seconds=1.5")  # It outlasts the old program's deadline.
    queens.jobs.started("long")
    moving = queens.move_over()
    queens.wait_for_a_drain()
    queens.jobs.let_finish("long")
    finish(moving).ok()
    queens.require_once("long")
    folder = host.path("/etc/supervisor/conf.d")
    assert (folder / ".workers.conf.previous").read_text() == QUEENS_PROGRAM
    assert "stdout_logfile=/var/log/workers.log" in (folder / "workers.conf").read_text()
    assert queens.state_dir == f"{queens.shared}/storage/queen-supervisor"
    queens.require_a_rollback()

    composer, supervisord, _ = blocks("migrating.md", "Going back to Queen's launcher")
    queens.sh(composer).ok()
    assert "Composer" in queens.sh("head -20 vendor/bin/queen-supervisor").out
    queens.sh("queen supervisor pause --wait").ok()
    host.sh(supervisord, cwd="/etc/supervisor/conf.d", env={"FILE": "workers.conf"}).ok()
    queens.run_job("after")


def test_with_only_bin_queen_an_old_release_gets_just_the_launcher(host, queens):
    queens.sh(f"queen init --base-url {queens.developer.source}; bin/queen supervisor-install").ok()
    done = queens.sh("sudo bin/queen service supervisord --install", "admin").ok()
    (warning,) = [line for line in done.err.splitlines() if "rollback" in line]
    assert "/releases/1 " in warning
    assert "rollback" in queens.sh("bin/queen doctor").ok().out
    queens.sh(commands_in(warning)[0], "admin").ok()
    assert "rollback" not in queens.sh("bin/queen doctor").ok().out
    queens.require_a_rollback()


def test_from_the_first_release_of_this_tool(host, publisher):
    export = ["git", "-C", needs.PROJECT, "archive", FIRST_RELEASE]
    if (found := subprocess.run(export, capture_output=True)).returncode:
        pytest.skip(f"needs this repository's commit {FIRST_RELEASE}")
    host.path("/srv/old").mkdir()
    subprocess.run(["tar", "-x", "-C", host.path("/srv/old")], input=found.stdout, check=True)
    path = ":".join(f"/srv/old/{name}" for name in ("manifests", "launcher", "installer"))
    old = f"PYTHONPATH={path} {SCRIPTS}/python -m queen_installer"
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
