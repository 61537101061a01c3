"""Sites that no page describes: other names for the releases' folder and the live symlink."""

import pytest

from support import needs
from support.app import finish
from support.recipes import Forge, Layout


class Capistrano(Layout):
    page, user, worker = "deploy-git.md", "shop", "shop"
    releases, live = "builds", "/srv/shop/current"

    def __init__(self, host, developer, live):
        super().__init__(host, developer, names_state=True)
        self.live = live
        host.add_user("shop", sudo=True)
        self._share("shop")
        host.sh("install -d -o shop /srv/www").ok()

    def deploy(self, *, first=False):
        path, create, switch = self._new_release()
        return self.host.start(
            f"{create}; cd {path}; composer install; bin/queen supervisor-install\n"
            f"bin/queen supervisor restart --dry-run; {switch}\n{self._restart(first)}",
            "shop",
        )


@pytest.mark.parametrize("live", ["/srv/www/shop", *needs.in_full("/srv/shop/current")])
def test_the_workers_follow_the_live_symlink(host, developer, live):
    site = Capistrano(host, developer, live)
    for _ in range(2):
        finish(site.deploy(first=True)).ok()
    install = "sudo bin/queen service systemd --install --user shop"
    if not live.endswith("/current"):
        site.sh(install).fails(78, "settings.app_dir", "--app-dir")
        install += f" --app-dir {live}"
    site.sh(install).ok()
    site.across("deploy", site.deploy)
    assert site.run_job("next")["release"] == "/srv/shop/builds/3"
    back = f"ln -sfn /srv/shop/builds/2 {live}; cd {live}; bin/queen supervisor restart"
    site.across("rollback", lambda: host.start(back, "shop"))
    assert site.run_job("back")["release"] == "/srv/shop/builds/2"


@pytest.mark.full
def test_two_masters_of_one_queue_restart_in_turn_with_no_pause(host, developer):
    """Two sites on one machine stand in for the two hosts of docs/deploy-two-hosts.md."""
    one, two = (Forge(host, developer, name, names_state=True) for name in ("one", "two"))
    for site in (one, two):
        site.sh("sed -i 's/^APP_NAME=.*/APP_NAME=one/' ../../.env; php artisan config:cache").ok()
        site.sh("bin/queen service supervisord --install --user forge", "root").ok()
    for site, other in ((one, two), (two, one)):
        other.sh("bin/queen supervisor pause --wait").ok()
        with site.job_in_flight(f"slow-{site.name}"):
            other.sh("bin/queen supervisor continue").ok()
            restart = host.start("bin/queen supervisor restart", "forge", site.live)
            site.wait_for_a_drain()
            other.run_job(f"during-{site.name}")
        finish(restart).ok()
        assert site.jobs.ran_once(f"slow-{site.name}")
