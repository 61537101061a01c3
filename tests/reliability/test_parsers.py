"""Seeded properties: no parser crashes, and none accepts what a second opinion rejects."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.parsers import DOCUMENTS, PARSERS
from support.samples import paths, with_value

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 4),
        st.binary(max_size=4) | st.text("\"'\\${}#=\r\n [],:%./0\0", max_size=4).map(str.encode),
        st.booleans(),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("name", PARSERS)
def test_edited_bytes(name, full):
    accepts, seeds = PARSERS[name]
    assert all(map(accepts, seeds))
    verdicts = set()

    @settings(max_examples=5000 if full else 300)
    @given(st.sampled_from(seeds), EDITS)
    def holds(data, edits):
        for place, cut, new, in_place in edits:
            at = int(place * len(data))
            data = data[:at] + new + data[at + (len(new) if in_place else cut) :]
        verdicts.add(accepts(data))

    holds()
    assert verdicts == {True, False}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_any_json_in_any_place(name, full):
    verdicts = set()

    @settings(max_examples=5000 if full else 300)
    @given(st.sampled_from(list(paths(DOCUMENTS[name]))), JSON)
    def holds(path, value):
        verdicts.add(
            PARSERS[name][0](json.dumps(with_value(DOCUMENTS[name], path, value)).encode())
        )

    holds()
    assert False in verdicts
