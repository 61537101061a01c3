"""The printed Dockerfile, built by buildah, and run by podman as the other definitions say."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from support import laravel
from support.app import edit_json, eventually, finish
from support.base_images import PHP
from support.image_site import IMAGE, SECRET, ImageSite
from support.nginx import PASSWORD
from support.publisher import NATIVE, identity
from support.servers import FileServer

pytestmark = pytest.mark.xdist_group("image")
UID = 1000570000  # As OpenShift gives out: no image has it in its passwd.
EXPORT = "/opt/queen-supervisor"
ENGINE = f"{EXPORT}/0.6.0/{NATIVE}/queen-supervisor"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    # The workers of one run have this folder in common.
    run = tmp_path_factory.getbasetemp()
    bases = (run.parent if os.environ.get("PYTEST_XDIST_WORKER") else run) / "bases"
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-test-")))
        site = ImageSite(work, stack, bases)
        site.build().ok()
        yield site


@pytest.fixture
def checkout(site, work):
    return shutil.copytree(site.app.path, work / "checkout", symlinks=True)


def test_the_image_gains_the_export_and_an_init_and_nothing_else(site):
    files, base = site.containers.files(IMAGE), site.containers.files(PHP)
    assert not [path for path in files if "bin/python" in path]
    added = {path: size for path, size in files.items() - base.items() if size}
    of_the_app = {path for path in added if path.startswith("/app/")}
    ours = {path: added[path] for path in set(added) - of_the_app}
    assert {path for path in ours if not path.startswith(EXPORT)} == {"/usr/bin/tini"}
    assert sum(size for p, size in ours.items() if p != ENGINE and p[-3:] != ".gz") < 1_000_000
    named_after_us = {path for path in of_the_app if "queen" in path and "php-client" not in path}
    assert named_after_us == {
        "/app/Dockerfile.queen",
        "/app/config/queen.php",
        "/app/queen-supervisor.lock",
    }


def test_it_holds_no_secret_and_nothing_that_a_job_could_replace(site):
    script = f"""
        grep -rls -e {SECRET} -e {PASSWORD} /app /opt /root /run /tmp
        find /app /opt /usr/bin/tini ! -type l \\( -perm /022 -o ! -user root \\)
    """
    found = site.containers.run("--rm", "--user=0", "--entrypoint=sh", IMAGE, "-c", script).ok()
    scratch = ("logs", "framework/cache", "framework/views")
    assert set(found.out.split()) == {f"/app/storage/{name}" for name in scratch}
    assert PASSWORD not in site.containers.podman("inspect", IMAGE).ok().out


def test_its_export_is_proved_outside_it(site, work):
    name = site.containers.podman("create", "--network=none", IMAGE).ok().out.strip()
    site.containers.podman("cp", f"{name}:{EXPORT}", work / "export").ok()
    words = ("--install-path", work / "export", "--trusted-root", site.publisher.trusted_root)
    assert identity() in site.app.queen("verify", *words, cwd="/").ok().out
    assert identity() in (work / "export/queen-supervisor.cdx.json").read_text()


def as_the_deployment_says(site, *words):
    text = site.app.queen("service", "kubernetes", "--user", UID, *words).ok().out
    pod = yaml.safe_load(text)["spec"]["template"]["spec"]
    (spec,), user = pod["containers"], pod["securityContext"]
    options = [
        f"--user={user['runAsUser']}:{user['runAsGroup']}",
        f"--workdir={spec['workingDir']}",
        f"--entrypoint={json.dumps(spec['command'])}",
        f"--stop-timeout={pod['terminationGracePeriodSeconds']}",
        *(f"--env={entry['name']}={entry['value']}" for entry in spec["env"]),
        # The mode of an emptyDir, which is not sticky.
        *(f"--tmpfs={mount['mountPath']}:mode=777" for mount in spec["volumeMounts"]),
    ]
    kinds = ("startupProbe", "livenessProbe", "readinessProbe")
    return options, [spec[kind]["exec"]["command"] for kind in kinds]


def as_compose_says(site):
    text = site.app.queen("service", "compose", "--user", UID).ok().out
    (spec,) = yaml.safe_load(text)["services"].values()
    options = [
        f"--user={spec['user']}",
        f"--workdir={spec['working_dir']}",
        f"--entrypoint={json.dumps(spec['entrypoint'])}",
        f"--stop-timeout={spec['stop_grace_period'][:-1]}",
        *(f"--env={name}={value}" for name, value in spec["environment"].items()),
        *(f"--tmpfs={v['target']}:mode={v['tmpfs']['mode']:o}" for v in spec["volumes"]),
    ]
    return options, [spec["healthcheck"]["test"][1:]]


def as_the_image_says(site):
    check = site.containers.podman("inspect", "--format={{json .HealthCheck}}", IMAGE).ok().json
    options = [f"--user={UID}", "--stop-timeout=3600", "--tmpfs=/tmp"]
    return options, [check["Test"][1:]]


@pytest.mark.parametrize("definition", [as_the_deployment_says, as_compose_says, as_the_image_says])
def test_it_passes_its_probes_and_finishes_a_job_at_a_stop(site, work, stack, definition):
    options, probes = definition(site)
    (work / "logs").mkdir()
    (work / "logs").chmod(0o777)
    (work / "app").mkdir()
    socket, jobs = stack.enter_context(laravel.redis(work / "redis")), laravel.Jobs(work)
    name = site.containers.run(
        *(option for option in options if "storage/logs" not in option),
        *("--detach", "--no-healthcheck", "--read-only", "--read-only-tmpfs=false"),
        *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--passwd=false"),
        *(f"--volume={work}/{folder}:/app/storage/{folder}" for folder in ("logs", "app")),
        *(f"--volume={socket}:/redis.sock", "--env=REDIS_HOST=/redis.sock", "--env=REDIS_PORT=0"),
        IMAGE,
    )
    name, podman = name.ok().out.strip(), site.containers.podman
    stack.callback(podman, "rm", "--force", "--time=0", name)
    stack.callback(lambda: print(podman("logs", name).err))

    for probe in probes:
        eventually(lambda probe=probe: podman("exec", name, *probe).code == 0)
    elsewhere = "--env=QUEEN_SUPERVISOR_STATE_DIRECTORY=/dev/shm/no-master"
    assert podman("exec", elsewhere, name, *probes[0]).code == 1
    podman("exec", name, "php", "artisan", "job:push", "long", "--hold").ok()
    assert jobs.started("long")["uid"] == UID

    of_the_base = podman("inspect", "--format={{.Config.StopSignal}}", PHP).out.strip()
    assert of_the_base in ("3", "SIGQUIT")
    pid = podman("inspect", "--format={{.State.Pid}}", name).out.strip()
    status = f"/proc/{pid}/root/dev/shm/queen-supervisor/status.json"
    stopping = site.containers.start("podman", "stop", name)
    eventually(lambda: "terminating" in site.containers.call("cat", status).out)
    jobs.let_finish("long")
    finish(stopping).ok()
    assert jobs.ran_once("long")
    assert podman("inspect", "--format={{.State.ExitCode}}", name).out.strip() == "0"


def test_a_named_state_directory_is_made_by_the_init_container(site, work, stack):
    words = ("service", "kubernetes", "--state-dir", "/run/state")
    pod = yaml.safe_load(site.app.queen(*words).ok().out)["spec"]["template"]["spec"]
    (first,), (spec,), volume = pod["initContainers"], pod["containers"], work / "volume"
    volume.mkdir()
    volume.chmod(0o2777)  # An emptyDir of a pod that has an fsGroup.
    run, mount = site.containers.run, spec["volumeMounts"][-1]
    entry = f"--entrypoint={json.dumps(first['command'])}"
    run("--rm", "--no-healthcheck", f"--volume={volume}:/volume", entry, IMAGE).ok()
    name = run(
        *("--detach", "--no-healthcheck"),
        f"--volume={volume}/{mount['subPath']}:{mount['mountPath']}",
        *(f"--env={entry['name']}={entry['value']}" for entry in spec["env"]),
        IMAGE,
    )
    stack.callback(site.containers.podman, "rm", "--force", "--time=0", name.ok().out.strip())
    eventually((volume / "private/status.json").exists)


def test_it_refuses_a_changed_engine(site):
    site.containers.derive("changed", f"FROM {IMAGE}\nUSER 0\nRUN echo >> {ENGINE}\nUSER {UID}\n")
    result = site.containers.run("--rm", "--no-healthcheck", "--read-only", "changed")
    assert result.code == 70 and "has changed" in result.err


def test_a_build_whose_lock_is_behind_its_client_fails(site, checkout):
    """With the layers of the good build in the cache, as on a real builder."""
    laravel.set_engine(checkout, "0.7.0")
    result = site.build("behind", checkout)
    assert result.code != 0 and "[settings.version_conflict]" in result.err


def test_a_build_whose_lock_is_not_the_signed_one_fails(site, checkout):
    edit_json(checkout / "queen-supervisor.lock", manifest_sha256="0" * 64)
    result = site.build("forged", checkout)
    assert result.code != 0 and "queen-supervisor.lock" in result.err.partition("error: ")[2]


def test_a_build_whose_tool_is_not_the_pinned_one_fails(site, checkout):
    (wheel,) = checkout.glob("docker/queen/*.whl")
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    result = site.build("unpinned", checkout)
    assert result.code != 0 and "DO NOT MATCH THE HASHES" in result.err


def test_a_build_can_log_in_with_a_token(site, work, stack):
    server = stack.enter_context(FileServer(site.release.path, site.authority.context()))
    (work / "token").write_text("t0ken\n")
    site.build("token", url=server.url, login=f"id=mirror_token,src={work}/token").ok()
    assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer t0ken"}
