"""The deploy recipes, with real Laravel, Composer, Redis, systemd and supervisord."""

import re

import pytest

from support import needs
from support.app import eventually, finish
from support.recipes import (
    ORIGIN,
    RECORD_WHO_RUNS_BIN_QUEEN,
    Artifact,
    Deployer,
    Developer,
    Forge,
    ForgeInPlace,
    GitPull,
    Ploi,
    example,
    without_error,
)

PAGES = [
    f"deploy-{name}.md" for name in ("forge", "ploi", "deployer", "artifact", "git", "ansible")
]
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
    Forge: ("broker", "engine"),
    Deployer: ("cannot boot",),
    Artifact: ("client",),
}
# Without --full, only one layout under each manager is stopped by hand and rebooted.
REBOOTED = (Forge, Deployer)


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
    if not isinstance(site, Deployer):  # It chooses the release itself.
        for wrong in ("", "mistyped"):
            done = finish(site.roll_back(wrong))
            assert done.code and "Checked" not in done.out
    if type(site) in (Forge, Ploi, Artifact):  # As an interrupted switch leaves it.
        link = site.example("rollback").partition("mv -T ")[2].split()[0]
        site.sh(f'cd -P .; ln -s "$PWD" {link}').ok()
    finish(site.roll_back(previous)).ok()
    site.run_job(kind)


def stops_and_reboots(site):
    site.across("stop", lambda: site.control("stop"))
    finish(site.control("start")).ok()
    site.run_job("after the stop")
    if isinstance(site, Forge):  # Only root can order a program's stop at a shutdown.
        site.sh("bin/queen service supervisord --install --user forge", "root").ok()
    running = site.status()["instance_id"]
    with site.job_in_flight("shutdown"):
        site.host.begin_shutdown()
    site.host.wait_until_down()
    site.host.boot()
    eventually(lambda: site.status()["instance_id"] != running)
    site.require_once("shutdown")
    site.run_job("after the reboot")


def fails_with_no_service(site):
    finish(site.control("stop")).ok()
    site.host.sh(f"rm -f /etc/{{systemd/system,supervisor/conf.d}}/{site.service}.*").ok()
    is_systemd = site.manager == "systemd"
    site.host.sh("systemctl daemon-reload" if is_systemd else "supervisorctl update").ok()
    finish(site.deploy()).fails(1 if isinstance(site, Deployer) else 3, "service.none")


@pytest.mark.parametrize(
    "layout", [Forge, Deployer, Artifact, *needs.in_full(Ploi, ForgeInPlace, GitPull)]
)
def test_a_job_runs_once_across_everything(host, publisher, layout, full):
    """The first deploy and `set_up` fail if any step of the page prints an error."""
    host.sh(f"cp $(command -v php) {SITES_PHP}").ok()
    developer = Developer(host, publisher)
    site = layout(host, developer, names_state=True)
    site.set_up()
    first = site.run_job("first", "return PHP_BINARY;")
    assert first["uid"] == int(host.sh(f"id -u {site.worker}").out)
    assert first["result"] == SITES_PHP
    previous = site.release()

    developer.upgrade_engine("0.7.0")
    deployed = without_error(site.across("deploy", site.deploy)).out
    assert "Migrated." in deployed and "Ready: " in deployed
    assert "queue restart signal" not in deployed  # As Deployer 8's `artisan:reload` would send.
    assert site.status()["engine_version"] == "0.7.0"
    assert site.run_job("second")["release"] == site.sh("pwd -P").out.strip()

    without_error(site.across("rollback", lambda: site.roll_back(previous)))
    assert site.status()["engine_version"] == "0.6.0"
    assert site.run_job("third")["release"] == first["release"]
    findings = site.sh("bin/queen doctor --json", site.worker).ok().json["findings"]
    assert {each["check"] for each in findings if each["status"] == "ok"} >= {"service", "master"}
    assert [each for each in findings if each["status"] == "not_proved"] == []

    if full or layout in REBOOTED:
        stops_and_reboots(site)
    for kind in [*REFUSED, *NOT_READY] if full else KINDS[layout]:
        if kind in NOT_READY:
            fails_after_the_switch(site, kind, previous)
        else:
            fails_before_the_switch(site, kind)
            if layout in (GitPull, ForgeInPlace):
                finish(site.roll_back(previous)).ok()
    fails_with_no_service(site)


@pytest.mark.parametrize("page", PAGES)
def test_each_page_keeps_the_rules_of_a_recipe(page):
    assert example(page, "init") == example(PAGES[0], "init")
    text = (needs.PROJECT / "docs" / page).read_text()
    assert 0 < len(re.findall(r"(?m)^\d+\. ", text)) <= 6
    assert "$?" not in text
    services = re.findall(r"queen service .*", text)
    assert services and all(" --user " in line for line in services)


def test_storage_with_the_web_servers_group_still_deploys_by_git(host, developer):
    site = GitPull(host, developer, names_state=True)
    site.sh("chgrp -R www-data storage; chmod -R g+w storage", "root").ok()
    site.set_up()
    without_error(site.across("deploy", site.deploy))
    assert site.run_job("next")["uid"] == int(host.sh("id -u shop").out)
    fails_with_no_service(site)


def test_under_deployer_root_never_runs_the_servers_bin_queen(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.sh(RECORD_WHO_RUNS_BIN_QUEEN).ok()
    site.set_up()
    finish(site.roll_back("1")).ok()
    assert host.sh("ls /tmp/ran-as-*").out == "/tmp/ran-as-www-data\n"


def test_the_first_step_commits_all_that_it_writes(host, publisher):
    developer = Developer(host, publisher, "nothing")
    who = "git config user.name test; git config user.email test@localhost\n"
    env = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": developer.source}
    host.sh(who + example(PAGES[0], "init"), cwd=ORIGIN, env=env).ok()
    assert host.sh("git status --porcelain", cwd="/srv/origin").ok().out == ""
    assert host.sh("git ls-files bin", cwd="/srv/origin").out == "bin/.gitattributes\nbin/queen\n"


@pytest.mark.full
def test_good_deploys_under_a_stream_of_jobs(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.set_up()
    stream = host.start(
        f"n=0; until [ -e /srv/enough ]; do n=$((n + 1))\n"
        f"php {site.live}/artisan job:push $n --count=2 --seconds=0.1; sleep 0.4; done; echo $n",
        "www-data",
    )
    try:
        for _ in range(50):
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
    shop, blog = (Forge(host, developer, name, names_state=True) for name in ("shop", "blog"))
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
    blog.sh(blog.example("service")).fails(1, "state.other_app")
    assert "state.other_app" in blog.sh("bin/queen doctor --json").out
    assert shop.status()["instance_id"] == shops
