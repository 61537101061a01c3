"""The import rules, and the package as users get it."""

import ast
import shutil
import sys
import sysconfig

import pytest

from support import needs
from support.needs import PROJECT

INSTALLERS = {
    "click",
    "httpx",
    "sigstore",
    "sigstore_models",
    "cryptography",
    "platformdirs",
    "truststore",
    "tenacity",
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
    assert imported - sys.stdlib_module_names == MAY_IMPORT[layer]


def test_slow_libraries_load_only_for_the_step_that_needs_them(app, release):
    def loaded(*arguments):
        trace = app.queen(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).ok().err
        names = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
        return names & {"httpx", "sigstore", "cryptography", "tuf"}

    assert loaded("--help") == set()
    assert loaded("supervisor-install", *release.pinned) == set()
    assert loaded("supervisor-install", *release.signed) >= {"sigstore"}
    assert loaded("supervisor-install", *release.signed) == set()


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_works_outside_the_checkout(app, work, way):
    source = work / "source"
    shutil.copytree(
        PROJECT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "tests")
    )
    if way == "wheel":
        app.run(sys.executable, "-m", "build", "--no-isolation", "--outdir", work, source).ok()
        (package,) = work.glob("*.whl")
    else:
        git = (
            needs.program("git"),
            "-C",
            source,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.test",
        )
        for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            app.run(*git, *command).ok()
        package = f"git+{source.as_uri()}"
    site = work / "site"
    offline = ("--no-index", "--no-deps", "--no-build-isolation")
    app.run(sys.executable, "-m", "pip", "install", *offline, "--target", site, package).ok()
    shutil.rmtree(source)
    assert (site / "queen_manifests/schemas/lock.schema.json").exists()

    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    where = app.run(sys.executable, "-c", "import queen_release as r; print(r.__file__)", env=env)
    assert where.out.startswith(str(site))
    app.run(site / "bin/queen-release", "rehearse", env=env).ok()
    app.run(site / "bin/queen", "vendor", env=env).ok()
