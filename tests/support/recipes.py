"""The ways to deploy, each driven by the commands on its own page of the docs.

A page marks each example where it stands, with `test=NAME` after the code block's language.
"""

import contextlib
import json
import re
import shlex
import textwrap
from pathlib import Path

from support import laravel, needs, sample_master
from support.app import eventually, finish
from support.publisher import NATIVE

ORIGIN = "/srv/origin"
# The admin's machine and the server are one host here.
SSH = 'scp() { cp "$1" ~; }; ssh() { shift 2; cd; "$@"; }\n'
# As the app's owner, or a job, could replace it. Whoever runs it leaves /tmp/ran-as-USER.
RECORD_WHO_RUNS_BIN_QUEEN = """rm bin/queen
printf '#!/bin/sh\\ntouch /tmp/ran-as-$(id -un)\\nexec /usr/local/bin/queen "$@"\\n' > bin/queen
chmod 755 bin/queen"""


def blocks(page, heading):
    """Return the text of the code blocks under a heading."""
    text = (needs.PROJECT / "docs" / page).read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.M | re.S)[1]
    return re.findall(r"^```\w[^\n]*\n(.*?)^```", section, re.M | re.S)


def example(page, name):
    """Return the text of the one code block that is marked `test=NAME`."""
    text = (needs.PROJECT / "docs" / page).read_text()
    (found,) = re.findall(rf"^ *```\w+ test={name}\n(.*?)^ *```", text, re.M | re.S)
    return textwrap.dedent(found)


def commands_in(text):
    return re.findall(r"`([^`]+)`", text)


def without_error(result):
    assert "error:" not in result.ok().out + result.err, result.out + result.err
    return result


def problems(site, user="root"):
    result = site.sh("queen doctor --json", user)
    found = {f["code"]: f["fix"] for f in result.json["findings"] if f["status"] == "problem"}
    assert result.code == bool(found)
    return found


def follow(site, fix):
    """Run each command of a fix. A `KEY=value` is a line for the file that it names."""
    for command in commands_in(fix):
        if fix.startswith(f"Set `{command}` under "):
            section, _, file = fix.split()[3:6]
            with site.host.path(file.rstrip(".")).open("a") as definition:
                definition.write(f"{section}\n{command}\n")
        else:
            site.sh(command, "root").ok()


class Developer:
    """Commits to the app's repository, which is on the host so that it can be cloned."""

    def __init__(self, host, publisher, start="init"):
        """`start` is "init", "nothing", or "pin": no signature and no zip, which is quickest."""
        self.host, self.publisher, self.path = host, publisher, host.path(ORIGIN)
        self.source = f"{publisher.path}/v{{version}}"
        host.env["QUEEN_SUPERVISOR_TRUSTED_ROOT"] = publisher.trusted_root
        host.sh("git config --system safe.directory '*'").ok()
        laravel.checkout(self.path)
        release = publisher.release(binary=sample_master.engine())
        if start == "pin":
            release.bundle.unlink()
        script = {
            "init": f"queen init --base-url {self.source}",
            "pin": f"queen lock --base-url {self.source} --manifest-sha256 {release.pin}\n"
            "mkdir bin; ln -s /usr/local/bin/queen bin",
            "nothing": "",
        }
        self.commit(f"git init -q\n{script[start]}")

    def commit(self, script=""):
        who = "-c user.name=test -c user.email=test@localhost"
        script += f"\ngit add -A; git {who} commit -q --allow-empty -m change"
        self.host.sh(script, cwd=ORIGIN).ok()

    def upgrade_engine(self, version, *, locks=True):
        self.publisher.release(version, binary=sample_master.engine(version))
        laravel.set_engine(self.path, version)
        self.commit(f"queen lock --base-url {self.source}" if locks else "")

    def break_the_configuration(self):
        self.commit("""sed -i "s/env('QUEUE_TIMEOUT', 60)/600/" config/queen.php""")

    def configure(self, **defaults):
        laravel.configure(self.path, **defaults)
        self.commit()

    def spoil_the_workers(self, **defaults):
        """A worker must get to fail within two heartbeats, which are otherwise 0.1 s each."""
        self.configure(QUEUE_POLL_INTERVAL=1, **defaults)

    def revert(self):
        self.commit("git revert --no-commit HEAD")

    def dotenv(self, name):
        return f"APP_NAME={name}\nQUEEN_SUPERVISOR_RELEASE_BASE_URL={self.source}\n"


class Layout:
    """A site on the host. `deploy` and `roll_back` return the running script.

    With `names_state`, its .env has had the page's state directory since before the first deploy.
    Otherwise `set_up` adds it. A `first` deploy is the one that the page has before the service.
    """

    manager, user, worker, site = "systemd", "", "", "/srv/shop"
    shared, releases = "/srv/shop/shared", "releases"
    page, queen = "", "bin/queen"

    def __init__(self, host, developer, name="shop", *, names_state=False):
        self.host, self.developer, self.name, self.count = host, developer, name, 0
        self.service, self.names_state = "queen-supervisor", names_state
        self.jobs = laravel.Jobs(host.path(self.shared) / "storage")
        self.php = "php8.4" if host.path("/usr/local/bin/php8.4").exists() else "php"

    @property
    def live(self):
        return f"{self.site}/current"

    def script(self, heading):
        return self._for_this_site(blocks(self.page, heading)[0])

    def example(self, name):
        return self._for_this_site(example(self.page, name))

    def sh(self, script, user=None):
        return self.host.sh(script, user or self.user, self.live)

    def release(self):
        """Return the name that a rollback takes."""
        return self.sh("basename $(pwd -P)").ok().out.strip()

    def set_up(self, user=None):
        """Install the service as the page says. No step may fail, or print an error."""
        env_file = shlex.quote(f"{self.live}/.env")
        if not self.names_state and self.sh(f"grep -q STATE_DIRECTORY {env_file}").code:
            self.sh(f"printf %s {shlex.quote(self._state_line())} >> {env_file}").ok()
            self.sh("[ ! -e bootstrap/cache/config.php ] || php artisan config:cache").ok()
        assert "Ready: " in without_error(self._install_service(user or self.user)).out

    def roll_back(self, previous):
        return self.host.start(self.example("rollback"), self.user, env={"PREVIOUS": previous})

    def control(self, action):
        if self.manager == "systemd":
            return self.host.start(f"systemctl {action} {self.service}")
        return self.host.start(f"supervisorctl {action} '{self.service}:*'")

    @property
    def state_dir(self):
        named = re.search("STATE_DIRECTORY=(.*)", self.host.path(f"{self.shared}/.env").read_text())
        return named[1] if named else f"{self.shared}/storage/queen-supervisor"

    def status(self):
        return json.loads(self.host.path(f"{self.state_dir}/status.json").read_text())

    def wait_for_a_drain(self):
        eventually(lambda: self.status()["state"] != "running", 60)

    def push(self, name, *options):
        self.sh(shlex.join(["php", "artisan", "job:push", name, *options]), self.worker).ok()

    def run_job(self, name, php="return null;"):
        self.push(name, f"--php={php}")
        return self.jobs.finished(name)

    @contextlib.contextmanager
    def job_in_flight(self, name):
        """Inside, begin something that stops the master. The job ends once a drain has begun."""
        self.push(name, "--hold")
        self.jobs.started(name)
        yield
        self.wait_for_a_drain()
        assert not self.jobs.records(name, "finished")
        self.jobs.let_finish(name)
        self.jobs.finished(name)

    def require_once(self, name):
        """A job that Redis still holds would run again after its retry_after."""
        held = f"redis-cli exists {self.name}:queues:default{{,:reserved,:delayed}}"
        eventually(lambda: self.host.sh(held).out == "0\n", 5)
        assert self.jobs.ran_once(name)

    def across(self, name, begin):
        """Do something with a job in flight, which must run exactly once."""
        with self.job_in_flight(name):
            process = begin()
        done = finish(process).ok()
        self.require_once(name)
        return done

    def _install_service(self, user):
        return self.host.sh(self.example("service"), user)

    def _deploy_first(self):
        without_error(finish(self.deploy(first=True)))

    def _restart(self, first):
        return "" if first else self.example("restart")

    def _for_this_site(self, text):
        """The sample app has no database, so its migrations only say that they ran."""
        text = re.sub(r".*artisan migrate.*", "echo Migrated.", text).replace("php8.4", self.php)
        return re.sub(r"shop(?=\.example)|(?<=queen-)shop", self.name, text)

    def _state_line(self):
        return re.search(".*STATE_DIRECTORY=.*\n", self.example("env"))[0]

    def _dotenv(self):
        return self.developer.dotenv(self.name) + (self._state_line() if self.names_state else "")

    def _share(self, owner):
        self.host.sh(
            f"mkdir -p {self.site}/{self.releases} {self.shared}\n"
            f"cp -r {ORIGIN}/storage {self.shared}\n"
            f"printf %s {shlex.quote(self._dotenv())} > {self.shared}/.env\n"
            f"chown -R {owner}: {self.site}"
        ).ok()

    def _clone(self, owner):
        self.host.sh(f"git clone -q {ORIGIN} {self.site}").ok()
        self.host.write(f"{self.site}/.env", self._dotenv())
        self.host.sh(f"chown -R {owner}: {self.site}").ok()

    def _new_release(self):
        self.count += 1
        path = f"{self.site}/{self.releases}/{self.count}"
        link = f"rm -r {path}/storage; ln -s {self.shared}/storage {self.shared}/.env {path}"
        switch = f"ln -s {path} {self.site}/next; mv -T {self.site}/next {self.live}"
        return path, f"git clone -q {ORIGIN} {path}; {link}", switch


class Forge(Layout):
    page, manager, user, worker = "deploy-forge.md", "supervisord", "forge", "forge"

    def __init__(self, host, developer, name="shop", **how):
        self.site = self.shared = f"/home/forge/{name}.example"
        super().__init__(host, developer, name, **how)
        self.service = f"daemon-{name}"
        if not host.path("/home/forge").exists():
            host.add_user("forge")
            host.start_supervisord()
        self._share("forge")
        host.sh(f"chmod -R 775 {self.shared}/storage").ok()
        self._deploy_first()

    def deploy(self, *, first=False):
        path, create, switch = self._new_release()
        script = self.example("deploy").replace("$CREATE_RELEASE()", create)
        script = script.replace("$ACTIVATE_RELEASE()", switch)
        return self._run(f"FORGE_RELEASE_DIRECTORY={path}", script + self._restart(first))

    def paste(self, program):
        program = re.sub(r"\[program:.*", f"[program:{self.service}]", program)
        self.host.write(f"/etc/supervisor/conf.d/{self.service}.conf", program)
        self.host.sh("supervisorctl update").ok()

    def _install_service(self, user):
        self.paste(without_error(self.host.sh(self.example("print"), user)).out)
        return self.sh(self.example("service"), user)

    def _run(self, variables, script):
        variables += f" FORGE_COMPOSER=composer FORGE_PHP={self.php}"
        return self.host.start(f"{variables}\n{script}", "forge")


class ForgeInPlace(Forge):
    """A site without zero-downtime deployment."""

    @property
    def live(self):
        return self.site

    def deploy(self, *, first=False):
        rest = self.example("deploy").partition("$FORGE_RELEASE_DIRECTORY\n")[2]
        script = self.example("in-place") + rest.replace("$ACTIVATE_RELEASE()", "")
        variables = f"FORGE_SITE_PATH={self.site} FORGE_SITE_BRANCH=HEAD"
        return self._run(variables, script + self._restart(first))

    def release(self):
        return self.sh("git rev-parse HEAD").ok().out.strip()

    def roll_back(self, previous):
        script = example(GitPull.page, "rollback").replace(GitPull.site, self.site)
        return self.host.start(script, self.user, env={"PREVIOUS": previous})

    def _for_this_site(self, text):
        return super()._for_this_site(text).replace("/current", "")

    def _share(self, owner):
        self._clone(owner)


class Ploi(Layout):
    """Each release begins as a copy of the live one, with its storage and its .env."""

    page, manager, user, worker = "deploy-ploi.md", "supervisord", "ploi", "ploi"
    live, shared = "/home/ploi/shop.example", "/home/ploi/records"

    def __init__(self, host, developer, **how):
        super().__init__(host, developer, **how)
        host.add_user("ploi", sudo=True)
        host.start_supervisord()
        # The test follows jobs from one release to the next, so only their records are shared.
        host.sh(
            f"git clone -q {ORIGIN} {self.live}-deploy/1000; cd {self.live}-deploy/1000\n"
            f"ln -s $PWD {self.live}; printf %s {shlex.quote(self._dotenv())} > .env\n"
            f"mkdir -p {self.shared}/storage; mv storage/app storage/logs {self.shared}/storage\n"
            f"ln -s {self.shared}/storage/* storage",
            "ploi",
        ).ok()
        self._deploy_first()

    @property
    def state_dir(self):
        return self.sh("sed -n 's/.*STATE_DIRECTORY=//p' .env").ok().out.strip()

    def deploy(self, *, first=False):
        self.count += 1
        path = f"{self.live}-deploy/{1000 + self.count}"
        copy = f"cp -a {self.live}/ {path}; rm -f {path}/bootstrap/cache/config.php\n"
        switch = f"ln -s {path} ~/next; mv -T ~/next {self.live}\n"
        script = copy + self.example("deploy") + switch + self._restart(first)
        variables = {"SITE_DIRECTORY": self.live, "SITE_COMPOSER": "composer", "SITE_PHP": self.php}
        return self.host.start(script.format(RELEASE=path, BRANCH="HEAD", **variables), "ploi")


class Deployer(Layout):
    """`deployer.php` runs the page's block between Deployer's own steps."""

    page, user, worker = "deploy-deployer.md", "deploy", "www-data"
    _ROLLBACK = """cd /srv/shop; live=$(basename $(readlink current)); n=$((live - 1))
        while [ -f releases/$n/BAD_RELEASE ]; do n=$((n - 1)); done
        ln -s releases/${PREVIOUS:-$n} next; mv -T next current; touch releases/$live/BAD_RELEASE"""

    def __init__(self, host, developer, **how):
        super().__init__(host, developer, **how)
        self.block = self.example("deploy")
        host.add_user("deploy")
        host.add_user("admin", sudo=True)
        self._share("deploy")
        host.write("/etc/sudoers.d/queen", self.example("sudoers"))
        self._deploy_first()

    def deploy(self, *, first=False):
        path, create, _ = self._new_release()
        acl = "-m u:www-data:rwX -m u:deploy:rwX storage/ bootstrap/cache"
        tasks = {
            "deploy:prepare": f"{create}; ln -sfn {path} {self.site}/release; cd {path}\n"
            f"setfacl -L -R {acl} || true; setfacl -dL -R {acl} || true",
            "deploy:vendors": f"cd {path}; composer install --no-dev --no-interaction",
            "artisan:config:cache": f"cd {path}; php artisan config:cache",
            "artisan:migrate": "echo Migrated.",
            "deploy:symlink": f"mv -T {self.site}/release {self.live}",
        }
        return self._dep("deploy", tasks, {"OPTIONS": "first_deploy=true" * first})

    def roll_back(self, previous=""):
        return self._dep("rollback", {}, {"PREVIOUS": previous})

    def _install_service(self, _):
        """The developer's repository stands in for the admin's machine."""
        return self.host.sh(SSH + self.example("service"), "admin", ORIGIN)

    def _dep(self, command, tasks, env=None):
        tasks = [f"{name}={text}" for name, text in (tasks | {"rollback": self._ROLLBACK}).items()]
        words = ["php", str(Path(__file__).with_name("deployer.php")), self.block, command, *tasks]
        return self.host.start(shlex.join(words), "deploy", "/home/deploy", env)


class Artifact(Layout):
    page, user, worker = "deploy-artifact.md", "root", "www-data"

    def __init__(self, host, developer, **how):
        super().__init__(host, developer, **how)
        host.add_user("ci")
        self._share("root")
        host.sh(f"chown -R www-data: {self.shared}/storage").ok()
        self._deploy_first()

    def deploy(self, *, first=False):
        self.count += 1
        build = self.example("build").replace("linux-amd64", NATIVE)
        clone = f"rm -rf build; git clone -q {ORIGIN} build; cd build\n"
        env = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": self.developer.source}
        self.host.sh(clone + build, "ci", "/home/ci", env).ok()
        self.host.sh("mv /home/ci/shop.tar.gz /srv; rm -r /home/ci/build").ok()
        script = self.example("deploy") + self._restart(first)
        return self.host.start(f"RELEASE={self.count}\n{script}")

    def _dotenv(self):
        """It names no source."""
        return f"APP_NAME=shop\n{self._state_line() * self.names_state}"


class GitPull(Layout):
    """Only cloned, unless it `names_state`: then it has had its first deploy too."""

    page, user, worker = "deploy-git.md", "shop", "shop"
    shared = live = "/srv/shop"

    def __init__(self, host, developer, **how):
        super().__init__(host, developer, **how)
        host.add_user("shop", sudo=True)
        self._clone("shop")
        if self.names_state:
            self._deploy_first()

    def deploy(self, *, first=False):
        return self.host.start(self.example("deploy") + self._restart(first), "shop")

    def release(self):
        return self.sh("git rev-parse HEAD").ok().out.strip()
