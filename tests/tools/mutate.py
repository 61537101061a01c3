"""Take out each check of the launcher and the trust code in turn, and see a test fail.

Run it with `make mutate`, or name parts of paths or of mutants as arguments. A mutant forces one
condition, or one operand of `and` or `or`, or drops one call. The tests first run against a copy
that notes where each mutant would make a difference, so each then faces only those tests.

A mutant that no test kills fails the run, unless harmless_mutants.toml says why it is harmless.
"""

import ast
import collections
import contextlib
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[2]
LAYERS = ("manifests", "launcher", "installer", "release")
TARGETS = (
    "launcher/*/*.py",
    "manifests/queen_manifests/*.py",
    *(
        f"installer/queen_installer/{name}.py"
        for name in (
            *("trust/*", "trust_root/*", "payload/*", "install/*", "audit/*", "cache", "obtain"),
            *("lockfile", "release_owner", "disk/handover", "fetch/logins", "portable/place"),
            *("image/export", "service/preflight", "service/site_state"),
        )
    ),
)
SUITE = (
    *(f"tests/{name}" for name in ("manifests", "app", "launcher", "installer", "commands")),
    *(f"tests/images/test_{name}.py" for name in ("init", "export")),
    "tests/service/test_install.py",
    *(f"tests/reliability/test_{name}.py" for name in ("limits", "races")),
)
# A mutant faces only this many of the tests that it affects, the likeliest first.
MOST_TESTS = 60
# Calls that decide nothing. Every descriptor is close-on-exec, and the process is short-lived.
NO_CHECKS = (".close", "verbose.say")

# Put in each module of the copy. It needs nothing else, because the vendored launcher has it too.
PROBE = """
def _probe(mutant, value, forced):
    if value is not forced and mutant not in _probed:
        import os
        _probed.add(mutant)
        try:
            fd = os.open(LOG, os.O_WRONLY | os.O_APPEND)
        except OSError:
            return value
        os.write(fd, b"%d\\n" % mutant)
        os.close(fd)
    return value
_probed = set()
"""
# A pytest plugin that gives each test the notes that were made while it ran.
PLUGIN = """
import json, sys, pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when != "teardown":
        with open(LOG, "r+") as log, open(LOG + ".json", "a") as out:
            if report.passed:
                record = [item.nodeid, call.when, call.duration, log.read().split()]
                print(json.dumps(record), file=out)
            log.truncate(0)
        for module in list(sys.modules.values()):
            if getattr(module, "__name__", "").startswith("queen_"):
                getattr(module, "_probed", set()).clear()
    return report
"""


class Mutant(NamedTuple):
    file: str
    node: int  # its place in ast.walk
    forced: bool | None  # None drops a call
    name: str


def mutants_of(file):
    nodes = list(ast.walk(ast.parse((PROJECT / file).read_text())))
    places, functions = {node: place for place, node in enumerate(nodes)}, {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            functions |= dict.fromkeys(ast.walk(node), node.name)
    for node in filter(functions.get, nodes):
        for changed, forced in changes(node):
            what = f"{ast.unparse(changed)[:70]} -> {'dropped' if forced is None else forced}"
            name = f"{Path(file).parent.name}/{Path(file).stem}.{functions[node]}: {what}"
            yield Mutant(file, places[changed], forced, name)


def changes(node):
    if isinstance(node, ast.If | ast.IfExp):
        yield node.test, False
        if not (isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)):
            yield node.test, True
    elif isinstance(node, ast.BoolOp):
        operands = (value for value in node.values if not isinstance(value, ast.Constant))
        yield from ((operand, isinstance(node.op, ast.And)) for operand in operands)
    elif isinstance(node, ast.Return) and isinstance(node.value, ast.Compare):
        yield node.value, True
    elif isinstance(node, ast.Expr) and is_check(node.value):
        yield node.value, None


def is_check(node):
    return isinstance(node, ast.Call) and not ast.unparse(node.func).endswith(NO_CHECKS)


def rewritten(file, wrappers, prelude=""):
    """`wrappers` maps a node's place to expressions in which `_` stands for that node."""
    tree = ast.parse((PROJECT / file).read_text())
    by_node = {node: wrappers.get(place, []) for place, node in enumerate(ast.walk(tree))}

    class Rewriter(ast.NodeTransformer):
        def visit(self, node):
            templates, node = by_node[node], self.generic_visit(node)
            for template in templates:
                node = ast.parse(
                    template.replace("(_)", f"({ast.unparse(node)})"), mode="eval"
                ).body
            return node

    tree = Rewriter().visit(tree)
    at = 2 if "from __future__" in (PROJECT / file).read_text() else 1
    tree.body[at:at] = ast.parse(prelude).body
    return ast.unparse(tree) + "\n"


def new_copy(folder):
    for layer in LAYERS:
        shutil.copytree(
            PROJECT / layer,
            folder,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    return folder


def in_copy(copy, file):
    return copy / file.partition("/")[2]


def pytest(copy, *arguments, seconds):
    """Return its exit code. Its temporary files go with the copy, even if it has to be killed."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    scratch = Path(tempfile.mkdtemp(dir=copy.parent))
    scratch.chmod(0o1777)
    env = os.environ | {"PYTHONPATH": str(copy), "TMPDIR": str(scratch)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, cwd=PROJECT, env=env, start_new_session=True, **quiet
    ) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    shutil.rmtree(scratch, ignore_errors=True)
    return process.returncode


def survey(mutants, work):
    """Return, for each mutant, the passing tests that it would affect, the likeliest first."""
    copy, log = new_copy(work / "probed"), work / "log"
    log.touch()
    log.chmod(0o666)
    wrappers = collections.defaultdict(lambda: collections.defaultdict(list))
    for number, (file, node, forced, _) in enumerate(mutants):
        probe = f"_probe({number}, (_), {forced})"
        if forced is None:  # Noted twice if it returns: a test in which it raises is likelier.
            probe = f"(_probe({number}, 1, None), (_), _probe(-1 - {number}, 1, None))[1]"
        wrappers[file][node].append(probe)
    for file, nodes in wrappers.items():
        in_copy(copy, file).write_text(rewritten(file, nodes, PROBE.replace("LOG", repr(str(log)))))
    (copy / "notes.py").write_text(PLUGIN.replace("LOG", repr(str(log))))
    pytest(copy, "-p", "notes", *SUITE, seconds=3000)

    records = [json.loads(line) for line in Path(f"{log}.json").read_text().splitlines()]
    passed = {test for test, when, _, _ in records if when == "call"}
    affected = collections.defaultdict(list)
    for test, when, seconds, notes in records:
        counts = collections.Counter(map(int, notes))
        for number in counts:
            if number >= 0 and test in passed:
                raised = mutants[number].forced is None and counts[number] > counts[-1 - number]
                # A test that is named after the module is likelier too.
                is_near = Path(mutants[number].file).stem[:4] in test
                affected[number].append((not raised, when == "setup", not is_near, seconds, test))
    return [spread([row[-1] for row in sorted(affected[n])]) for n in range(len(mutants))]


def spread(tests):
    """Take one case of each test function before a second of any."""
    seen = collections.Counter()

    def rank(test):
        seen[test.partition("[")[0]] += 1
        return seen[test.partition("[")[0]]

    return sorted(dict.fromkeys(tests), key=rank)


def is_killed(mutant, tests, copies):
    copy = copies.get()
    path = in_copy(copy, mutant.file)
    # A forced condition is still evaluated, so that what it assigns stays defined.
    template = "None" if mutant.forced is None else f"((_), {mutant.forced})[1]"
    try:
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
        path.write_text(rewritten(mutant.file, {mutant.node: [template]}))
        if not tests:
            return False
        # Each test is named exactly, so any other exit than 0 is a failure or a hang.
        code = pytest(copy, "-x", *tests[:MOST_TESTS], seconds=400)
        assert code in (0, 1, 2, -signal.SIGKILL), f"pytest could not run for {mutant.name}"
        return code != 0
    finally:
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
        shutil.copy(PROJECT / mutant.file, path)
        copies.put(copy)


def main(filters):
    files = [
        str(path.relative_to(PROJECT)) for glob in TARGETS for path in sorted(PROJECT.glob(glob))
    ]
    everything = [mutant for file in files for mutant in mutants_of(file)]
    reasons = tomllib.loads(Path(__file__).with_name("harmless_mutants.toml").read_text())
    harmless = {name for group in reasons.values() for name in group["mutants"]}
    stale = harmless - {mutant.name for mutant in everything}
    chosen = (m for part in filters or [""] for m in everything if part in m.name)
    mutants = [mutant for mutant in dict.fromkeys(chosen) if mutant.name not in harmless]
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="queen-mutants-", dir="/var/tmp") as name:
        work, copies = Path(name), queue.Queue()
        work.chmod(0o755)
        for worker in range(os.cpu_count()):
            copies.put(new_copy(work / str(worker)))

        def judge(mutant, tests):
            killed = is_killed(mutant, tests, copies)
            print(
                "killed  " if killed else "SURVIVED",
                mutant.name,
                f"({len(tests)} tests)",
                flush=True,
            )
            return killed

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            verdicts = list(pool.map(judge, mutants, survey(mutants, work)))
    for name in stale:
        print("No longer a mutant:", name)
    listed = sum(mutant.name in harmless for mutant in everything)
    print(f"{sum(verdicts)} killed, {verdicts.count(False)} survived, {listed} listed as harmless")
    sys.exit(bool(stale) or not all(verdicts))


if __name__ == "__main__":
    main(sys.argv[1:])
