"""`queen service --install`, `--dry-run` and `--uninstall`, and doctor on what they installed."""

import pytest

from support import laravel, needs
from support.app import edit_json, finish, snapshot
from support.recipes import Deployer, commands_in, follow, problems

UNITS = "/etc/systemd/system"
UNIT = f"{UNITS}/queen-supervisor.service"
PROGRAM = "/etc/supervisor/conf.d/queen-supervisor.conf"


def service(site, words):
    return site.sh(f"sudo queen service {words}")


def changeable(host):
    return [snapshot(host.path(folder)) for folder in ("/etc", "/var/lib", "/srv/shop")]


@pytest.mark.parametrize(("manager", "file"), [("systemd", UNIT), ("supervisord", PROGRAM)])
def test_dry_run_install_repeat_change_and_uninstall(host, named_site, manager, file):
    site = named_site
    host.start_supervisord()
    before = changeable(host)
    planned = service(site, f"{manager} --install --user shop --dry-run").ok()
    assert changeable(host) == before
    assert all(f"Would {verb}" in planned.err for verb in ("make", "write"))

    service(site, f"{manager} --install --user shop").ok()
    assert host.path(file).read_text() == planned.out
    first = site.status()["instance_id"]
    assert (
        "Nothing would change"
        in service(site, f"{manager} --install --user shop --dry-run").ok().err
    )
    for more in ("", "--dry-run"):
        assert (
            service(site, f"{manager} --install --user shop --json {more}").ok().json["changed"]
            is False
        )
    assert site.status()["instance_id"] == first

    change = f"sudo queen service {manager} --install --user shop --shutdown-grace 4000"
    assert site.sh(f"{change} --dry-run --json").ok().json["changed"]
    assert site.across("change", lambda: host.start(f"{change} --json", "shop", site.live)).json[
        "changed"
    ]
    assert site.status()["instance_id"] != first and "4015" in host.path(file).read_text()

    assert "Would" in service(site, f"{manager} --uninstall --dry-run").ok().err
    remove = f"sudo queen service {manager} --uninstall"
    site.across("uninstall", lambda: host.start(remove, "shop", site.live))
    assert site.status()["state"] == "stopped" and not host.path(file).exists()
    assert "queen-supervisor" not in host.sh("supervisorctl status || :; systemctl").ok().out
    assert not list(host.path(UNITS).glob("**/*queen-supervisor.service"))
    assert "nothing was changed" in service(site, f"{manager} --uninstall").ok().err


def test_what_would_not_start_changes_nothing(host, named_site):
    site = named_site

    def refused(code, exit_code=1, words="systemd --install --user shop", script=None):
        before = changeable(host)
        result = site.sh(script) if script else service(site, words)
        assert changeable(host) == before
        return result.fails(exit_code, code)

    hint = refused(
        "filesystem.denied", 73, script="queen service systemd --install --user shop"
    ).err
    assert "`sudo /usr/local/bin/queen service systemd --install --user shop`" in hint
    refused("service.manager", 69, "supervisord --install --user shop")
    host.write(f"{UNITS}/nginx.service", "[Service]\nExecStart=/usr/sbin/nginx\n")
    refused("service.taken", 78, "systemd --install --user shop --name nginx")
    host.sh("mkdir $'/srv/two\\nlines'; ln -s /srv/two* /srv/shop/uploads").ok()
    refused("settings.invalid", 78, "systemd --install --user shop --hardened")
    site.sh("mv vendor/queen-supervisor-bin vendor/away").ok()
    refused("launcher.failed")
    site.sh("mv vendor/away vendor/queen-supervisor-bin; echo QUEUE_TIMEOUT=600 >> .env").ok()
    refused("app.configuration")
    site.sh("sed -i /QUEUE_TIMEOUT/d .env").ok()
    hint = refused("settings.user", 78, "systemd --install").err
    assert "`--user www-data`" in hint and "`--user shop`" in hint
    refused("settings.state_dir", 78, "systemd --install --user shop --state-dir /var/lib/other")
    site.sh("sed -i s,queen-shop,a-database, .env").ok()
    refused("state.unsafe")


def test_the_env_file_is_never_edited_and_the_line_that_is_printed_works(host, site):
    install = "systemd --install --user shop"
    site.sh("chmod 775 storage").ok()
    before = changeable(host)
    for more in ("--dry-run", "--state-dir '/var/lib/a \"b\" #'", ""):
        refused = service(site, f"{install} {more}").fails(78, "settings.state_dir")
        assert changeable(host) == before
    (line,) = commands_in(refused.err)
    site.sh(f"echo {line} >> .env").ok()
    service(site, install).ok()
    assert site.state_dir.startswith("/var/lib/queen-supervisor-shop-") and site.run_job("job")

    site.sh("sed -i /STATE_DIRECTORY/d .env").ok()  # The master runs on where that line pointed.
    assert commands_in(service(site, install).fails(78, "settings.state_dir").err) == [line]


def test_a_second_site_never_takes_the_firsts_service(host, named_site):
    site = named_site
    service(site, "systemd --install --user shop").ok()
    first, unit = site.status()["instance_id"], host.path(UNIT).read_text()
    host.sh("cp -a /srv/shop /srv/blog; sed -i s/=shop/=blog/ /srv/blog/.env").ok()

    def in_blog(script):
        return host.sh(script, "shop", "/srv/blog")

    in_blog("sudo queen service systemd --install --user shop").fails(1, "state.other_app")
    assert "nothing was changed" in in_blog("sudo queen service systemd --uninstall").ok().err
    assert site.status()["instance_id"] == first
    finish(site.control("stop")).ok()  # The copied line is refused even while its master is down.
    in_blog("sudo queen service systemd --install --user shop").fails(1, "state.other_app")
    in_blog("sed -i /STATE_DIRECTORY/d .env").ok()
    taken = in_blog("sudo queen service systemd --install --user shop --name queen-supervisor")
    taken.fails(78, "service.taken")
    assert (
        "queen-supervisor-blog-"
        in in_blog("sudo queen service systemd --install --user shop").ok().out
    )
    assert host.path(UNIT).read_text() == unit


def test_it_takes_over_from_a_master_in_a_shell(host, site):
    by_hand = host.start("exec vendor/bin/queen-supervisor 2>/dev/null", "shop", site.live)
    site.across(
        "job",
        lambda: host.start("sudo queen service systemd --install --user shop", "shop", site.live),
    )
    finish(by_hand).ok()
    assert site.state_dir == "/srv/shop/storage/queen-supervisor"
    finish(site.control("stop")).ok()
    by_hand = host.start("exec vendor/bin/queen-supervisor 2>/dev/null", "shop", site.live)
    site.run_job("by hand")
    follow(site, problems(site)["service.down"])
    finish(by_hand).ok()
    site.run_job("by the service")
    host.start_supervisord()
    service(site, "supervisord --install --user shop").fails(
        78, "service.taken", "systemd --uninstall"
    )


def test_a_hand_written_unit_loses_nothing(host, site):
    start = "[Service]\nUser=shop\nWorkingDirectory=/srv/shop\n"
    start += "ExecStart=/srv/shop/vendor/bin/queen-supervisor\n"
    host.write(f"{UNITS}/mine.service", f"{start}Environment=TOKEN=hunter2\n")
    host.path(f"{UNITS}/mine.service").chmod(0o600)
    host.write(f"{UNITS}/mine.service.d/override.conf", "[Service]\nEnvironment=MORE=1\n")
    assert "Ready: mine " in service(site, "systemd --install --user shop").ok().out
    assert site.run_job("job", "return getenv('TOKEN').getenv('MORE');")["result"] == "hunter21"
    assert host.path(f"{UNITS}/mine.service").stat().st_mode & 0o777 == 0o600


def test_workers_that_crash_fail_the_install_and_doctor(host, site):
    artisan = host.path("/srv/shop/artisan")
    crash = "<?php if (in_array('queue:work', $argv)) exit(1);"
    artisan.write_text(artisan.read_text().replace("<?php", crash))
    site.sh("echo QUEUE_POLL_INTERVAL=1 >> .env").ok()
    refused = service(site, "systemd --install --user shop --wait 2").fails(
        1, "check.not_ready", "is installed"
    )
    assert "from the log: " in refused.err
    assert "queen-supervisor started" in site.sh(commands_in(refused.err)[-1]).ok().out
    assert list(problems(site)) == ["check.not_ready"]


@pytest.mark.parametrize("manager", ["systemd", *needs.in_full("supervisord")])
def test_doctor_fails_while_the_service_is_down_and_each_fix_works(host, site, manager):
    def mends(*codes):
        found = problems(site)
        assert sorted(found) == sorted(codes)
        for fix in found.values():
            follow(site, fix)
        site.sh("queen supervisor status --check --wait").ok()

    site.manager = manager
    host.start_supervisord()
    service(site, f"{manager} --install --user shop").ok()
    finish(site.control("stop")).ok()
    mends("service.down")
    site.sh("queen supervisor pause --wait").ok()
    mends("check.failed")

    # A crash loop, which the manager calls active or running for part of each second.
    site.sh("echo QUEUE_TIMEOUT=600 >> .env; queen supervisor terminate --wait").ok()
    assert sorted(problems(site)) == ["app.configuration", "service.down"]
    site.sh("sed -i /QUEUE_TIMEOUT/d .env; queen supervisor status --check --wait").ok()

    if manager == "systemd":
        host.sh(f"systemctl disable queen-supervisor; sed -i /^KillMode/d {UNIT}").ok()
        assert "service.stale" in problems(site)
        host.sh("systemctl daemon-reload").ok()
        mends("unit.signal_mode", "unit.restart")
    else:
        host.sh(f"sed -i /^startretries/d {PROGRAM}; supervisorctl update").ok()
        site.sh("queen supervisor status --check --wait").ok()
        mends("unit.gives_up")
    site.sh("echo QUEUE_SHUTDOWN_GRACE=620 >> .env").ok()  # The deadline has room for it.
    assert problems(site, "shop") == {}


@pytest.mark.full
def test_doctor_with_a_deploy_user_a_cache_and_releases(host, developer):
    site = Deployer(host, developer, names_state=True)
    site.set_up()
    (fix,) = problems(site, "deploy").values()
    assert commands_in(fix) == ["sudo -u www-data /usr/local/bin/queen doctor --json"]
    site.sh(commands_in(fix)[0], "admin").ok()

    # A unit that names one release, and a deploy that never restarted it.
    host.sh(f"sed -i s,current,releases/1,g {UNIT}; systemctl daemon-reload").ok()
    site.sh("cp -a ../1 ../2; ln -sfn releases/2 ../../current").ok()
    site.sh("php artisan config:cache").ok()
    found = problems(site)
    assert list(found) == ["unit.release"]
    follow(site, found["unit.release"])
    site.sh("ln -sfn releases/1 ../../current").ok()
    found = problems(site)
    assert list(found) == ["check.needs_restart"]
    follow(site, found["check.needs_restart"])

    host.sh("install -d -m 700 -o www-data /var/lib/moved").ok()
    site.sh("sed -i 's,DIRECTORY=.*,DIRECTORY=/var/lib/moved,' ../../shared/.env").ok()
    found = problems(site)
    assert list(found) == ["state.elsewhere"]
    follow(site, found["state.elsewhere"])
    follow(site, problems(site)["state.elsewhere"])
    assert problems(site) == {}


def test_ordinary_habits_leave_it_starting(host, named_site):
    site = named_site
    service(site, "systemd --install --user shop").ok()
    site.sh("chmod -R 775 storage").ok()
    edit_json(host.path(f"{site.site}/{laravel.CLIENT}/composer.json"), version="1.9.0")
    site.sh("composer update").ok()
    assert "Composer" in site.sh("head -20 vendor/bin/queen-supervisor").out
    site.sh("queen supervisor restart").ok()
    assert problems(site) == {}
