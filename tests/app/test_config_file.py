"""`config/queen.php` is read as text. PHP itself is the oracle."""

import json
import random

import pytest

from queen_app.config_file import lookup
from queen_app.settings import INSTALL_PATH, PIN, STATE_DIR, Settings
from queen_manifests import limits
from queen_manifests.errors import SettingsError
from support import needs
from support.app import chown_tree
from support.samples import published_config
from support.state import StateFolder

MY_PIN = "QUEEN_SUPERVISOR_A_PIN_OF_MINE"
WRONG = "0" * 64
ENV = {"SET": "from-env"}
ORACLE = r"""
function env($name, $default = null) { return $name === 'SET' ? 'from-env' : $default; }
function storage_path($path) { return "storage/$path"; }
function base_path($path) { return $path; }
$results = [];
foreach (json_decode(file_get_contents($argv[1])) as $text) {
    file_put_contents("$argv[1].php", $text);
    ob_start();
    $results[] = (include "$argv[1].php")['supervisor_binary']['manifest_sha256'] ?? '';
    ob_end_clean();
}
echo json_encode($results);
"""


def holding(value, before=""):
    return f"<?php {before} return ['supervisor_binary' => ['manifest_sha256' => {value}]];"


def ours(text):
    return lookup(text.encode(), PIN, lambda name: ENV.get(name, ""), "it")


def phps(app, texts):
    texts = app.write("texts", json.dumps(texts))
    return json.loads(app.run(needs.program("php"), "-r", ORACLE, texts).ok().out)


READ = {
    holding("'a'"): "a",
    holding('"a"'): "a",
    holding(r"'a\'b\\c\d'"): "a'b\\c\\d",
    holding("NULL"): "",
    holding("env('UNSET')"): "",
    holding("env('SET', 'b')"): "from-env",
    holding("\\env('UNSET', env('SET'),)"): "from-env",
    holding("ENV('UNSET', 'b')"): "b",
    holding("(string) env('SET')"): "from-env",
    holding("( STRING )env('UNSET')"): "",
    holding("env('UNSET', (string) env('SET'))"): "from-env",
    "<?php $c = ['url' => 'a']; return $c;": "",
    "<?php return ['other' => ['manifest_sha256' => 'a']];": "",
    "<?php return array_merge(['url' => 'a'], ['supervisor_binary' => []]);": "",
    "<?php $c = ['no_manifest_sha256' => 'a', 'require' => 1]; return $c;": "",
    "<?php $c = [/* 'manifest_sha256' => 'a' */]; // require 'x';\nreturn $c;": "",
    "<?php $a = []; return [...$a];": "",
    holding("storage_path('x')"): "storage/x",
    holding("base_path('x')"): "x",
    holding("/* 'b' */ 'a' # ] 'c'\n // ]\n"): "a",
    holding("'a'", "$f = function () { return 1; }; $g = fn () => [2];"): "a",
    holding("'a'", "$f = function (): int { return 1; };"): "a",
    holding("'a'", "$t = <<<TEXT\n  it's ] return\n  TEXT;"): "a",
    holding("'a'", "declare(strict_types=1); use A\\B;"): "a",
    holding("'a'") + " ?>\ntext ]": "a",
    "\ufeff" + holding("\r\n'a'\r\n"): "a",
    "<?php return array('supervisor_binary' => array('manifest_sha256' => 'a',),);": "a",
    "<?php return ['x' => ['manifest_sha256' => 'b', 1 + 1 => 2], 'supervisor_binary' => []];": "",
    "<?php return ['url' => 'https://a.test/#x', /* 'supervisor_binary' => 1 */];": "",
}
REFUSED = {
    holding("trim(' a')"): "computed by PHP",
    holding("'a' . 'b'"): "computed by PHP",
    holding("env('SET') ?: 'b'"): "computed by PHP",
    holding("$pin", "$pin = 'a';"): "computed by PHP",
    holding('"$pin"'): "computed by PHP",
    holding('"\\x61"'): "computed by PHP",
    holding("env($name)"): "computed by PHP",
    holding("env('A' . 'B')"): "computed by PHP",
    holding("env('A', 'b', 'c')"): "computed by PHP",
    holding("A::env('B')"): "computed by PHP",
    holding("env['B']"): "computed by PHP",
    holding("base_path('a', 'b')"): "computed by PHP",
    holding("storage_path('a', 'b')"): "computed by PHP",
    holding("env('A', " * 9 + "'a'" + ")" * 9): "computed by PHP",
    holding("['a']"): "computed by PHP",
    holding("[]"): "computed by PHP",
    holding("storage_path($a)"): "computed by PHP",
    holding("('trim')('a')"): "computed by PHP",
    holding("new A"): "computed by PHP",
    holding("base_path($a)"): "computed by PHP",
    holding("storage_path()"): "computed by PHP",
    holding("123"): "computed by PHP",
    holding(""): "computed by PHP",
    holding("'a', 'manifest_sha256' => 'b'"): "appears twice",
    holding("'a', ...$more"): "spread",
    holding("'a', $key => 'b'"): "computed key",
    holding("'a', 'manifest' . '_sha256' => 'b'"): "computed key",
    holding("'a'", "if ($x) { return []; }"): "exactly one `return`",
    holding("'a'", "if ($x) return [];"): "exactly one `return`",
    holding("'a'", "use function x; if ($x) { return []; }"): "exactly one `return`",
    "<?php if ($x) { return ['manifest_sha256' => 'a']; }": "exactly one `return`",
    holding("(int) env('SET')"): "computed by PHP",
    holding("(string) $pin"): "computed by PHP",
    holding("(string) env('SET') . 'b'"): "computed by PHP",
    holding("(string)"): "computed by PHP",
    holding("[string] env('SET')"): "computed by PHP",
    holding("(string + 1) env('SET')"): "computed by PHP",
    "<?php return ['supervisor_binary' => require 'other.php'];": "not written as a plain array",
    **{
        f"<?php $c = {word}('other.php'); return $c;": "not written as a plain array"
        for word in ("require", "REQUIRE_ONCE", "include", "include_once", "eval")
    },
    **{
        f"<?php $manifest_sha256 = 'a'; return {array};": "not written as a plain array"
        for array in ("array_merge([], [])", "[] + $more", "$config['x']", "")
    },
    "<?php Arr::set($c, 'supervisor_binary.manifest_sha256', 'a'); return $c;": "plain array",
    "<?php $a = 1; ?> it's # " + holding("'a'"): "exactly one `return`",
    "<?php return ['manifest_sha256' => 'b];": "never closed",
    "<?php return ['manifest_sha256' => (1]);": "do not match",
    "<?php return ['manifest_sha256']]; ": "do not match",
    "return ['manifest_sha256'];": "no <?php tag",
    "<?php\0": "UTF-16",
    holding("'a'") + " " * limits.PHP: "limit",
    "<?php " + "1," * 50_001: "limit of 100000",
}


@pytest.mark.parametrize(("text", "value"), READ.items(), ids=range(len(READ)))
def test_known_values(text, value):
    assert ours(text) == value


def test_storage_path_follows_laravels_variable():
    env = {"LARAVEL_STORAGE_PATH": "/data"}
    assert lookup(holding("storage_path('x')").encode(), PIN, env.get, "it") == "/data/x"


def test_php_agrees_on_the_known_values(app):
    assert dict(zip(READ, phps(app, list(READ)), strict=True)) == READ


@pytest.mark.parametrize(("text", "cause"), REFUSED.items(), ids=range(len(REFUSED)))
def test_what_only_php_could_work_out_is_refused(text, cause):
    with pytest.raises(SettingsError) as caught:
        ours(text)
    assert cause in caught.value.message and "manifest_sha256" in caught.value.message


def test_php_agrees_on_generated_files(app):
    rng = random.Random(1)
    noise = [
        "]",
        "[",
        ")",
        ",",
        "=>",
        "return",
        "//",
        "#",
        "/*",
        '"',
        "\\\\",
        "\\'",
        "?",
        "manifest_sha256",
    ]

    def gap():
        text = " ".join(rng.choices(noise, k=3))
        return rng.choice([" ", "\r\n", f"// {text}\n", f"# {text}\n", f"/* {text} */"])

    def value(depth=0):
        literal = "'x" + "".join(rng.choices(noise, k=2)) + "'"
        called = f"env({gap()}'{rng.choice(['SET', 'UNSET'])}',{gap()}{literal})"
        return rng.choice([literal, called, "null", array(depth) if depth else literal])

    def array(depth, *wanted):
        keys = rng.sample(["a", "b", "manifest_sha256_", "c"], 2)
        entries = [*wanted, *(f"'{key}'{gap()}=>{value(depth - 1)}" for key in keys)]
        rng.shuffle(entries)
        return rng.choice(["[%s]", "array(%s)"]) % f",{gap()}".join(entries)

    def file():
        section = array(2, f"'manifest_sha256' =>{gap()}{value()}")
        return f"<?php {gap()}return {array(2, repr('supervisor_binary') + '=>' + section)};"

    texts = [file() for _ in range(1000)]
    assert [ours(text) for text in texts] == phps(app, texts)


def settings(app, **environ):
    return Settings({"app_dir": str(app.path)}, environ)


def test_queens_stock_values_count_as_unset(app):
    text = published_config()
    for setting in (INSTALL_PATH, STATE_DIR):
        assert lookup(text.encode(), setting, lambda _: "", "it") == ""
    app.write("config/queen.php", text)
    assert settings(app).trees() == [str(app.tree), str(app.queens_tree)]
    assert (settings(app).state_dir(), settings(app).pins()) == (str(app.state), [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("storage_path('queen-supervisor')", "'/run/q'"),
        ("'state_directory' =>", "'state_directory' => '/run/q', // 'state_directory' =>"),
        (
            "        'state_directory' => env(",
            "/* 'state_directory' => env(X */ 'state_directory' => '/run/q', 'x' => env(",
        ),
        ("'queen-supervisor')),", "'queen-supervisor')), */ 'state_directory' => '/run/q',"),
    ],
)
def test_no_edit_is_taken_for_the_stock_value(app, old, new):
    text = published_config().replace(old, new)
    if "*/ 'state" in new and "/*" not in new:
        text = text.replace("'state_directory' => env", "/* 'state_directory' => env")
    app.write("config/queen.php", text)
    assert settings(app).state_dir() == "/run/q"


def test_a_pin_in_the_config_refuses_another_signed_release(app, release, publisher):
    app.write("config/queen.php", published_config(manifest_sha256=repr(release.pin)))
    other = publisher.release(tag="other", folder="other")
    app.install(*other.signed).fails(65, "pin.mismatch", "config/queen.php")
    assert app.install(*release.signed, "--json").ok().json["trusted_by"] == "pin"
    app.install(*other.pinned).ok()  # An option outranks it.
    app.launch().ok()


def test_a_source_and_a_pin_come_through_env(app, release):
    config = published_config(manifest="env('MINE')", manifest_sha256=f"env('{MY_PIN}')")
    app.write("config/queen.php", config)
    app.write(".env", f"MINE={release.manifest}\n{MY_PIN}={WRONG}\n")
    app.install().fails(65, "pin.mismatch")
    app.install(env={MY_PIN: release.pin}).ok()


@pytest.mark.parametrize("key", ["manifest_sha256", "manifest", "release_base_url"])
def test_a_pin_or_source_that_cannot_be_read_stops_the_install_and_no_launch(
    installed, release, key
):
    installed.write("config/queen.php", published_config(**{key: "file_get_contents('x')"}))
    installed.install("--force").fails(78, "settings.config", key, "config/queen.php")
    installed.launch().ok()


def test_the_launcher_and_the_probes_follow_the_config(app, release, work, stack):
    (work / "shared").mkdir()
    (app.path / "storage").rmdir()
    (app.path / "storage").symlink_to(work / "shared")
    text = published_config().replace("'queen-supervisor-bin'", "'engines'")
    app.write(
        "config/queen.php", text.replace("storage_path('queen-supervisor')", "base_path('run')")
    )
    assert (
        app.install(*release.pinned).ok().out.splitlines()[-1].startswith(f"{work}/shared/engines/")
    )
    app.run(app.vendored, "--version").ok()
    StateFolder(app.path / "run", stack).hold()
    app.queen("supervisor", "status", "--check").ok()


@pytest.mark.parametrize(
    "content",
    [published_config().encode("utf-16"), b" " * 2**20 + b"<?php"],
    ids=["utf-16", "too large"],
)
def test_a_config_that_could_hide_an_install_path_is_refused(app, content):
    app.write("config/queen.php", content)
    with pytest.raises(SettingsError, match=r"config/queen\.php"):
        settings(app).install_path()


def test_a_config_that_only_php_can_read_stops_an_install_and_no_launch(installed, release):
    installed.write("config/queen.php", "<?php return require 'other.php';")
    installed.install(*release.signed).fails(78, "settings.config")
    installed.launch().ok()


@pytest.mark.parametrize("form", ["$c = %s; return $c;", "return array_merge(%s, []);"])
def test_a_config_that_names_no_key_of_ours_stops_no_install_or_probe(app, release, stack, form):
    app.write("config/queen.php", "<?php " + form % "['url' => env('QUEEN_URL')]")
    app.install(*release.signed).ok()
    StateFolder(app.state, stack).hold()
    app.queen("supervisor", "status", "--check").ok()


def test_a_pin_behind_a_string_cast_binds(app, release):
    app.write("config/queen.php", published_config(manifest_sha256=f"(string) env('{MY_PIN}')"))
    app.install(*release.signed, env={MY_PIN: WRONG}).fails(65, "pin.mismatch")
    app.install(*release.signed).ok()


@pytest.mark.parametrize("owner", [0, needs.STRANGER])
def test_a_pin_in_a_variable_that_root_withholds_is_never_dropped_in_silence(app, release, owner):
    needs.commands_for_other_users()
    app.write("config/queen.php", published_config(manifest_sha256="env('PIN')"))
    chown_tree(app.path, owner)
    refused = app.install(*release.signed, env={"PIN": WRONG}).fails(78, "settings.config", "PIN")
    assert WRONG not in refused.err
    app.install(*release.pinned, env={"PIN": WRONG}).ok()
