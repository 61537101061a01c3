"""`.env` is read as Laravel reads it. phpdotenv itself is the oracle."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from queen_app.dotenv import lookup
from queen_manifests.errors import QueenError
from support import needs

ERROR = None
CASES = {
    "K=plain": "plain",
    "export  K=1": "1",
    "exportK=1": "",
    "  K = spaced  ": "spaced",
    '"K"=quoted-name': "quoted-name",
    "'K\"=mixed": ERROR,
    "K: yaml": ERROR,
    "K value": ERROR,
    "\xa0K=after-a-no-break-space": ERROR,
    "K\xa0=before-one": ERROR,
    "set K=1": ERROR,
    "K.x=1": "",
    "K=x#y": "x",
    "K=x # y": "x",
    'K="a # b" # c': "a # b",
    "K=a b": ERROR,
    "K='a'b": ERROR,
    "K='open": ERROR,
    'K="bad\\q"': ERROR,
    'K="a\\tb\\"c\\\\"': 'a\tb"c\\',
    "K=a\\tb": "a\\tb",
    "A=1\nK=${A}/${UNSET}/$A": "1/${UNSET}/$A",
    "A=1\nK='${A}'": "${A}",
    "A=1\nK=$xA}": "$xA}",
    "A=1\nK=${A": "${A",
    "A.B_1=1\nK=${A.B_1}": "1",
    'A=1\nK="\\${A}${A}"': "${A}1",
    "K=${A}\nA=1": "${A}",
    "K=a\nK=${K}b": "ab",
    "A=1\nB1=deep\nK=${B${A}}": "deep",
    "OUTSIDE=file\nK=${OUTSIDE}": "environment",
    "K=1\nK=2": "2",
    "K=1\nK": "",
    "# K=1": "",
    "xKx=1": "",
    "A=1\nA\nK=${A}": "${A}",
    'PEM="one\nK=inside\ntwo"': "",
    'PEM="one\n\\" K=inside\n"\nK=after': "after",
    'K="two\nlines"': "two\nlines",
    "\ufeffK=bom\r\nB=2\r\n": "bom",
    "B=2\rK=cr\r": "cr",
    "K=null": "",
    "K=(Empty)": "",
    "K=\"'twice'\"": "twice",
    "K='\"'": '"',
    'K="\'mixed\\""': "'mixed\"",
    "K=abca": "abca",
    "K=caf\xe9": "caf\xe9",
}
AUTOLOAD = "/usr/share/php/Dotenv/autoload.php"
# Loads a file as Laravel's LoadEnvironmentVariables does, and reads K as its env() does.
ORACLE = r"""
require $argv[1];
$results = [];
foreach (json_decode(stream_get_contents(STDIN)) as $text) {
    $repository = Dotenv\Repository\RepositoryBuilder::createWithNoAdapters()
        ->addAdapter($outside = Dotenv\Repository\Adapter\ArrayAdapter::create()->get())
        ->immutable()->make();
    $outside->write('OUTSIDE', 'environment');
    file_put_contents("$argv[2]/.env", $text);
    try {
        Dotenv\Dotenv::create($repository, $argv[2])->load();
        $value = $repository->get('K') ?? '';
        if (in_array(strtolower($value), ['null', '(null)', 'empty', '(empty)'])) $value = '';
        $results[] = preg_match('/\A([\'"])(.*)\1\z/', $value, $match) ? $match[2] : $value;
    } catch (Dotenv\Exception\InvalidFileException) {
        $results[] = null;
    }
}
echo json_encode($results);
"""


def ours(text):
    try:
        return lookup(text.encode(), "K", {"OUTSIDE": "environment"}, ".env")
    except QueenError as error:
        assert error.code == "settings.dotenv"
        return ERROR


def laravels(texts, folder):
    if not Path(AUTOLOAD).exists():
        pytest.skip("needs Debian's php-vlucas-phpdotenv")
    command = [needs.program("php"), "-r", ORACLE, AUTOLOAD, folder]
    done = subprocess.run(
        command, input=json.dumps(texts), capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize(("text", "value"), CASES.items())
def test_known_values(text, value):
    assert ours(text) == value


def test_laravel_agrees_on_the_known_values(tmp_path):
    assert dict(zip(CASES, laravels(list(CASES), tmp_path), strict=True)) == CASES


def test_laravel_agrees_on_generated_files(tmp_path):
    rng = random.Random(1)
    pieces = [
        "a",
        "/b",
        " ",
        "\t",
        "#",
        "$",
        "${A}",
        "${K}",
        "${OUTSIDE}",
        "'",
        '"',
        "\\",
        "\\n",
        "{",
        "\xe9",
    ]

    def value():
        quote = rng.choice(["", "'", '"'])
        return quote + "".join(rng.choices(pieces, k=rng.randrange(5))) + quote

    starts = ["K=", "export  K=", "K =", "A=", "# "]
    texts = [
        rng.choice(["\n", "\r\n"]).join(
            rng.choice(starts) + value() for _ in range(rng.randrange(1, 4))
        )
        for _ in range(4000)
    ]
    compared = 0
    for text, theirs in zip(texts, laravels(texts, tmp_path), strict=True):
        if len(re.findall(r'="(?:[^"\\\n]|\\.)*\\?$|=""', text, re.MULTILINE)) > 1:
            continue  # A quote opened inside another: see the test of base64 padding.
        try:
            mine = lookup(text.encode(), "K", {"OUTSIDE": "environment"}, ".env")
        except QueenError as error:
            assert theirs is ERROR or "swallows" in error.message, text
            continue
        if theirs is not ERROR:  # Laravel also rejects faults in keys that are not ours.
            assert mine == theirs.strip(), text
            compared += 1
    assert compared > 1500


def test_a_fault_in_our_own_value_is_not_called_a_stray_quote():
    with pytest.raises(QueenError, match="text after its value"):
        lookup(b'K="a" b', "K", {}, ".env")


def test_a_fault_in_another_key_is_not_ours():
    assert ours("A=b c\nB='\n=\nK=1") == "1"


def test_base64_padding_before_a_closing_quote_ends_the_value():
    assert ours('PEM="one\ntwo=="\nK=1') == "1"


@pytest.mark.parametrize(
    "text",
    [
        'A="open\nK=1\n',
        '# A="open\nK=1\nB="x"',
        'K="open',
        '# A="open\nK=1\nB=x"',
        'A="open\nK=1\nB="${A}"',
    ],
)
def test_a_key_that_a_stray_quote_swallows_is_an_error(text):
    with pytest.raises(QueenError, match="opened on line 1 swallows it"):
        lookup(text.encode(), "K", {}, ".env")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("K=xx\n" + "K=${K}${K}\n" * 30, "8 KiB"),
        ("K=" + "x" * 8193, "8 KiB"),
        ("K=x\n" + "K=${K}\n" * 40, "32 references"),
    ],
    ids=["doubling", "long", "deep"],
)
def test_limits(text, limit):
    with pytest.raises(QueenError, match=limit):
        lookup(text.encode(), "K", {}, ".env")


def test_an_error_names_the_line_and_not_the_value():
    with pytest.raises(QueenError, match="line 2") as caught:
        lookup(b"A=1\nK=hunter2 x", "K", {}, ".env")
    assert "hunter2" not in caught.value.message


def test_only_a_plain_name_is_a_reference():
    assert lookup(b"K=${A-B}", "K", {"A-B": "1"}, ".env") == "${A-B}"
