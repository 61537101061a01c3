"""What of an installed package goes into bin/queen."""

from importlib.metadata import PathDistribution

import pytest

from queen_installer.bin_queen import archive
from queen_manifests.errors import Unavailable


def test_only_source_goes_in(work):
    for name in ("a.py", ".#a.py", "a.pyc"):
        (work / name).write_text("")
    assert [name for name, _ in archive._files(work, "top")] == ["top/a.py"]


def test_a_licence_goes_in_even_if_it_is_not_declared_and_must_be_there(work):
    (work / "METADATA").write_text("Name: a\nVersion: 1\n")
    with pytest.raises(Unavailable, match="the licence of a"):
        dict(archive._description(PathDistribution(work)))
    (work / "LICENSE").write_text("terms")
    found = dict(archive._description(PathDistribution(work)))
    assert found["a-1.dist-info/licenses/LICENSE"] == b"terms"
