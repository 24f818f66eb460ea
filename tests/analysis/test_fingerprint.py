from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbautoml.analysis.fingerprint import fingerprint, hash_rows, recover
from dbautoml.analysis.snapshot import EXAMPLES_FILE, PROFILE_FILE, Kept, Snapshot
from dbautoml.manifest import Column, Manifest
from dbautoml.records import FeatureRecord

DISTINCT = [
    pa.array([0, 1, -1, None, 2**53, 2**53 + 1]),
    pa.array([0, 1, None], pa.int8()),
    pa.array([0.0, 1e-300, float("nan"), float("inf"), None]),
    pa.array([True, False, None]),
    pa.array(["", "\0", "a", "eight ch", "eight ch\0", "x" * 8 + "y" * 8, "y" * 8 + "x" * 8, None]),
    pa.array(["a", "b", None]).dictionary_encode(),
    pa.array([Decimal("1.5"), Decimal("-1.5"), Decimal(10) ** 30, None]),
    pa.array([date(2020, 1, 1), date(2020, 1, 2), None]),
    pa.array([timedelta(0), timedelta(1), None]),
    pa.array([(1, 0, 0), (0, 1, 0), None], pa.month_day_nano_interval()),
    pa.array([bytes(16), b"0123456789abcdef", None], pa.uuid()),
]


@pytest.mark.parametrize("array", DISTINCT, ids=lambda array: str(array.type))
def test_different_values_differ_wherever_they_lie(array):
    hashes = hash_rows(pa.table({"a": array})).tolist()
    assert len(set(hashes)) == len(array)
    assert [hash_rows(pa.table({"a": array[at : at + 1]}))[0] for at in range(len(array))] == hashes


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text(max_size=30), st.text("ab", max_size=2)), min_size=1))
def test_rows_are_equal_exactly_when_their_hashes_are(rows):
    hashes = hash_rows(pa.table(list(zip(*rows, strict=True)), names=["a", "b"])).tolist()
    assert len(set(rows)) == len(set(hashes)) == len(set(zip(rows, hashes, strict=True)))


def test_stored_hashes_stay_valid():
    table = pa.table({"n": [1, None], "t": ["a text of some length", ""]})
    assert fingerprint(hash_rows(table)) == "ae22399cd6016732732f8dd1c4ef94e1"


def test_a_sample_with_copies_is_recovered_in_its_order():
    rng = np.random.default_rng(0)
    table = pa.table({"a": rng.integers(30, size=2000), "b": rng.integers(20, size=2000)})
    sample, shuffled = table.take(rng.permutation(2000)[:700]), table.take(rng.permutation(2000))
    found = recover(hash_rows(sample), shuffled.to_batches(99), 2)
    assert (found.rows, found.scanned) == (sample, 2000)
    assert fingerprint(hash_rows(table)) == fingerprint(hash_rows(shuffled))

    found = recover(hash_rows(table), shuffled.slice(3).to_batches(99), 2)
    assert (found.rows, found.missing) == (None, 3)


def test_a_snapshot_keeps_few_whole_rows_and_no_identifier():
    numbers = np.arange(50_000)
    table = pa.table({"a": numbers, "b": numbers, "id": numbers, "spare": numbers, "y": numbers})
    columns = (Column("a", "number"), Column("b", "number"))
    features = [
        FeatureRecord("id", "identifier", False, None),
        FeatureRecord("spare", "number", False, None),
    ]
    manifest = Manifest("regression", "y", "float", "float", "rmse", columns)
    files = Snapshot.take(table, numbers[::2]).narrowed(manifest, features).files()
    examples, profile = (Kept.read(files[name]).table for name in (EXAMPLES_FILE, PROFILE_FILE))
    assert (examples.shape, examples["a"]) == ((1000, 2), examples["b"])
    assert profile.column_names == ["a", "b", "spare"]
    assert np.count_nonzero(np.equal(profile["a"], profile["b"])) < 20
    assert not (np.asarray(profile["a"]) % 2).any()
