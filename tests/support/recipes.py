"""The four ways to deploy, each driven by the commands on its own page of the docs."""

import contextlib
import json
import re
import shlex

from support import laravel, needs, sample_master
from support.app import eventually, finish
from support.publisher import NATIVE

ORIGIN = "/srv/origin"


def blocks(page, heading):
    """Return the text of the code blocks under a heading."""
    text = (needs.PROJECT / "docs" / page).read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.M | re.S)[1]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.M | re.S)


def commands_in(text):
    return re.findall(r"`([^`]+)`", text)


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

    def dotenv(self, name):
        return f"APP_NAME={name}\nQUEEN_SUPERVISOR_RELEASE_BASE_URL={self.source}\n"


class Layout:
    """A site on the host. `deploy` and `roll_back` return the running script."""

    manager, user, worker, site = "systemd", "", "", "/srv/shop"
    shared = "/srv/shop/shared"
    page, queen = "", "bin/queen"

    def __init__(self, host, developer, name="shop"):
        self.host, self.developer, self.name, self.count = host, developer, name, 0
        self.service = "queen-supervisor"
        self.jobs = laravel.Jobs(host.path(self.shared) / "storage")

    @property
    def live(self):
        return f"{self.site}/current"

    def script(self, heading):
        return blocks(self.page, heading)[0]

    def sh(self, script, user=None):
        return self.host.sh(script, user or self.user, self.live)

    def release(self):
        """Return the name that a rollback takes."""
        return self.sh("basename $(pwd -P)").ok().out.strip()

    def set_up(self, user=None):
        """Follow the page, and the hints that it says to follow. Return the hints' codes."""
        user, stops = user or self.user, []
        done = self.host.sh(script := self.script("Set up"), user)
        while done.code and len(stops) < 3:
            stops.append(re.search(r"\[([a-z_.]+)\]\nhint", done.err)[1])
            if stops[-1] == "service.paste":
                self.paste(done.out[done.out.index("; From") :])
            else:
                assert stops[-1] == "service.config_cache", done.err
                self.host.sh("\n".join(commands_in(done.err.partition("\nhint:")[2])), user).ok()
            done = self.host.sh(script.splitlines()[-1], user, self.live)
        assert "Ready: " in done.ok().out
        return stops

    def roll_back(self, previous):
        return self.host.start(self.script("Roll back"), self.user, env={"PREVIOUS": previous})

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

    def _share(self, owner):
        self.host.sh(
            f"mkdir -p {self.site}/releases {self.shared}; cp -r {ORIGIN}/storage {self.shared}\n"
            f"printf %s {shlex.quote(self.developer.dotenv(self.name))} > {self.shared}/.env\n"
            f"chown -R {owner}: {self.site}"
        ).ok()

    def _new_release(self):
        self.count += 1
        path = f"{self.site}/releases/{self.count}"
        link = f"rm -r {path}/storage; ln -s {self.shared}/storage {self.shared}/.env {path}"
        switch = f"ln -s {path} {self.site}/next; mv -T {self.site}/next {self.live}"
        return path, f"git clone -q {ORIGIN} {path}; {link}", switch


def _without_queen(script):
    """A first deploy, from before the page was followed."""
    return "\n".join(line for line in script.splitlines() if "queen supervisor" not in line)


class Forge(Layout):
    page, manager, user, worker = "deploy-forge.md", "supervisord", "forge", "forge"

    def __init__(self, host, developer, name="shop"):
        self.site = self.shared = f"/home/forge/{name}.example"
        super().__init__(host, developer, name)
        self.service = f"daemon-{name}"
        if not host.path("/home/forge").exists():
            host.add_user("forge")
            host.start_supervisord()
        self._share("forge")
        host.sh(f"chmod -R 775 {self.shared}/storage").ok()
        host.sh(_without_queen(self._deploy_script()), "forge").ok()

    def script(self, heading):
        return super().script(heading).replace("shop.example", f"{self.name}.example")

    def deploy(self):
        return self.host.start(self._deploy_script(), "forge")

    def paste(self, program):
        program = re.sub(r"\[program:.*", f"[program:{self.service}]", program)
        self.host.write(f"/etc/supervisor/conf.d/{self.service}.conf", program)
        self.host.sh("supervisorctl update").ok()

    def _deploy_script(self):
        path, create, switch = self._new_release()
        script = self.script("Deploy").replace("$CREATE_RELEASE()", create)
        variables = f"FORGE_RELEASE_DIRECTORY={path} FORGE_COMPOSER=composer FORGE_PHP=php\n"
        return variables + script.replace("$ACTIVATE_RELEASE()", switch)


class Deployer(Layout):
    page, user, worker = "deploy-deployer.md", "deploy", "www-data"

    def __init__(self, host, developer):
        super().__init__(host, developer)
        host.add_user("deploy")
        host.add_user("admin", sudo=True)
        self._share("deploy")
        host.sh(_without_queen(self._deploy_script()), "deploy").ok()
        host.write("/etc/sudoers.d/queen", self.script("Let the deploy user restart the workers"))

    def set_up(self):
        return super().set_up("admin")

    def deploy(self):
        return self.host.start(self._deploy_script(), "deploy")

    def roll_back(self, previous):
        switch = f"ln -s releases/{previous} next; mv -T next current\n"
        return self.host.start(switch + self._hook("rollback"), "deploy", self.site)

    def _deploy_script(self):
        """Deployer's own steps, with the page's hooks between them."""
        path, create, switch = self._new_release()
        acl = "-m u:www-data:rwX -m u:deploy:rwX storage/ bootstrap/cache"
        steps = [
            f"{create}; cd {path}",
            f"setfacl -L -R {acl} || true; setfacl -dL -R {acl} || true",
            "composer install --no-dev --no-interaction",
            self._hook("deploy:vendors").replace("{{release_path}}", path),
            "php artisan config:cache",
            switch,
            self._hook("deploy:symlink"),
        ]
        return "\n".join(steps)

    def _hook(self, after):
        recipe = self.script("Deploy")
        task = re.search(rf"after\('{after}', '(.*)'\)", recipe)[1]
        command = re.search(rf"task\('{task}'.*\n\s*run\('(.*)'\)", recipe)[1]
        return command.replace("{{current_path}}", self.live)


class Artifact(Layout):
    page, user, worker = "deploy-artifact.md", "root", "www-data"

    def __init__(self, host, developer):
        super().__init__(host, developer)
        host.add_user("ci")
        self._share("root")
        host.sh(f"chown -R www-data: {self.shared}/storage").ok()
        host.write(f"{self.shared}/.env", "APP_NAME=shop\n")  # It names no source.
        host.sh(self._unpack()).ok()

    def deploy(self):
        return self.host.start(self._unpack() + self.script("Deploy"))

    def _unpack(self):
        self.count += 1
        build = self.script("Build").replace("linux-amd64", NATIVE)
        clone = f"rm -rf build; git clone -q {ORIGIN} build; cd build\n"
        env = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": self.developer.source}
        self.host.sh(clone + build, "ci", "/home/ci", env).ok()
        self.host.sh("mv /home/ci/shop.tar.gz /srv; rm -r /home/ci/build").ok()
        return f"RELEASE={self.count}\n{self.script('Unpack')}"


class GitPull(Layout):
    page, user, worker, queen = "deploy-git.md", "shop", "shop", "queen"
    shared = live = "/srv/shop"

    def __init__(self, host, developer):
        super().__init__(host, developer)
        host.add_user("shop", sudo=True)
        host.sh(f"git clone -q {ORIGIN} {self.site}").ok()
        host.write(f"{self.site}/.env", developer.dotenv("shop"))
        host.sh(f"chown -R shop: {self.site}").ok()

    def deploy(self):
        return self.host.start(self.script("Deploy"), "shop")

    def release(self):
        return self.sh("git rev-parse HEAD").ok().out.strip()
