"""The commands of docs/deploy-image.md, with buildah and podman for Docker and Kubernetes."""

import contextlib
import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from support import laravel
from support.app import PIN_FILE, chown_tree, eventually, finish
from support.base_images import PHP, PYTHON
from support.image_site import APP, APP_DIR, DOCKERFILE, IMAGE, PAGE, SECRET, ImageSite
from support.nginx import PASSWORD
from support.publisher import NATIVE, identity
from support.recipes import blocks
from support.servers import FileServer

pytestmark = pytest.mark.xdist_group("image")
UID = 1000570000  # As OpenShift gives out: no image has it in its passwd.
EXPORT = "/opt/queen-supervisor"
LAUNCHER = f"{EXPORT}/queen-supervisor"
CONFINED = ("--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL", "--passwd=false")
# A job that leaves a process behind, and returns the password and whether that one was reaped.
ORPHAN = """
    $pid = (int) shell_exec('sleep 0.05 > /dev/null & echo $!');
    for ($n = 0; $n < 200 && posix_kill($pid, 0); $n++) usleep(20000);
    return [env('DB_PASSWORD'), posix_kill($pid, 0) ? 'zombie' : 'reaped'];
"""


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-test-")))
        site = ImageSite(work, stack)
        command = blocks(PAGE, "From a mirror")[0]
        command = command.replace("https://mirror.example/queen/v{version}", site.url)
        site.app.write("Dockerfile.queen", site.dockerfile())
        site.sh(command, env={"BUILD_OPTIONS": site.mirror()[-1]}).ok()
        yield site


@pytest.fixture
def checkout(site, work):
    return site.clone(work / "checkout")


@pytest.fixture
def workers(site, work, stack):
    return Workers(site, work, stack)


class Workers:
    """A container of workers, with a Redis beside it, and its jobs' records outside it."""

    def __init__(self, site, work, stack):
        self.containers, self.podman, self.stack = site.containers, site.containers.podman, stack
        self.work, self.jobs, self.name = work, laravel.Jobs(work), None
        for folder in ("logs", "app"):
            (work / folder).mkdir()
            (work / folder).chmod(0o777)
        self.socket = stack.enter_context(laravel.redis(work / "redis"))
        self.dotenv = laravel.dotenv("/redis.sock", DB_PASSWORD="pa$word")
        self.variables = [f"--env={line}" for line in self.dotenv.splitlines()]

    def mounts(self, app=APP_DIR):
        storage = [f"--volume={self.work}/{name}:{app}/storage/{name}" for name in ("logs", "app")]
        return [*storage, f"--volume={self.socket}:/redis.sock"]

    def start(self, image, *options, app=APP_DIR):
        options = [each for each in options if f"{app}/storage/logs" not in each]
        self.adopt(self.containers.run("--detach", *options, *self.mounts(app), image))

    def adopt(self, started):
        self.name = name = started.ok().out.split()[-1]
        self.stack.callback(self.podman, "rm", "--force", "--time=0", name)
        self.stack.callback(lambda: print(self.podman("logs", name).err))

    def exec(self, *command):
        return self.podman("exec", self.name, *command)

    def pass_probes(self, *probes):
        for probe in probes:
            eventually(lambda probe=probe: self.exec(*probe).code == 0)
        elsewhere = "--env=QUEEN_SUPERVISOR_STATE_DIRECTORY=/dev/shm/no-master"
        assert self.podman("exec", elsewhere, self.name, *probes[0]).code == 1

    def finish_a_job_at_a_stop(self, uid, hook=None, state="/dev/shm/queen-supervisor"):
        """A hook must outlast the job, as the kubelet sends the image's stop signal after it."""
        self.exec("php", "artisan", "job:push", "long", "--hold", f"--php={ORPHAN}").ok()
        assert self.jobs.started("long")["uid"] == uid
        status = f"/proc/{self.state('Pid')}/root{state}/status.json"
        words = ("exec", self.name, *hook) if hook else ("stop", self.name)
        stopping = self.containers.start("podman", *words)
        eventually(lambda: "terminating" in self.containers.call("cat", status).out)
        if hook:
            with pytest.raises(subprocess.TimeoutExpired):
                stopping.wait(1)
        self.jobs.let_finish("long")
        finish(stopping)  # A hook may be killed with its container.
        self.podman("wait", self.name).ok()
        assert self.jobs.ran_once("long") and self.state("ExitCode") == "0"
        assert self.jobs.finished("long")["result"] == ["pa$word", "reaped"]

    def state(self, key):
        return self.podman("inspect", f"--format={{{{.State.{key}}}}}", self.name).out.strip()


def layers_holding(site, *secrets):
    """Look in every layer and history that the builder has, those of the extra stage too."""
    words = [f"--regexp={secret}" for secret in secrets]
    found = site.containers.call(
        "grep", "-rlF", "-D", "skip", *words, site.work / "containers/images"
    )
    assert found.code < 2, found.err
    return found.out.split()


def test_the_image_gains_the_export_and_nothing_else(site):
    files, base = site.containers.files(IMAGE), site.containers.files(APP)
    added = {path: size for path, size in files.items() - base.items() if size}
    assert LAUNCHER in added and [path for path in added if not path.startswith(EXPORT)] == []
    assert not [path for path in files if "bin/python" in path]
    script = f"stat -c '%u %A' $(ls -d {EXPORT} {EXPORT}/* {EXPORT}/*/* {EXPORT}/*/*/*)"
    modes = site.containers.run("--rm", IMAGE, "sh", "-c", script).ok().out.splitlines()
    assert modes and all(re.fullmatch(r"0 .....-..-.", mode) for mode in modes)


def test_no_layer_holds_the_mirrors_login_or_a_file_of_the_checkout(site):
    assert "deploy" in site.access_log.read_text() and layers_holding(site, site.release.pin)
    assert layers_holding(site, PASSWORD, SECRET) == []


def test_a_build_can_log_in_with_a_token(site, work, stack):
    server = stack.enter_context(FileServer(site.release.path, site.authority.context()))
    (work / "token").write_text("the-mirrors-t0ken\n")
    site.build("token", options=site.mirror(server.url, f"id=mirror_token,src={work}/token")).ok()
    sent = {headers["Authorization"] for _, headers in server.requests}
    assert sent == {"Bearer the-mirrors-t0ken"} and layers_holding(site, "the-mirrors-t0ken") == []


def test_a_change_to_the_app_asks_nothing_of_the_mirror(site, checkout):
    (checkout / "public/new.txt").write_text("new")
    site.containers.derive("changed", f"FROM {APP}\nCOPY public public\n", checkout)
    requests = site.access_log.read_text()
    options = [*site.mirror(), "--build-arg=BASE=changed"]
    site.build("next", checkout, site.dockerfile("${BASE}"), options).ok()
    assert site.access_log.read_text() == requests
    assert {LAUNCHER, f"{APP_DIR}/public/new.txt"} <= set(site.containers.files("next"))


def test_the_same_image_still_serves_the_web(site, workers):
    app, ours = (site.containers.podman("inspect", name).json[0]["Config"] for name in (APP, IMAGE))
    assert app["StopSignal"] == "SIGQUIT"
    assert set(ours.pop("Env")) - set(app.pop("Env")) == {
        "QUEEN_SUPERVISOR_STATE_DIRECTORY=/dev/shm/queen-supervisor"
    }
    assert ours == app
    workers.start(IMAGE)
    eventually(
        lambda: workers.exec("php", "-r", "readfile('http://127.0.0.1:8000');").out == "the web"
    )


def test_compose_in_three_steps(site, checkout, workers):
    assert len(blocks(PAGE, "Compose")[0].splitlines()) == 3
    (checkout / ".env").write_text(workers.dotenv)
    compose = yaml.safe_load(site.follow("Compose", checkout).ok().out)
    (spec,) = compose["services"].values()
    for name, volume in compose["volumes"].items():
        options = (f"--opt={key}={value}" for key, value in volume["driver_opts"].items())
        workers.podman("volume", "create", *options, name).ok()
    context = checkout / spec["build"]["context"]
    site.build("composed", context, (context / spec["build"]["dockerfile"]).read_text()).ok()
    (dotenv, *scratch), healthcheck = spec["volumes"], spec["healthcheck"]["test"]
    volumes = [f"--volume={each['source']}:{each['target']}:nocopy" for each in scratch]
    # The workers below get the test's own storage/logs instead.
    touch = ("touch", *(f"{each['target']}/file" for each in scratch))
    site.containers.run(
        "--rm", *CONFINED, f"--user={spec['user']}", *volumes, "composed", *touch
    ).ok()
    workers.start(
        "composed",
        *CONFINED,
        f"--init={spec['init']}",
        f"--user={spec['user']}",
        f"--workdir={spec['working_dir']}",
        f"--entrypoint={json.dumps(spec['entrypoint'])}",
        f"--stop-signal={spec['stop_signal']}",
        f"--stop-timeout={spec['stop_grace_period'][:-1]}",
        f"--volume={checkout / dotenv['source']}:{dotenv['target']}:ro",
        *(f"--env={name}={value}" for name, value in spec["environment"].items()),
        *volumes,
    )
    workers.pass_probes(healthcheck[1:])
    workers.finish_a_job_at_a_stop(33)


def run_the_pod(workers, text, *more):
    """Start a Deployment's pod as the kubelet would, and return its preStop hook."""
    pod = yaml.safe_load(text[text.index("# From") :])["spec"]["template"]["spec"]
    (spec,), user = (
        pod["containers"],
        "--user={runAsUser}:{runAsGroup}".format(**pod["securityContext"]),
    )
    if pod["shareProcessNamespace"]:
        # As the pod's own init does, this one reaps, and ends the whole pod if it is signalled.
        workers.start(PHP, "--init", user, '--entrypoint=["sleep", "infinity"]')
        more += (f"--pid=container:{workers.name}",)
    workers.start(
        spec["image"],
        *(user, *CONFINED, *more, *workers.variables),
        f"--workdir={spec['workingDir']}",
        f"--entrypoint={json.dumps(spec['command'])}",
        f"--stop-timeout={pod['terminationGracePeriodSeconds']}",
        *(f"--env={entry['name']}={entry['value']}" for entry in spec["env"]),
        # The mode of an emptyDir, which is not sticky.
        *(f"--tmpfs={m['mountPath']}:mode=777" for m in spec["volumeMounts"] if "subPath" not in m),
    )
    kinds = ("startupProbe", "livenessProbe", "readinessProbe")
    workers.pass_probes(*(spec[kind]["exec"]["command"] for kind in kinds))
    return spec["lifecycle"]["preStop"]["exec"]["command"]


def test_kubernetes_in_three_steps(site, checkout, workers):
    assert len(blocks(PAGE, "Kubernetes")[0].replace("\\\n", "").splitlines()) == 3
    hook = run_the_pod(workers, site.follow("Kubernetes", checkout).ok().out)
    for lock in ('{"pid": 1}', '{"pid": -1}', ""):
        workers.exec("sh", "-c", 'echo "$0" > /tmp/supervisor.lock', lock).ok()
        elsewhere = "--env=QUEEN_SUPERVISOR_STATE_DIRECTORY=/tmp"
        assert workers.podman("exec", elsewhere, workers.name, *hook).code == 1
    workers.finish_a_job_at_a_stop(33, hook)


def test_a_pod_with_any_uid_its_own_init_and_its_own_state_directory(site, work, workers):
    words = ("--image", IMAGE, "--app-dir", APP_DIR, "--user", UID, "--init", "/usr/bin/tini")
    text = site.app.queen("service", "kubernetes", *words, "--state-dir", "/run/state").ok().out
    (first,) = yaml.safe_load(text)["spec"]["template"]["spec"]["initContainers"]
    volume = work / "volume"
    volume.mkdir()
    volume.chmod(0o2777)  # An emptyDir of a pod that has an fsGroup.
    options = ("--rm", f"--user={UID}", f"--volume={volume}:/volume")
    site.containers.run(*options, f"--entrypoint={json.dumps(first['command'])}", IMAGE).ok()
    mounts = (
        f"--volume={volume}/private:/run/state",
        "--volume=/usr/bin/tini-static:/usr/bin/tini:ro",
    )
    workers.finish_a_job_at_a_stop(UID, run_the_pod(workers, text, *mounts), "/run/state")


def test_docker_alone_in_three_steps(site, checkout, workers):
    (checkout / ".env").write_text(workers.dotenv)
    workers.adopt(
        site.follow("Docker alone", checkout, {"RUN_OPTIONS": " ".join(workers.mounts())})
    )
    workers.finish_a_job_at_a_stop(33)


def test_its_lines_work_in_an_ordinary_dockerfile(site, checkout, workers):
    stage, lines = site.dockerfile().split("FROM app\n")
    mine = "RUN chown www-data bootstrap/cache\nUSER www-data\n"
    cache = "RUN REDIS_HOST=/redis.sock REDIS_PORT=0 php artisan config:cache\n"
    site.build("pasted", checkout, stage + DOCKERFILE + mine + lines + cache).ok()
    options = ("--init", "--stop-signal=TERM", "--env=DB_PASSWORD=pa$word")
    workers.start("pasted", *options, f"--entrypoint={LAUNCHER}")
    workers.finish_a_job_at_a_stop(33)


@pytest.mark.parametrize(
    ("base", "words"),
    [
        (f"FROM {PHP}\n", "error: there is no artisan in /"),
        (f"FROM {IMAGE}\n", "error: this image already has the engine"),
        (f"FROM {APP}\nRUN sed -i s/0.6.0/0.7.0/ {PIN_FILE}\n", "client needs engine 0.7.0"),
    ],
    ids=["no app", "an earlier build", "a newer client"],
)
def test_a_build_on_the_wrong_image_fails(site, base, words):
    """With the layers of the good build in the cache, as on a real builder."""
    result = site.build("wrong", text=site.dockerfile().replace("FROM app\n", base))
    assert result.code != 0 and re.search(f"^[\\w:' -]*{words}", result.err, re.M), result.err


def test_a_config_that_was_cached_too_early_fails_the_build_with_the_fix(site):
    def build(first):
        base = f"FROM app\n{first}\nRUN php artisan config:cache\n"
        return site.build("cached", text=site.dockerfile().replace("FROM app\n", base))

    failed = build("")
    assert failed.code != 0
    build(re.search("^error: .* Add the line (.*) before config:cache", failed.err, re.M)[1]).ok()


def test_a_build_from_an_export_downloads_nothing(site, checkout):
    export, copy = blocks(PAGE, "With no download")
    source = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": site.release.path}
    site.sh(export.replace("linux/amd64", NATIVE), checkout, source).ok()
    text = re.sub("COPY .*\n", copy, "FROM app" + site.dockerfile().partition("FROM app")[2])
    site.build("exported", checkout, text).ok()
    assert LAUNCHER in site.containers.files("exported")


def test_a_buildpack_that_has_python_only_while_it_builds(site, checkout, workers):
    scripts, procfile = blocks(PAGE, "A buildpack")
    document = json.loads((checkout / "composer.json").read_text())
    document["scripts"] |= json.loads(scripts)["scripts"]
    (checkout / "composer.json").write_text(json.dumps(document))
    chown_tree(checkout, UID)
    site.containers.run(
        *("--rm", f"--user={UID}", f"--volume={checkout}:/tmp/build", "--workdir=/tmp/build"),
        *(f"--volume={site.release.path}:/mirror:ro", "--env=HOME=/tmp"),
        "--env=QUEEN_SUPERVISOR_RELEASE_BASE_URL=/mirror",
        *(PYTHON, "sh", "-ec", "composer install --no-dev; composer run-script compile"),
    ).ok()
    command = json.dumps(shlex.split(yaml.safe_load(procfile)["worker"]))
    workers.start(
        PHP,
        *("--init", "--stop-signal=TERM", f"--user={UID}", *workers.variables),
        *(f"--volume={checkout}:/app", "--workdir=/app", f"--entrypoint={command}"),
        app="/app",
    )
    workers.finish_a_job_at_a_stop(UID, state="/tmp/queen")


def test_an_images_export_is_verified_outside_it(site, work):
    assert identity() in site.follow("Verify an image", work).ok().out
    assert list(work.iterdir()) == []
