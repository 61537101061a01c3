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

from support import laravel, needs
from support.app import PIN_FILE, chown_tree, edit_json, eventually, finish
from support.base_images import PHP, PYTHON
from support.image_site import APP, APP_DIR, IMAGE, PAGE, SECRET, ImageSite, as_the_comments_show
from support.nginx import PASSWORD
from support.publisher import NATIVE, identity
from support.recipes import blocks
from support.servers import FileServer

pytestmark = pytest.mark.xdist_group("image")
UID = 1000570000  # As OpenShift gives out: no image has it in its passwd.
EXPORT = "/opt/queen-supervisor"
LAUNCHER = f"{EXPORT}/queen-supervisor"
CONFINED = ("--cap-drop=ALL", "--security-opt=no-new-privileges", "--passwd=false")
SAVE = """
    app('filesystem')->put('invoice', 'paid');
    return [getenv('FROM_ENTRYPOINT'), app()->configurationIsCached()];
"""
ENTRYPOINT_RAN, ENTRYPOINT_SKIPPED = ["kept", True], [False, False]
# A job that leaves a process behind, and returns the password and whether that one was reaped.
ORPHAN = """
    $pid = (int) shell_exec('sleep 0.05 > /dev/null & echo $!');
    for ($n = 0; $n < 200 && posix_kill($pid, 0); $n++) usleep(20000);
    return [config('shop.password'), posix_kill($pid, 0) ? 'zombie' : 'reaped'];
"""


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-test-")))
        site = ImageSite(work, stack)
        command = blocks(PAGE, "From a mirror")[0]
        command = command.replace("https://mirror.example/queen/v{version}", site.url)
        site.sh(command, site.clone(work / "first"), {"BUILD_OPTIONS": site.mirror()[-1]}).ok()
        yield site


@pytest.fixture
def checkout(site, work):
    return site.clone(work / "checkout")


@pytest.fixture
def workers(site, work, stack):
    return Workers(site, work, stack)


class Workers:
    """A container of workers, with a Redis beside it."""

    def __init__(self, site, work, stack):
        self.containers, self.podman, self.stack = site.containers, site.containers.podman, stack
        self.work, self.name, self.storage, self.jobs = work, None, None, None
        self.redis = f"--volume={stack.enter_context(laravel.redis(work / 'redis'))}:/redis.sock"
        (log,) = re.findall("`LOG_STACK=(.*?)`", (needs.PROJECT / "docs" / PAGE).read_text())
        self.dotenv = laravel.dotenv("/redis.sock", DB_PASSWORD="'pa$word'", LOG_STACK=log)
        self.variables = [f"--env={line}" for line in self.dotenv.replace("'", "").splitlines()]
        stack.callback(self.podman, "volume", "rm", "--all", "--force", "--time=0")

    def start(self, *arguments, app=APP_DIR):
        self.adopt(self.containers.run("--detach", self.redis, *arguments), app)

    def adopt(self, started, app=APP_DIR):
        """Its storage is read from outside, where it stays in reach after the container stops."""
        self.name = name = started.ok().out.split()[-1]
        self.stack.callback(self.podman, "rm", "--force", "--time=0", name)
        self.stack.callback(lambda: print(self.podman("logs", name).err))
        mounts = self.podman("inspect", name).json[0]["Mounts"]
        folders = {mount["Destination"]: mount["Source"] for mount in mounts}
        top = folders.get(app) or self.podman("mount", name).ok().out.strip() + app
        self.storage = self.containers.path(folders.get(f"{app}/storage", f"{top}/storage"))
        self.jobs = laravel.Jobs(self.storage)

    def remove(self):
        self.podman("rm", "--force", "--time=0", self.name).ok()

    def push(self, name, php, *options):
        self.exec("php", "artisan", "job:push", name, f"--php={php}", *options).ok()

    def save_a_file(self):
        """Return what the job saw of the work of the image's entrypoint."""
        self.push("save", SAVE)
        return self.jobs.finished("save")["result"]

    def page(self):
        return eventually(lambda: self.exec("php", "-r", "readfile('http://127.0.0.1:8000');").out)

    def output(self):
        return self.podman("logs", self.name).err

    def exec(self, *command):
        return self.podman("exec", self.name, *command)

    def pass_probes(self, *probes):
        for probe in probes:
            eventually(lambda probe=probe: self.exec(*probe).code == 0)
        elsewhere = ("--env=QUEEN_SUPERVISOR_STATE_DIRECTORY=/none", "--env=APP_CONFIG_CACHE=/none")
        for probe in (probes[0], *probes[2:]):  # A pod's first two are the same command.
            assert self.podman("exec", *elsewhere, self.name, *probe).code == 1

    def finish_a_job_at_a_stop(self, uid, hook=None, state="/dev/shm/queen-supervisor"):
        """A hook must outlast the job, as the kubelet sends the image's stop signal after it."""
        self.push("long", ORPHAN, "--hold")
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
        # `podman wait` would take 20 s more for a container that shares its pod's processes.
        eventually(lambda: self.state("Running") == "false")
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
    listing = site.containers.run("--rm", "--entrypoint=sh", IMAGE, "-c", script)
    modes = listing.ok().out.splitlines()
    assert modes and all(re.fullmatch(r"0 .....-..-.", mode) for mode in modes)


def test_no_layer_holds_the_mirrors_login_or_a_file_of_the_checkout(site):
    site.build("beside-secrets").ok()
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
    assert workers.page() == "the web"


def run_the_service(workers, checkout, text, image=IMAGE):
    """Start a Compose file's service as Compose would, and return its health check."""
    (checkout / ".env").write_text(workers.dotenv)
    (spec,) = yaml.safe_load(text)["services"].values()
    options = {
        "--init": spec.pop("init"),
        "--user": spec.pop("user"),
        "--workdir": spec.pop("working_dir"),
        "--stop-signal": spec.pop("stop_signal"),
        "--stop-timeout": spec.pop("stop_grace_period")[:-1],
    }
    if "entrypoint" in spec:
        options["--entrypoint"] = json.dumps(spec.pop("entrypoint"))
    words = [f"{option}={value}" for option, value in options.items()]
    words += [f"--env={name}={value}" for name, value in spec.pop("environment").items()]
    for mount in spec.pop("volumes"):
        source = checkout / mount["source"] if mount["type"] == "bind" else mount["source"]
        mode = "ro" if mount.get("read_only") else "rw"
        words.append(f"--volume={source}:{mount['target']}:{mode}")
    workers.start(*CONFINED, *words, image, *spec.pop("command", ()))
    assert set(spec) == {"build", "restart", "healthcheck", "cap_drop", "security_opt"}
    return spec["healthcheck"]["test"][1:]


def compose_file(site, *words):
    return site.app.queen("service", "compose", "--app-dir", APP_DIR, *words).ok().out


def test_compose_keeps_a_jobs_file_and_log_across_a_restart(site, checkout, workers):
    printing, include, up = blocks(PAGE, "Compose")
    (checkout / "compose.yaml").write_text(include)
    (name,) = yaml.safe_load(site.sh(printing + up, checkout).ok().out)["include"]
    text = (checkout / name).read_text()
    # The image `app` is of the commit before this one.
    (checkout / "public/commit").write_text("new")
    build = yaml.safe_load(text)["services"]["queen-supervisor"]["build"]
    context = checkout / build["context"]
    options = (f"--target={build['target']}", *site.mirror())
    site.containers.build(context / "Dockerfile", context, "composed", *options).ok()

    healthcheck = run_the_service(workers, checkout, text, "composed")
    workers.pass_probes(healthcheck)
    assert workers.exec("cat", "public/commit").out == "new"
    assert workers.save_a_file() == ENTRYPOINT_SKIPPED
    workers.push("bad", "throw new Exception('no such ' . 'customer');")
    eventually(lambda: "no such customer" in workers.output())
    assert "cannot write" not in workers.output()
    workers.finish_a_job_at_a_stop(33)

    workers.podman("start", workers.name).ok()
    eventually(lambda: workers.exec(*healthcheck).code == 0)
    assert workers.exec("cat", "storage/app/invoice").out == "paid"
    assert "no such customer" in workers.exec("cat", "storage/logs/laravel.log").out


def test_compose_with_the_entrypoint_kept_and_the_storage_shared(site, checkout, workers):
    text = as_the_comments_show(compose_file(site))
    run_the_service(workers, checkout, text)
    assert workers.save_a_file() == ENTRYPOINT_RAN
    workers.finish_a_job_at_a_stop(33)
    workers.remove()
    run_the_service(workers, checkout, text)
    assert workers.exec("cat", "storage/app/invoice").out == "paid"
    workers.start(f"--volume=storage:{APP_DIR}/storage", APP)
    assert workers.page() == "paid"


def test_a_container_whose_user_cannot_write_storage_is_not_ready(site, checkout, workers, full):
    healthcheck = run_the_service(workers, checkout, compose_file(site, "--user", "82"))
    eventually(lambda: workers.exec("php", "artisan", "queen:supervisor", "--check").code == 0)
    result = workers.exec(*healthcheck)
    assert result.code == 1 and f"Uid 82 cannot write {APP_DIR}/storage, " in result.out
    assert f"uid 82 cannot write {APP_DIR}/storage, so jobs may lose" in workers.output()

    chown_tree(workers.storage, 82)
    (workers.storage / "lost+found").mkdir(0o700)  # A new disk has it, and it is root's.
    workers.exec(*healthcheck).ok()
    today = workers.exec("date", "-u", "+%F").out.strip()
    more = ("app/public", "framework/views", f"logs/laravel-{today}.log") if full else ()
    for name in ("logs/laravel.log", *more):
        (workers.storage / name).touch(0o644)
        result = workers.exec(*healthcheck)
        assert result.code == 1 and f"cannot write {APP_DIR}/storage/{name}\n" in result.out
        (workers.storage / name).unlink()

    with (checkout / ".env").open("a") as dotenv:
        dotenv.write("LARAVEL_STORAGE_PATH=/opt\n")
    result = workers.exec(*healthcheck)
    assert result.code == 1 and "cannot write /opt" in result.out


def run_the_pod(workers, text, *more):
    """Start a Deployment's pod as the kubelet would, and return its preStop hook."""
    pod = yaml.safe_load(text[text.index("# From") :])["spec"]["template"]["spec"]
    (spec,) = pod["containers"]
    user = "--user={runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    if pod["shareProcessNamespace"]:
        # As the pod's own init does, this one reaps, and ends the whole pod if it is signalled.
        workers.start("--init", user, '--entrypoint=["sleep", "infinity"]', PHP)
        more += (f"--pid=container:{workers.name}",)
    if "command" in spec:
        more += (f"--entrypoint={json.dumps(spec['command'])}",)
    assert "readOnlyRootFilesystem" not in spec["securityContext"]
    workers.start(
        *(user, *CONFINED, *more, *workers.variables),
        f"--workdir={spec['workingDir']}",
        f"--stop-timeout={pod['terminationGracePeriodSeconds']}",
        *(f"--env={entry['name']}={entry['value']}" for entry in spec["env"]),
        *(
            f"--volume={workers.work / m['name'] / m.get('subPath', '')}:{m['mountPath']}"
            for m in spec.get("volumeMounts", ())
        ),
        *(spec["image"], *spec.get("args", ())),
    )
    kinds = ("startupProbe", "livenessProbe", "readinessProbe")
    workers.pass_probes(*(spec[kind]["exec"]["command"] for kind in kinds))
    return spec["lifecycle"]["preStop"]["exec"]["command"]


def test_kubernetes(site, checkout, workers):
    hook = run_the_pod(workers, site.follow("Kubernetes", checkout).ok().out)
    assert workers.save_a_file() == ENTRYPOINT_SKIPPED
    assert (workers.storage / "app/invoice").read_text() == "paid"
    for lock in ('{"pid": 1}', '{"pid": -1}', ""):
        workers.exec("sh", "-c", 'echo "$0" > /tmp/supervisor.lock', lock).ok()
        elsewhere = "--env=QUEEN_SUPERVISOR_STATE_DIRECTORY=/tmp"
        assert workers.podman("exec", elsewhere, workers.name, *hook).code == 1
    workers.finish_a_job_at_a_stop(33, hook)


def test_a_pod_with_its_own_uid_init_state_directory_entrypoint_and_storage(site, work, workers):
    words = ("--image", IMAGE, "--app-dir", APP_DIR, "--user", UID, "--init", "/usr/bin/tini")
    text = site.app.queen("service", "kubernetes", *words, "--state-dir", "/run/state").ok().out
    (first,) = yaml.safe_load(text)["spec"]["template"]["spec"]["initContainers"]
    for name in ("state", "storage", "storage/app", "storage/logs"):
        (work / name).mkdir()
        (work / name).chmod(0o2777)  # A volume of a pod that has an fsGroup.
    options = ("--rm", f"--user={UID}", f"--volume={work}/state:/volume")
    site.containers.run(*options, f"--entrypoint={json.dumps(first['command'])}", IMAGE).ok()
    tini = "--volume=/usr/bin/tini-static:/usr/bin/tini:ro"
    hook = run_the_pod(workers, as_the_comments_show(text), tini)
    assert workers.save_a_file() == ENTRYPOINT_RAN
    workers.finish_a_job_at_a_stop(UID, hook, "/run/state")
    workers.remove()
    assert (work / "storage/app/invoice").read_text() == "paid"


def test_docker_alone(site, checkout, workers):
    (checkout / ".env").write_text(workers.dotenv)
    workers.adopt(site.follow("Docker alone", checkout, {"RUN_OPTIONS": workers.redis}))
    workers.finish_a_job_at_a_stop(33)


def test_a_build_on_an_existing_image_despite_its_dockerignore(site, checkout):
    (checkout / ".dockerignore").write_text("**/bin\n*.lock\n")
    failed = site.follow("On an existing image", checkout)
    assert failed.code != 0 and "COPY bin/queen" in failed.err
    with (checkout / ".dockerignore").open("a") as file:
        file.write(blocks(PAGE, "Prepare the app")[-1])
    site.follow("On an existing image", checkout).ok()


def on_stage(site, stage):
    return stage.replace("\n", " AS app\n", 1) + site.dockerfile()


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
    result = site.build("wrong", text=on_stage(site, base))
    assert result.code != 0 and re.search(f"^[\\w:' -]*{words}", result.err, re.M), result.err


def test_a_config_that_was_cached_too_early_fails_the_build_with_the_fix(site):
    def build(first):
        base = f"FROM {APP}\n{first}\nRUN php artisan config:cache\n"
        return site.build("cached", text=on_stage(site, base))

    failed = build("")
    assert failed.code != 0
    build(re.search("^error: .* add the line (.*) before it", failed.err, re.M)[1]).ok()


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
    merged = {key: document[key] | more for key, more in json.loads(scripts).items()}
    edit_json(checkout / "composer.json", **merged)
    laravel.composer(checkout, "update", "--lock", "--no-install", "--no-scripts")
    assert "ext-pcntl" in json.loads((checkout / "composer.lock").read_text())["platform"]
    chown_tree(checkout, UID)
    site.containers.run(
        *("--rm", f"--user={UID}", f"--volume={checkout}:/tmp/build", "--workdir=/tmp/build"),
        *(f"--volume={site.release.path}:/mirror:ro", "--env=HOME=/tmp"),
        "--env=QUEEN_SUPERVISOR_RELEASE_BASE_URL=/mirror",
        *(PYTHON, "sh", "-ec", "composer install --no-dev; composer run-script compile"),
    ).ok()
    command = json.dumps(shlex.split(yaml.safe_load(procfile)["worker"]))
    workers.start(
        *("--init", "--stop-signal=TERM", f"--user={UID}", *workers.variables),
        *(f"--volume={checkout}:/app", "--workdir=/app", f"--entrypoint={command}", PHP),
        app="/app",
    )
    workers.finish_a_job_at_a_stop(UID, state="/tmp/queen")


def test_an_images_export_is_verified_outside_it(site, work):
    assert identity() in site.follow("Verify an image", work).ok().out
    assert list(work.iterdir()) == []


def test_an_image_with_no_engine_fails_that_check(site):
    """As typed in the app's folder, by a shell that goes on after an error."""
    script = blocks(PAGE, "Verify an image")[0].replace("create workers", f"create {APP}")
    result = site.sh(f"set +e\n{script}")
    assert result.code != 0 and "[unavailable.not_installed]" in result.err
    assert site.containers.podman("ps", "--all", "--quiet").ok().out == ""
