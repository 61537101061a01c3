"""The four recipes, with real Laravel, Composer, Redis, systemd and supervisord."""

import pytest

from support.app import eventually, finish
from support.recipes import Artifact, Deployer, Developer, Forge, GitPull

STOPS = {
    Forge: ["service.config_cache", "service.paste"],
    Deployer: ["service.config_cache"],
    Artifact: [],
    GitPull: [],
}


@pytest.mark.parametrize("layout", STOPS)
def test_a_job_runs_once_across_everything(host, publisher, layout):
    site = layout(host, developer := Developer(host, publisher))
    assert site.set_up() == STOPS[layout]
    uid = int(host.sh(f"id -u {site.worker}").out)
    assert site.run_job("first")["uid"] == uid

    site.across("stop", lambda: site.control("stop"))
    finish(site.control("start")).ok()

    developer.commit()
    site.across("deploy", site.deploy)
    previous = site.release()
    assert site.run_job("second")["release"] == site.sh("pwd -P").out.strip()

    developer.upgrade_engine("0.7.0")
    site.across("upgrade", site.deploy)
    assert site.status()["engine_version"] == "0.7.0"

    running = site.status()["instance_id"]
    developer.break_the_configuration()
    finish(site.deploy()).fails(1, "app.configuration")
    assert (site.status()["instance_id"], site.status()["state"]) == (running, "running")

    site.across("rollback", lambda: site.roll_back(previous))
    assert site.status()["engine_version"] == "0.6.0"
    assert site.run_job("third")["release"] == site.sh("pwd -P").out.strip()
    findings = site.sh(f"{site.queen} doctor --json", site.worker).ok().json["findings"]
    assert {each["check"] for each in findings if each["status"] == "ok"} >= {"service", "master"}

    if site.manager == "supervisord":
        site.sh("bin/queen service supervisord --install", "root").ok()
    running = site.status()["instance_id"]
    with site.job_in_flight("shutdown"):
        host.begin_shutdown()
    host.wait_until_down()
    host.boot()
    eventually(lambda: site.status()["instance_id"] != running)
    site.require_once("shutdown")
    site.run_job("after the reboot")


def test_two_forge_sites_have_a_master_each(host, developer):
    shop, blog = Forge(host, developer, "shop"), Forge(host, developer, "blog")
    shop.set_up()
    blog.set_up()
    assert shop.state_dir != blog.state_dir
    shops = shop.status()["instance_id"]
    blog.across("post", blog.deploy)
    assert shop.status()["instance_id"] == shops
    assert shop.run_job("order")["release"] == f"{shop.site}/releases/1"

    # As after a copy of the whole .env.
    blog.sh(f"sed -i 's|{blog.state_dir}|{shop.state_dir}|' ../../.env").ok()
    blog.sh("php artisan config:cache").ok()
    blog.sh("bin/queen service supervisord --install").fails(1, "state.other_app")
    assert "state.other_app" in blog.sh("bin/queen doctor --json").out
    assert shop.status()["instance_id"] == shops
