"""The import rules, and the package as users get it."""

import ast
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from packaging.requirements import Requirement

from queen_installer.bin_queen.archive import LIBRARIES
from support.app import snapshot
from support.needs import PROJECT
from support.source import commit_all, copy_of_the_source, make_dist

PIP = {"PYTHONWARNINGS": None}  # Its deprecations are not ours.
INSTALLERS = {
    "click",
    "httpx",
    "sigstore",
    "sigstore_models",
    "cryptography",
    "platformdirs",
    "truststore",
    "tuf",
}
SHARED = {"queen_manifests", "queen_host", "queen_app", "queen_launcher"}
MAY_IMPORT = {
    "manifests": {"queen_manifests"},
    "launcher": SHARED,
    "installer": {*SHARED, "queen_installer", *INSTALLERS},
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_it_may(layer):
    imported = set()
    for file in (PROJECT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names <= MAY_IMPORT[layer]


def test_slow_libraries_load_only_for_the_step_that_needs_them(app, release):
    def loaded(*arguments):
        trace = app.queen(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).ok().err
        names = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
        return names & {"httpcore", "httpx", "sigstore", "cryptography", "tuf"}

    assert loaded("--help") == set()
    assert loaded("supervisor-install", *release.pinned) == set()
    assert loaded("supervisor-install", *release.signed) >= {"sigstore"}
    app.queen("lock", *release.signed).ok()
    assert loaded("supervisor-install", *release.signed, "--force") == set()


def test_make_dist_gives_the_same_bytes_from_any_copy(work, monkeypatch):
    first = make_dist(work / "first")
    source = copy_of_the_source(work)
    subprocess.run(["chmod", "-R", "g+w", source], check=True)
    (source / "launcher/queen_launcher/__pycache__").mkdir()
    (source / "launcher/queen_launcher/__pycache__/main.pyc").touch()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1800000000")
    assert snapshot(make_dist(work / "second", source)) == snapshot(first)


def test_pip_finds_our_wheel_by_the_requirements_and_refuses_a_changed_one(app, work):
    dist = make_dist(work / "dist")
    text = (dist / "requirements.txt").read_text()
    assert "://" not in text and "index" not in text
    # Only our own line, as the others would need a registry.
    (dist / "ours.txt").write_text("\n".join(re.findall("^(?:--|queen).*", text, re.MULTILINE)))
    pip = (sys.executable, "-m", "pip", "download", "--no-index", "--no-deps", "-r")
    app.run(*pip, dist / "ours.txt", "--dest", "good", env=PIP).ok()
    (wheel,) = dist.glob("*.whl")
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    result = app.run(*pip, dist / "ours.txt", "--dest", "bad", env=PIP)
    assert result.code == 1 and "DO NOT MATCH THE HASHES" in result.err


@pytest.mark.parametrize("python", ["3.10", "3.14"])
@pytest.mark.parametrize(("system", "machine"), [("darwin", "x86_64"), ("linux", "aarch64")])
def test_the_pins_meet_pyproject(python, system, machine):
    host = {"python_full_version": f"{python}.0", "sys_platform": system}

    def wanted(lines):
        found = map(Requirement, lines)
        facts = host | {"platform_machine": machine}
        return [one for one in found if not one.marker or one.marker.evaluate(facts)]

    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    for file, ranges in (
        ("run.txt", project["project"]["dependencies"]),
        ("build.txt", project["build-system"]["requires"]),
    ):
        text = (PROJECT / "pins" / file).read_text()
        hashed = re.findall(r"^(\w.*) \\\n +--hash=sha256:", text, re.MULTILINE)
        assert len(hashed) == text.count("==") - len(re.findall(" == ", text))
        pins = {pin.name: str(pin.specifier).lstrip("=") for pin in wanted(hashed)}
        for requirement in wanted(ranges):
            assert pins[requirement.name] in requirement.specifier, "Run `make pins`."


def test_a_version_of_the_tool_fixes_the_version_of_each_package_in_bin_queen():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert {f"{name}=={it}" for name, it in LIBRARIES.items()} <= set(project["dependencies"])


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_works_outside_the_checkout(app, work, release, way):
    source = copy_of_the_source(work)
    if way == "wheel":
        (package,) = make_dist(work / "dist", source).glob("*.whl")
    else:
        package = f"git+{source.as_uri()}@{commit_all(app, source)}"
    site = work / "site"
    offline = ("--no-index", "--no-deps", "--no-build-isolation")
    app.run(sys.executable, "-m", "pip", "install", *offline, "-t", site, package, env=PIP).ok()
    shutil.rmtree(source)
    assert (site / "queen_manifests/schemas/lock.schema.json").exists()

    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    where = app.run(sys.executable, "-c", "import queen_release as r; print(r.__file__)", env=env)
    assert where.out.startswith(str(site))
    app.run(site / "bin/queen-release", "rehearse", env=env).ok()
    app.run(site / "bin/queen", "vendor", env=env).ok()
    app.run(site / "bin/queen", "init", *release.signed, env=env).ok()
    app.queen("lock", "--check").ok()  # However it was installed, it writes the same bin/queen.
