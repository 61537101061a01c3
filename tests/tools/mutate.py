"""Take out each check of the launcher and the trust code in turn, and see a test fail.

Run it with `make mutate`. Arguments narrow it: parts of mutants' names, and paths under tests/.
The tests first run against a copy that notes where each mutant would make a difference, so each
then faces only those tests. build/killers.json remembers which test to try first.

A mutant that no test kills fails the run, unless harmless_mutants.toml says why it is harmless.
"""

import collections
import contextlib
import fcntl
import importlib
import itertools
import json
import multiprocessing
import os
import select
import shutil
import signal
import sys
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import pytest
from bundle import GENERATED, launcher_code
from mutants import PROJECT, all_mutants, rewritten

LAYERS = ("manifests", "launcher", "installer", "release")
SUITE = (
    *(f"tests/{name}" for name in ("manifests", "app", "launcher", "installer", "commands")),
    *(f"tests/images/test_{name}.py" for name in ("init", "export")),
    *(f"tests/downloads/test_{name}.py" for name in ("access", "netrc")),
    *(f"tests/site/test_{name}.py" for name in ("guards", "definitions", "restart", "stopping")),
    "tests/gate",
    "tests/master/test_steady.py",
    *(f"tests/reliability/test_{name}.py" for name in ("limits", "races")),
)
PASSED = 77  # Not 0, with which a mutant may end pytest's own process.
WORKERS = 3 * os.cpu_count()  # Tests of services wait, and so does many a mutant.
KILLERS = PROJECT / "build/killers.json"
# Each run of pytest is a fork, which need not import these again. None of them imports our code.
PRELOADED = ("hypothesis.strategies", "jsonschema", "sigstore.verify", "tuf.api.metadata", "yaml")
FORK = multiprocessing.get_context("fork")
# For the hosts of the tests, where sudo drops PYTHONPATH. A script imports from its own folder.
COMMAND = f"#!{sys.executable}\nfrom queen_installer.cli.main import main\nmain()\n"

# Put in each module of the copy. It needs nothing else, because the vendored launcher has it too.
PROBE = """
def _probe(mutant, value, forced, is_value=True):
    if (value if is_value else bool(value)) is not forced and mutant not in _probed:
        import os
        _probed.add(mutant)
        try:
            fd = os.open(LOG, os.O_WRONLY | os.O_NONBLOCK)
            os.write(fd, b"%d\\n" % mutant)
            os.close(fd)
        except OSError:
            pass
    return value
_probed = set()
"""


class Surveyor:
    """A pytest plugin that runs a share of the tests, and tells the notes made during each."""

    def __init__(self, log, share):
        os.mkfifo(log)  # Unlike a file, it can be written from a test's read-only host.
        log.chmod(0o666)
        self.log, self.share = os.open(log, os.O_RDWR | os.O_NONBLOCK), share
        fcntl.fcntl(self.log, fcntl.F_SETPIPE_SZ, 1 << 20)

    def pytest_collection_modifyitems(self, items):
        items[:] = items[self.share :: WORKERS]

    def pytest_runtest_logreport(self, report):
        if report.when != "teardown":
            is_told = select.select([self.log], [], [], 0)[0]
            notes = os.read(self.log, 1 << 20).decode().split() if is_told else []
            self.tell([report.nodeid, report.when, report.outcome, report.duration, notes])
            for name, module in list(sys.modules.items()):
                if name.startswith("queen_"):
                    getattr(module, "_probed", set()).clear()


class Judge:
    """A pytest plugin that tells each test as it starts, and ends one that takes far too long."""

    def __init__(self, seconds):
        self.seconds = seconds

    def pytest_sessionstart(self):
        signal.alarm(60)

    def pytest_runtest_logstart(self, nodeid):
        self.tell(nodeid)
        signal.signal(signal.SIGALRM, self.give_up)
        signal.alarm(20 + 5 * round(self.seconds[nodeid]))

    def give_up(self, *_):
        """The test may still end its servers and hosts. A second alarm ends this process."""
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        pytest.fail("it hangs")


def run_pytest(copy, plugin, *arguments):
    """Return whether it failed, and what `plugin` told. It leaves no process or file behind."""
    scratch = Path(tempfile.mkdtemp(dir=copy.parent))
    scratch.chmod(0o1777)

    def run():
        os.setsid()
        os.environ |= {"PYTHONPATH": str(copy), "MUTATED_COPY": str(copy), "TMPDIR": str(scratch)}
        tempfile.tempdir = None
        sys.path.insert(0, str(copy))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        options = ["-p", "no:cacheprovider", "--tb=no", "--assert=plain"]
        os._exit(pytest.main([*options, *arguments], [plugin]) or PASSED)

    with open(scratch / "told", "w+") as told:
        plugin.tell = lambda record: print(json.dumps(record), file=told, flush=True)
        process = FORK.Process(target=run)
        process.start()
        process.join()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        told.seek(0)
        records = [json.loads(line) for line in told]
    shutil.rmtree(scratch, ignore_errors=True)
    return process.exitcode != PASSED, records


def new_copy(folder):
    for layer in LAYERS:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PROJECT / layer, folder, dirs_exist_ok=True, ignore=ignore)
    (folder / "queen").write_text(COMMAND)
    (folder / "queen").chmod(0o755)
    return folder


def put(copy, file, text):
    path = copy / file.partition("/")[2]
    path.write_text(text)
    for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
        stale.unlink()
    if file.startswith(("launcher/", "manifests/")):  # Installs write these from another file.
        (copy / GENERATED).write_text(launcher_code(copy))


def survey_share(mutants, suite, work, share):
    copy = new_copy(work / f"probed-{share}")
    log = copy / "notes"
    wrappers = collections.defaultdict(lambda: collections.defaultdict(list))
    for number, (file, node, forced, _, is_value) in enumerate(mutants):
        probe = f"_probe({number}, (_), {forced}, {is_value})"
        if forced is None:  # Noted twice if it returns: a test in which it raises is likelier.
            probe = f"(_probe({number}, 1, None), (_), _probe(-1 - {number}, 1, None))[1]"
        wrappers[file][node].append(probe)
    for file, nodes in wrappers.items():
        put(copy, file, rewritten(file, nodes, PROBE.replace("LOG", repr(str(log)))))
    return run_pytest(copy, Surveyor(log, share), *suite)[1]


def survey(pool, mutants, suite, work):
    """Return, for each mutant, the passing tests that it would affect, with their seconds."""
    shares = [pool.submit(survey_share, mutants, suite, work, share) for share in range(WORKERS)]
    records = [record for share in shares for record in share.result()]
    passed = {test for test, *result, _, _ in records if result == ["call", "passed"]}
    seconds, affected = collections.Counter(), collections.defaultdict(list)
    for test, when, _, duration, notes in records:
        seconds[test] += duration
        counts = collections.Counter(map(int, notes))
        for number in counts:
            if number >= 0 and test in passed:
                raised = mutants[number].forced is None and counts[number] > counts[-1 - number]
                affected[number].append((not raised, when == "setup", duration, test))
    for test in sorted(seconds.keys() - passed):
        print("Left out, as it does not pass with the notes:", test)
    return {
        mutant: {test: seconds[test] for test in likeliest_first(mutant, affected[n], seconds)}
        for n, mutant in enumerate(mutants)
    }


def likeliest_first(mutant, rows, seconds):
    """Those that cost nothing or are named after its code, and then one of each file in turn."""
    cases = in_turn(dict.fromkeys(row[-1] for row in sorted(rows)), "[")
    folder, module = Path(mutant.file).parent.name.removeprefix("queen_"), Path(mutant.file).stem
    quick = [test for test in cases if seconds[test] < 0.1]
    near = [test for test in cases if module[:4] in test or f"/{folder}/" in test]
    return dict.fromkeys([*cases[:2], *quick, *near, *in_turn(cases, "::")])


def in_turn(tests, separator):
    seen = collections.Counter()

    def rank(test):
        seen[test.partition(separator)[0]] += 1
        return seen[test.partition(separator)[0]]

    return sorted(tests, key=rank)


def killer_of(mutant, tests, likeliest, copy):
    """Return the test that fails or hangs, if one does."""
    # A forced condition is still evaluated, so that what it assigns stays defined.
    template = "None" if mutant.forced is None else f"((_), {mutant.forced})[1]"
    put(copy, mutant.file, rewritten(mutant.file, {mutant.node: [template]}))
    order = [test for test in dict.fromkeys([*likeliest, *tests]) if test in tests]
    for batch in filter(None, (order[:1], order[1:6], order[6:])):
        failed, started = run_pytest(copy, Judge(tests), "-x", *batch)
        if failed and not started:  # Either the mutant breaks an import, or pytest cannot run.
            put(copy, mutant.file, rewritten(mutant.file, {}))
            assert not run_pytest(copy, Judge(tests), "--collect-only", *batch)[0], batch
        if failed:
            return started[-1] if started else batch[0]
    return None


def judge(group, killers, work):
    """What killed one mutant of a group is tried early on the next."""
    copy, found = new_copy(Path(tempfile.mkdtemp(dir=work))), {}
    copy.chmod(0o755)
    for mutant, tests in group:
        likeliest = [killers.get(mutant.name), *list(dict.fromkeys(reversed(found.values())))[:3]]
        found[mutant] = killer_of(mutant, tests, likeliest, copy)
        verdict = "killed  " if found[mutant] else "SURVIVED"
        print(f"{verdict} {mutant.name} ({len(tests)} tests)", flush=True)
    return found


def in_groups(affected):
    """Cut each file's mutants into groups. The slowest come first, so as not to end last."""
    groups = []
    for _, pairs in itertools.groupby(affected.items(), lambda pair: pair[0].file):
        while group := list(itertools.islice(pairs, 12)):
            groups.append(group)
    return sorted(groups, key=lambda group: -sum(min(t.values(), default=0) for _, t in group))


def main(arguments):
    everything = all_mutants()
    reasons = tomllib.loads(Path(__file__).with_name("harmless_mutants.toml").read_text())
    harmless = {name for group in reasons.values() for name in group["mutants"]}
    stale = harmless - {mutant.name for mutant in everything}
    suite = [word for word in arguments if word.startswith("tests/")]
    parts = [word for word in arguments if word not in suite] or [""]
    chosen = (m for m in everything if any(part in m.name for part in parts))
    mutants = [mutant for mutant in chosen if mutant.name not in harmless]
    KILLERS.parent.mkdir(exist_ok=True)
    killers, verdicts = json.loads(KILLERS.read_text()) if KILLERS.exists() else {}, {}
    os.umask(0o022)
    os.chdir(PROJECT)
    for name in PRELOADED:
        importlib.import_module(name)
    with (
        tempfile.TemporaryDirectory(prefix="queen-mutants-", dir="/var/tmp") as name,
        ProcessPoolExecutor(WORKERS, FORK) as pool,
    ):
        work = Path(name)
        work.chmod(0o755)
        affected = survey(pool, mutants, suite or SUITE, work)
        groups = in_groups(affected)
        for done in as_completed([pool.submit(judge, group, killers, work) for group in groups]):
            verdicts |= done.result()
            known = killers | {mutant.name: test for mutant, test in verdicts.items() if test}
            KILLERS.write_text(json.dumps(known, indent=1))
    for name in stale:
        print("No longer a mutant:", name)
    survived = list(verdicts.values()).count(None)
    listed = sum(mutant.name in harmless for mutant in everything)
    print(f"{len(verdicts) - survived} killed, {survived} survived, {listed} listed as harmless")
    sys.exit(bool(stale or survived))


if __name__ == "__main__":
    main(sys.argv[1:])
