"""The parsers, and the JSON Schemas held to them."""

import copy
import json
import random
import subprocess

import pytest

from queen_manifests.errors import QueenError, printable
from queen_manifests.lock import Lock
from queen_manifests.manifest import Manifest
from queen_manifests.pins import client_pin
from queen_manifests.receipt import Receipt
from queen_manifests.targets import parse_target
from queen_manifests.values import Commit, Sha256, Version
from support import needs, parsers
from support.samples import LOCK, MANIFEST, RECEIPT, paths, with_value

KINDS = {"manifest": (Manifest, MANIFEST), "receipt": (Receipt, RECEIPT), "lock": (Lock, LOCK)}
GONE = object()
VALUES = [
    GONE,
    None,
    True,
    0,
    1,
    2,
    "",
    "x y",
    "A" * 64,
    "a" * 64 + "\n",
    "a" * 40,
    [],
    {},
    "x" * 129,
]


def parses(kind, document):
    try:
        KINDS[kind][0].parse(json.dumps(document).encode(), "it")
    except QueenError:
        return False
    return True


@pytest.mark.parametrize("kind", KINDS)
def test_schema_and_parser_agree_on_every_change_of_one_value(kind):
    schema, valid = parsers.schema(kind), KINDS[kind][1]
    schema.check_schema(schema.schema)
    assert schema.is_valid(valid) and parses(kind, valid | {"unknown": 1})
    for path in paths(valid):
        for value in VALUES:
            changed = with_value(valid, path, value, remove=value is GONE)
            if path[-1] in ("os", "arch") and value in ("A" * 64, "a" * 40):
                continue  # A schema cannot say that the filename is made of these.
            assert schema.is_valid(changed) == parses(kind, changed), (path, value)


@pytest.mark.parametrize("kind", KINDS)
def test_what_we_write_is_what_we_read(kind):
    parser, valid = KINDS[kind]
    written = parser.parse(json.dumps(valid).encode(), "it").encode()
    assert json.loads(written) == valid


def test_a_manifest_is_written_in_queens_canonical_form():
    written = Manifest.parse(json.dumps(MANIFEST, indent=2).encode(), "it").encode()
    assert written.decode() == json.dumps(MANIFEST, sort_keys=True, separators=(",", ":")) + "\n"


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["schema_version"], 1.0),
        (["release_tag"], "supervisor/v0.7.0"),
        (["artifacts"], MANIFEST["artifacts"] * 2),
        (["artifacts", 0, "filename"], "queen-supervisor-0.7.0-linux-amd64.tar.gz"),
        (["artifacts", 0, "target"], "aarch64-unknown-linux-musl"),
        *(
            (["artifacts", 0, "url"], url)
            for url in (
                "http://a/b",
                "https://u:p@a/b",
                "https:///b",
                "https://a:0/",
                "https://a:x/",
                "https://a/\n",
            )
        ),
    ],
)
def test_manifest_rules(path, value):
    assert not parses("manifest", with_value(MANIFEST, path, value))


def test_an_unknown_platform_is_allowed_and_not_offered():
    document = copy.deepcopy(MANIFEST)
    name = "queen-supervisor-0.6.0-plan9-amd64.tar.gz"
    document["artifacts"].append(document["artifacts"][0] | {"os": "plan9", "filename": name})
    manifest = Manifest.parse(json.dumps(document).encode(), "it")
    assert [target.name for target in manifest.targets()] == ["linux-amd64"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[]", "not a JSON object"),
        (b'{"a": 1, "a": 2}', "appears twice"),
        (b'{"a": NaN}', "finite"),
        (b'{"a": 1e999}', "finite"),
        (b"<<<<<<< HEAD\n{}", "merge conflict"),
        (b"[" * 60_000, "nested too deeply|not JSON"),
        (b"{}" + b" " * 65_535, "limit of 64 KiB"),
    ],
    ids=range(9),
)
def test_the_cause_is_named(kind, data, cause):
    with pytest.raises(QueenError, match=cause):
        KINDS[kind][0].parse(data, "it")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *(
            (Version, t)
            for t in (
                "1.2",
                "1.2.3.4",
                "v1.2.3",
                "01.2.3",
                "1.2.-3",
                "1.2.\u0663",
                "1.2.3\n",
                "1.2.1234567890",
            )
        ),
        *((Sha256, t) for t in ("a" * 63, "a" * 31 + "g" + "a" * 32)),
        *((Commit, t) for t in ("A" * 40, "a" * 41)),
        (parse_target, "windows-amd64"),
        (parse_target, "windows/amd64/v2"),
        (parse_target, "linux/amd64/vx"),
        (parse_target, "linux/amd64/v\N{SUPERSCRIPT TWO}"),
    ],
)
def test_bad_values(kind, text):
    with pytest.raises(ValueError, match="is not"):
        kind(text)


@pytest.mark.parametrize(
    "text", ["linux-arm64", "linux/arm64", "linux/arm64/v8", "aarch64-unknown-linux-musl"]
)
def test_spellings_of_a_target(text):
    assert parse_target(text).name == "linux-arm64"


@pytest.mark.parametrize(
    "php",
    [
        "<?php class A { public const VERSION = '0.8.1'; }",
        "final public const string VERSION='0.8.1' ;",
        "const VERSION = '0.8.1'; const A = <<<X\nconst VERSION = '0.9.1';\nX;",
        "// const VERSION = '0.1.0';\n/* '\nconst VERSION = '0.2.0'; */ const VERSION = '0.8.1';",
        "const URL = 'https://a/*'; const MIN_VERSION = '0.1.0'; const VERSION = '0.8.1';",
        "const A = 'it\\'s'; const B = \"\\\"\"; const VERSION = '0.8.1';",
    ],
)
def test_the_clients_pin(php):
    assert client_pin(php.encode(), "it") == "0.8.1"


@pytest.mark.parametrize(
    "php",
    [
        "",
        "const VERSION = '../../x';",
        'const VERSION = "0.8.1";',
        "const VERSION = '0.8.1",
        "const A = <<<X\nconst VERSION = '0.9.1';\nX;",
        "const VERSION = '0.8.1' . SUFFIX;",
        "const VERSION = '0.8.1'; const VERSION = '0.9.0';",
        pytest.param("const VERSION = '0.8.1';" + " " * 2**20, id="too large"),
    ],
)
def test_a_client_pin_that_is_not_plain_is_an_error(php):
    with pytest.raises(QueenError, match="cannot read the engine's version"):
        client_pin(php.encode(), "it")


PHP_PINS = r"""
foreach (json_decode(stream_get_contents(STDIN)) as $source) {
    $code = "";
    foreach (PhpToken::tokenize("<?php $source") as $token) {
        $is_plain = !$token->is(T_CONSTANT_ENCAPSED_STRING) || preg_match("/^'[\d.]+'$/", $token);
        $code .= $token->isIgnorable() ? " " : ($is_plain ? $token : "!");
    }
    preg_match_all("/\bconst +VERSION *= *'([\d.]+)' *;/", $code, $found);
    echo count($found[1]) == 1 ? $found[1][0] : "none", "\n";
}
"""


def test_the_clients_pin_is_the_one_that_php_sees():
    rng = random.Random(0)
    inner = ["const VERSION = ", "//", "/*", "*", "#", " ", "\\\\", "\\'", '\\"', "/"]

    def piece():
        text = "".join(rng.choices(inner, k=rng.randrange(4)))
        pin = f"const VERSION = '0.{rng.randrange(9)}.0';"
        comments = [f"// {text} ' {pin}\n", f'# {text} " {pin}\r', f"/* ' {pin} {text} */"]
        return rng.choice([pin, f"'{text}';", f'"{text} {pin}";', "1 / 2;", "{", *comments])

    def ours(source):
        try:
            return client_pin(source.encode(), "it")
        except QueenError:
            return "none"

    sources = ["".join(piece() for _ in range(rng.randrange(8))) for _ in range(2000)]
    sources = [source for source in sources if "*/" not in source.replace(" */", "")]
    command = [needs.program("php"), "-r", PHP_PINS]
    theirs = subprocess.check_output(command, input=json.dumps(sources), text=True).split()
    assert list(map(ours, sources)) == theirs and len(set(theirs)) == 10


@pytest.mark.parametrize("name", ["../x", "a b", "x" * 120])
def test_an_unknown_platform_is_still_a_plain_word(name):
    filename = f"queen-supervisor-0.6.0-{name}-amd64.tar.gz"
    artifact = MANIFEST["artifacts"][0] | {"os": name, "filename": filename}
    assert not parses("manifest", MANIFEST | {"artifacts": [artifact]})


def test_a_long_value_is_cut_short_in_a_message():
    with pytest.raises(ValueError, match=r"^'x{200}\.\.\.' is not"):
        Version("x" * 10_000)


def test_a_lock_is_laid_out_for_a_diff():
    written = Lock.parse(json.dumps(LOCK).encode(), "it").encode()
    assert written.decode() == json.dumps(LOCK, indent=2, sort_keys=True) + "\n"


def test_an_error_is_its_message_and_only_what_a_terminal_acts_on_is_escaped():
    assert str(QueenError("internal.error", "what", "how")) == "what"
    assert printable("caf\xe9 \\ \x1b") == "caf\xe9 \\ \\x1b"


def test_nothing_may_follow_a_document():
    with pytest.raises(QueenError, match="not JSON"):
        Receipt.parse(json.dumps(RECEIPT).encode() + b" {}", "it")
