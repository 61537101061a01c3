"""A deploy user's worst days: each hint works as printed, under real systemd and sudo."""

import re

import pytest

from support.app import finish
from support.recipes import Deployer, Developer, commands_in


def test_a_deploy_user_reaches_the_master_and_starts_a_stopped_service(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.set_up()

    def hinted(result, start):
        return next(part for part in result.err.split("`")[1::2] if part.startswith(start))

    before = site.status()["instance_id"]
    denied = site.sh("bin/queen supervisor restart", "deploy").fails(1, "state.denied")
    as_worker = hinted(denied, "sudo -u www-data bin/queen")
    site.sh(as_worker, "deploy").ok()
    assert site.status()["instance_id"] != before

    site.sh("systemctl stop queen-supervisor", "root").ok()
    site.sh(f"{as_worker} --dry-run", "deploy").ok()
    down = site.sh(as_worker, "deploy").fails(1, "service.down", "is stopped")
    site.sh(hinted(down, "sudo systemctl"), "root").ok()
    site.sh("bin/queen supervisor --check --wait", "root").ok()


@pytest.mark.full
def test_each_way_back_under_deployer(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.set_up()

    developer.spoil_the_workers(SAMPLE_WORKERS_EXIT=1)
    failed = finish(site.deploy()).fails(1, "check.not_ready", "keep crashing")
    hint = failed.err.partition("To roll back")[2]
    link, release = re.match(r", point (\S+) at (\S+) again", hint).groups()
    host.sh(f"ln -sfn {release} {link}; {commands_in(hint)[0]}", "deploy", "/home/deploy").ok()
    assert site.run_job("by the hint")["release"] == "/srv/shop/releases/1"

    developer.revert()
    finish(site.deploy()).ok()
    developer.upgrade_engine("0.7.0", locks=False)
    assert "Migrated." not in finish(site.deploy()).fails(1, "settings.version_conflict").out
    developer.revert()
    finish(site.deploy()).ok()
    finish(site.roll_back()).ok()
    assert site.run_job("past the unfinished one")["release"] == "/srv/shop/releases/3"


@pytest.mark.full
def test_the_line_that_rolls_back(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.set_up()
    site.block = re.sub(r"after\('deploy:symlink'.*", "", site.block) + site.script("Roll back")
    developer.spoil_the_workers(SAMPLE_FETCH_ERROR="refused")
    finish(site.deploy()).fails(1, "check.not_ready", "cannot fetch jobs", "refused")
    assert site.run_job("next")["release"] == "/srv/shop/releases/1"

    # Without its sudoers rule, a site that has a service must not seem to deploy.
    developer.revert()
    host.path("/etc/sudoers.d/queen").unlink()
    failed = finish(site.deploy())
    assert (failed.code, site.release()) == (1, "1") and "Migrated." not in failed.out


def test_a_stale_lock_and_a_bad_env_file_under_bin_queen(host, publisher):
    site = Deployer(host, developer := Developer(host, publisher), names_state=True)
    site.set_up()
    developer.upgrade_engine("0.7.0", locks=False)
    stale = finish(site.deploy()).fails(1, "settings.version_conflict")
    assert "bin/queen lock" not in stale.err and "`queen lock`" in stale.err

    # With no cached configuration, Laravel reads the file, and quotes the value in its error.
    site.sh("php artisan config:clear; echo 'MAIL_PASSWORD=hunter2 s3cret' >> .env").ok()
    direct = site.sh("php artisan --version", "www-data")
    assert "hunter2 s3cret" in direct.out + direct.err
    for command in ("supervisor restart", "doctor --verbose", "service systemd --install"):
        failed = site.sh(f"bin/queen {command}", "root")
        assert failed.code and not re.search("hunter2|s3cret", failed.out + failed.err)
        assert "The environment file is invalid" in failed.out + failed.err
