"""The deploy recipes, with real Laravel, Composer, Redis, systemd and supervisord."""

import pytest

from support.app import eventually, finish
from support.recipes import Artifact, Deployer, Developer, Forge, GitPull, Ploi, step

SITES_PHP = "/usr/local/bin/php8.4"
# It boots in the deploy's shell, which has this variable, and not under the service.
NEEDS_THE_SHELL = "sed -i \"1a getenv('COMPOSER_NO_AUDIT') or throw new Error('No key');\" artisan"
# How to make each kind of bad release, and what its deploy must say.
REFUSED = {
    "cannot boot": (lambda it: it.commit(NEEDS_THE_SHELL), "app.configuration", "No key"),
    "client": (Developer.break_the_configuration, "app.configuration", "timeout"),
    "engine": (lambda it: it.configure(SAMPLE_UNNAMED_POOLS=1), "app.engine", "expected a map"),
    "broker": (lambda it: it.configure(QUEEN_URL="tcp://127.0.0.1:1"), "app.broker", "broker"),
}
NOT_READY = {
    "die": ({"SAMPLE_WORKERS_EXIT": 1}, "keep crashing"),
    "quit": ({"SAMPLE_WORKERS_EXIT": 0}, "keep quitting"),
    "cannot fetch": ({"SAMPLE_FETCH_ERROR": "token refused"}, "token refused"),
}
# What each layout meets without --full. test_hints.py has workers that die or cannot fetch.
KINDS = {
    Forge: ("broker", "quit"),
    Ploi: ("engine",),
    Deployer: ("cannot boot",),
    Artifact: ("client",),
    GitPull: ("engine",),
}


def fails_before_the_switch(site, kind):
    spoil, code, words = REFUSED[kind]
    running, live = site.status()["instance_id"], site.sh("pwd -P").out
    site.push(kind, "--hold", "--count=2")
    site.jobs.started(f"{kind}-1")
    spoil(site.developer)
    assert "Migrated." not in finish(site.deploy()).fails(1, code, words).out
    assert site.sh("pwd -P").out == live
    for job in (f"{kind}-1", f"{kind}-2"):
        site.jobs.let_finish(job)
        assert site.jobs.finished(job)["release"] == live.strip()
    assert (site.status()["instance_id"], site.status()["state"]) == (running, "running")
    site.developer.revert()


def fails_after_the_switch(site, kind, previous):
    defaults, words = NOT_READY[kind]
    site.developer.spoil_the_workers(**defaults)
    failed = finish(site.deploy()).fails(1, "check.not_ready")
    assert words in failed.err.partition("workers are not ready: ")[2].partition("hint: ")[0]
    site.developer.revert()
    finish(site.roll_back(previous)).ok()
    site.run_job(kind)


@pytest.mark.parametrize("layout", KINDS)
def test_a_job_runs_once_across_everything(host, publisher, layout, full):
    host.sh(f"cp $(command -v php) {SITES_PHP}").ok()
    site = layout(host, developer := Developer(host, publisher), names_state=True)
    assert site.set_up() == ["service.paste"] * (layout is Forge)
    first = site.run_job("first", "return PHP_BINARY;")
    assert first["uid"] == int(host.sh(f"id -u {site.worker}").out)
    assert first["result"] == SITES_PHP
    previous = site.release()

    site.across("stop", lambda: site.control("stop"))
    finish(site.control("start")).ok()

    developer.upgrade_engine("0.7.0")
    assert "Migrated." in site.across("deploy", site.deploy).out
    assert site.status()["engine_version"] == "0.7.0"
    assert site.run_job("second")["release"] == site.sh("pwd -P").out.strip()

    site.across("rollback", lambda: site.roll_back(previous))
    assert site.status()["engine_version"] == "0.6.0"
    assert site.run_job("third")["release"] == first["release"]
    findings = site.sh("bin/queen doctor --json", site.worker).ok().json["findings"]
    assert {each["check"] for each in findings if each["status"] == "ok"} >= {"service", "master"}

    if layout is Forge:
        site.sh("bin/queen service supervisord --install", "root").ok()
    running = site.status()["instance_id"]
    with site.job_in_flight("shutdown"):
        host.begin_shutdown()
    host.wait_until_down()
    host.boot()
    eventually(lambda: site.status()["instance_id"] != running)
    site.require_once("shutdown")
    site.run_job("after the reboot")

    for kind in [*REFUSED, *NOT_READY] if full else KINDS[layout]:
        if kind in NOT_READY:
            fails_after_the_switch(site, kind, previous)
        else:
            fails_before_the_switch(site, kind)
            if layout is GitPull:
                finish(site.roll_back(previous)).ok()


@pytest.mark.parametrize("page", ["forge", "ploi", "deployer", "artifact", "git", "ansible"])
def test_each_page_begins_alike(page):
    assert step(f"deploy-{page}.md", 1) == step("deploy-forge.md", 1)


def test_the_first_step_commits_all_that_it_writes(host, publisher):
    developer = Developer(host, publisher, "nothing")
    who = "git config user.name test; git config user.email test@localhost\n"
    env = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": developer.source}
    host.sh(who + step("deploy-forge.md", 1)[0], cwd="/srv/origin", env=env).ok()
    assert host.sh("git status --porcelain", cwd="/srv/origin").ok().out == ""
    assert host.sh("git ls-files bin", cwd="/srv/origin").out == "bin/.gitattributes\nbin/queen\n"


def test_good_deploys_under_a_stream_of_jobs(host, developer, full):
    site = Deployer(host, developer, names_state=True)
    site.set_up()
    stream = host.start(
        f"n=0; until [ -e /srv/enough ]; do n=$((n + 1))\n"
        f"php {site.live}/artisan job:push $n --count=2 --seconds=0.1; sleep 0.4; done; echo $n",
        "www-data",
    )
    try:
        for _ in range(50 if full else 3):
            assert "Ready: " in finish(site.deploy()).ok().out
    finally:
        host.write("/srv/enough", "")
        pushes = int(finish(stream).ok().out)
    site.run_job("last")
    site.require_once("last")
    jobs = [f"{push}-{n}" for push in range(1, pushes + 1) for n in (1, 2)]
    assert [job for job in jobs if not site.jobs.ran_once(job)] == []
    assert len({site.jobs.finished(job)["release"] for job in jobs}) > 2


def test_two_forge_sites_have_a_master_each(host, developer):
    shop, blog = Forge(host, developer, "shop"), Forge(host, developer, "blog", names_state=True)
    assert shop.set_up() == ["service.config_cache", "service.paste"]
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
