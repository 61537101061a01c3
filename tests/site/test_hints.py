"""The hints of `restart` work as printed, under real systemd and sudo."""

from support.host import Host
from support.recipes import Deployer, Developer


def test_a_deploy_user_reaches_the_master_and_starts_a_stopped_service(work, stack, publisher):
    host = Host(work, stack)
    site = Deployer(host, Developer(host, publisher))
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
