"""Every command agrees on which app this is, who owns it, and how it is run."""

import os
import signal

import pytest

from queen_installer.site.turn import Turn
from queen_installer.system.reporter import SILENT, Reporter
from queen_manifests.errors import TemporaryError
from support.app import eventually, finish
from support.recipes import Deployer, problems

UNIT = "/etc/systemd/system/queen-supervisor.service"
INSTALL = "queen service systemd --install --user shop"


def test_two_apps_in_a_folder_named_releases_are_two_apps(host, site):
    host.sh(
        "mkdir /srv/releases; cp -a /srv/shop /srv/releases/blog; mv /srv/shop /srv/releases"
    ).ok()
    host.sh("sed -i s/=shop/=blog/ /srv/releases/blog/.env").ok()

    def instance(name):
        return host.sh("queen supervisor --check --json", cwd=f"/srv/releases/{name}").ok().json

    install = f"{INSTALL} --app-dir /srv/releases"
    host.sh(f"{install}/shop").ok()
    first = instance("shop")["instance_id"]
    host.sh(f"{install}/blog; queen supervisor restart --app-dir /srv/releases/blog").ok()
    assert instance("shop")["instance_id"] == first != instance("blog")["instance_id"]


def test_a_variable_that_only_root_can_read_counts_for_restart_and_doctor_alike(host, site):
    site.sh("""sed -i "s,<?php,<?php getenv('SECRET') or exit(1);," artisan""").ok()
    host.write("/srv/secrets", "SECRET=1\n")
    host.path("/srv/secrets").chmod(0o600)
    start = "ExecStart=/srv/shop/vendor/bin/queen-supervisor-launcher"
    more = "EnvironmentFile=/srv/secrets\nGroup=www-data"
    host.write(UNIT, f"[Service]\nUser=shop\nWorkingDirectory=/srv/shop\n{start}\n")
    host.write(f"{UNIT}.d/a.conf", f"[Service]\n{more}\n")
    assert site.sh("php artisan list").code == 1
    site.sh(INSTALL, "root").ok()
    assert site.sh("queen supervisor --json", "root").ok().json["release"] == "/srv/shop"
    assert problems(site) == {}

    host.write(f"{UNIT}.d/a.conf", "[Service]\nEnvironmentFile=/srv/secrets\n")
    host.sh("systemctl daemon-reload; systemctl restart queen-supervisor").ok()
    site.sh("queen supervisor status --check --wait; queen supervisor restart --dry-run").ok()
    assert problems(site, "shop") == {}


def test_a_deploy_users_release_with_a_private_env_file_and_a_shared_vendor(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.sh("mv vendor ../../shared; ln -s ../../shared/vendor .").ok()
    site.sh("composer install --no-dev; queen supervisor-install; chmod 600 .env").ok()
    install = "queen service systemd --install --user www-data --json"
    site.sh(install, "root").ok()
    assert "/srv/shop/current/vendor/bin/queen-supervisor-launcher" in host.path(UNIT).read_text()
    assert not site.sh(install, "root").ok().json["changed"]

    site.sh("queen supervisor restart; queen supervisor status --check", "www-data").ok()
    assert problems(site) == {}
    assert site.sh("queen verify --running --manifest-sha256 " + pin_of(site), "root").ok()

    # A release that failed is no rollback target, whatever its cache says.
    stale = "sed -i s,/var/lib/queen-shop,/old, ../0/bootstrap/cache/config.php"
    site.sh(f"cp -a ../1 ../0; {stale}").ok()
    site.sh("chmod 644 .env").ok()
    site.sh(install, "root").fails(78, "service.config_cache", "releases/0")
    site.sh("touch ../0/BAD_RELEASE").ok()
    site.sh(install, "root").ok()


def pin_of(site):
    return site.sh("cat queen-supervisor.lock").json["manifest_sha256"]


def test_each_change_waits_its_turn_and_then_looks(host, site):
    site.sh(INSTALL, "root").ok()
    with site.job_in_flight("first"):
        removal = host.start("exec queen service systemd --uninstall", cwd=site.live)
        site.wait_for_a_drain()
        host.sh("kill -INT $(pgrep --oldest --full -- 'systemd --uninstal[l]')").ok()
        assert finish(removal).code in (130, -signal.SIGINT)
        install = host.start(INSTALL, cwd=site.live)
        site.sh("queen supervisor restart --wait 0.2").fails(1, "temporary.busy")
    assert "Ready: " in finish(install).ok().out
    site.require_once("first")

    with site.job_in_flight("second"):
        install = host.start(f"{INSTALL} --shutdown-grace 4000", cwd=site.live)
        site.wait_for_a_drain()
        restart = host.start("queen supervisor restart", "shop", site.live)
    finish(install).ok()
    finish(restart).ok()
    eventually(lambda: problems(site) == {})


def test_a_state_directory_of_anothers_is_to_be_mended_and_not_entered_as_them(named_site):
    site = named_site
    site.sh("queen service systemd --install --user shop", "root").ok()
    site.sh(f"systemctl stop queen-supervisor; chown -R www-data {site.state_dir}", "root").ok()
    site.sh("queen supervisor restart").fails(1, "state.unsafe", "www-data")


def test_a_change_waits_its_turn_even_while_no_master_runs(host, named_site):
    site = named_site
    site.sh(f"{INSTALL}; systemctl stop queen-supervisor", "root").ok()
    busy = site.sh(f"flock {site.state_dir} queen supervisor restart --wait 1")
    busy.fails(1, "temporary.busy")


def test_no_turn_is_waited_for_in_a_folder_that_is_not_that_users_state_directory(work):
    work.chmod(0o700)
    with Turn(SILENT) as first, Turn(SILENT, 0.1) as second:
        first.lock([(str(work), os.geteuid())])
        assert not second.lock([(str(work), os.geteuid() + 1)])
        with pytest.raises(TemporaryError):
            second.lock([(str(work), os.geteuid())])


def test_a_turn_says_what_it_waits_for_and_ends_with_its_block(work):
    work.chmod(0o700)
    place, said = [(str(work), os.geteuid())], []
    with Turn(SILENT) as first, Turn(Reporter(waiting=said.append), 0.1) as second:
        first.lock(place)
        with pytest.raises(TemporaryError):
            second.lock(place)
    assert "an earlier restart" in said[0]
    with Turn(SILENT, 0.1) as third:
        assert not third.lock(place)
