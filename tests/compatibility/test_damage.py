"""A damaged blob of any kind is refused with our own error, or else gives sound answers."""

import json
import lzma
import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pytest

import dbautoml
from dbautoml.errors import AutoMLError
from dbautoml.forecasting import blob as forecast_blob
from dbautoml.forecasting import inspection as forecast_inspection
from dbautoml.forecasting.output import forecast_table
from dbautoml.scoring import intervals
from dbautoml.scoring.blob import inspection
from dbautoml.scoring.scorer import Scorer

BLOBS = sorted((Path(__file__).parent / "released" / dbautoml.__version__).glob("*.onnx.xz"))
TRIALS = int(os.environ.get("DBAUTOML_FUZZ_TRIALS", "45"))
ODD = [-1, 0, 1, 7, 2**31, 10**400, 0.5, -1e308, np.nan, None, True, "", "%", "\ud800", [], [1], {}]
VALUES = {"number": 1.5, "date": "2024-01-01", "category": "plus", "text": "hello invoice"}


def places(entry):
    """Long lists count as their first items, so that the other fields have their turn."""
    for key, value in entry.items() if isinstance(entry, dict) else enumerate(entry[:3]):
        yield entry, key
        yield from places(value) if isinstance(value, dict | list) else ()


def with_damaged_metadata(blob, generator):
    proto = onnx.load_model_from_string(blob)
    entry = generator.choice(proto.metadata_props)
    fields = json.loads(entry.value)
    owner, key = generator.choice(list(places(fields)))
    if generator.random() < 0.15:
        del owner[key]
    else:
        owner[key] = generator.choice(ODD)
    entry.value = "[" * 100_000 if generator.random() < 0.03 else json.dumps(fields)
    return proto.SerializeToString()


def with_damaged_bytes(blob, generator):
    at = generator.randrange(len(blob))
    return blob[:at] + generator.randbytes(1) + blob[at + generator.choice([0, 1, 1, 1, 1, 2]) :]


def import_and_use(blob):
    if forecast_blob.is_forecast(blob):
        forecast_inspection.inspect(blob)
        assert len(forecast_table(forecast_blob.read_blob(blob), None))
        return
    inspection.inspect(blob)
    scorer = Scorer(blob)
    manifest = scorer.manifest
    manifest.to_json().encode()
    rows = pa.table({each.name: [VALUES[each.kind], None] for each in manifest.columns})
    assert not np.isnan(scorer.score(rows).values).any()
    if manifest.task == "regression":
        with suppress(AutoMLError):
            assert intervals.half_width(manifest, 0.9) >= 0


@pytest.mark.parametrize("path", BLOBS, ids=lambda path: path.name.partition(".")[0])
def test_damage_is_refused_or_harmless(path):
    blob, generator, refused = lzma.decompress(path.read_bytes()), random.Random(path.name), 0
    import_and_use(blob)
    for trial in range(TRIALS):
        damaged = (with_damaged_metadata if trial % 3 else with_damaged_bytes)(blob, generator)
        try:
            with np.errstate(all="ignore"):
                import_and_use(damaged)
        except AutoMLError:
            refused += 1
    assert refused > TRIALS / 4
