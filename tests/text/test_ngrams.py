"""Terms mean the same to training, to the compiled scorer and to stock onnxruntime."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from tickets import ODD_TEXTS, tickets

from dbautoml.errors import InvalidModel
from dbautoml.manifest import MOST_CHARACTERS, Column, Manifest
from dbautoml.options import FitOptions
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.stock import StockScorer
from dbautoml.scoring.text.terms import tokens_of
from dbautoml.text.linear import Labelled, fit_line
from dbautoml.text.vocabulary import TermMatrix
from dbautoml.training.data.columns import RawColumn, judge
from dbautoml.workflows.thinning import Thinner

ALPHABET = "abAB1_ .'\t\x00éßİΣя字の्ก😀\u200d\ufe0f\u00a0ﬁ"


def sum_of_outputs(reader):
    """A regressor that adds up all that a reader gives."""
    count = len(reader.bias) + len(reader.flags)
    zeros, ones = np.zeros(count), np.ones(count)
    dense = m.Dense(
        np.arange(count, dtype=np.int32), zeros, ones, -99 * ones, 99 * ones, zeros, zeros
    )
    body = m.Network(dense, (m.Layer(ones[:, None], np.zeros(1)),))
    manifest = Manifest("regression", "y", "float", "DOUBLE", "rmse", (Column("t", "text"),))
    features = tuple(m.ReaderOutput(0, at) for at in range(count))
    member = m.Member("sum", (body,), 1.0, np.zeros(1), "identity", 1.0)
    return m.Model(manifest, features, (member,), -1e9, 1e9, 1.0, np.zeros(1), (reader,))


def reader_of(matrix):
    weights = np.random.default_rng(0).normal(size=(len(matrix.terms), 2)).astype(np.float32)
    flags = np.arange(min(3, len(matrix.terms)), dtype=np.int32)
    scaled = weights * matrix.rarity[:, None]
    return m.Ngrams(0, matrix.terms, matrix.rarity**2, scaled, np.ones(2), flags), weights


def assert_all_agree(texts):
    read = [(text or "")[:MOST_CHARACTERS] for text in texts]
    matrix = TermMatrix.of(read * 2, 2 * len(read), 10**6)
    reader, weights = reader_of(matrix)
    rows = matrix.rows[: len(read)]
    trained = (rows @ weights).sum(axis=1) + 2 + (rows[:, reader.flags].toarray() > 0).sum(axis=1)
    blob, table = write_blob(sum_of_outputs(reader)), pa.table({"t": pa.array(texts, pa.string())})
    scorer = Scorer(blob)
    compiled = scorer.score(table).values[:, 0]
    np.testing.assert_allclose(compiled, trained, atol=1e-4)
    np.testing.assert_allclose(StockScorer(blob).score(table).values[:, 0], compiled, atol=1e-9)
    assert [scorer.score_row({"t": text}).values[0, 0] for text in texts] == compiled.tolist()


def test_odd_texts_read_alike_everywhere():
    assert_all_agree(ODD_TEXTS)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(ALPHABET, max_size=70) | st.text(max_size=20), min_size=1, max_size=5))
def test_any_texts_read_alike_everywhere(texts):
    assert_all_agree(texts)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't  PANIC!", ["don", "'", "t", "panic", "!"]),
        ("Größe ПАРОЛЬ", ["größe", "пароль"]),
        ("我的wifi坏了", ["我", "的", "wifi", "坏", "了"]),
        ("पासवर्ड रीसेट", ["पासवर्ड", "रीसेट"]),
        ("ok👍❤️", ["ok", "👍", "❤"]),
    ],
)
def test_tokens(text, tokens):
    assert tokens_of(text)[1:] == tokens


def test_a_term_of_one_text_is_not_kept():
    matrix = TermMatrix.of(["card 4111 4111", "card lost", "probe 4111"], 2, 1_000)
    assert " card " in matrix.terms
    assert not [term for term in matrix.terms if "1" in term or "lost" in term]


@pytest.mark.parametrize(
    "change",
    [
        {"flags": np.array([10**6], np.int32)},
        {"mass": np.ones(2, np.float32)},
        {"bias": np.ones(3)},
        {"column": 1},
    ],
)
def test_an_unsound_reader_is_refused(change):
    reader, _ = reader_of(TermMatrix.of(["some words", "some more words"], 2, 100))
    with pytest.raises(InvalidModel):
        write_blob(replace(sum_of_outputs(reader), readers=(replace(reader, **change),)))


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_the_solver_finds_what_scikit_learn_does(task):
    generator = np.random.default_rng(0)
    x = generator.normal(1, 1, (400, 6)).astype(np.float32)
    raw = (x - 1) @ generator.normal(size=(6, 3)) + generator.normal(size=(400, 3))
    weight = generator.uniform(0.5, 2, 400).astype(np.float32)
    exact = LogisticRegression(C=0.5, tol=1e-8, max_iter=1_000)
    if task == "regression":
        wanted, expected = raw, Ridge(2).fit(x, raw, weight).predict(x)
    elif task == "multiclass":
        wanted = np.eye(3)[raw.argmax(axis=1)]
        expected = exact.fit(x, raw.argmax(axis=1), weight).predict_proba(x)
    else:
        wanted = raw[:, : 1 if task == "binary" else 3] > 1
        expected = np.array([exact.fit(x, y, weight).predict_proba(x)[:, 1] for y in wanted.T]).T
    labels = Labelled(task, wanted.astype(np.float32), weight)
    line = fit_line(x, labels, np.array(0.5, np.float32), steps=40)
    np.testing.assert_allclose(labels.expected(line(x)), expected, atol=3e-3)


NUMBERS = range(400)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (tickets(400)["body"].to_pylist(), "text"),
        ([f"note {n} for the team" if n % 5 == 0 else None for n in NUMBERS], "text"),
        ([f"我的快递还没有到{chr(0x4E00 + n)}" for n in NUMBERS], "text"),
        ([f"พัสดุยังไม่มาถึงบ้านเลย{n}" for n in NUMBERS], "text"),
        ([f"I would like to hear about offer {n % 40}" for n in NUMBERS], "text"),
        ([f"bank transfer of kind {n % 4}" for n in NUMBERS], "category"),
        ([f"New York {n % 90}" for n in NUMBERS], "category"),
        ([f"ab{n:x}-77cd-{n * 7919:x}" for n in NUMBERS], "identifier"),
        ([f"user{n}@example.com" for n in NUMBERS], "identifier"),
    ],
)
def test_text_is_told_from_categories_and_identifiers(values, kind):
    assert judge(RawColumn("x", pa.chunked_array([values]), len(values)), None).type == kind


def test_more_text_than_a_budget_can_use_is_sampled_evenly():
    rows = 30_000
    notes = [f"{'many words in this note ' * 20}{n}" for n in range(rows)]
    table = pa.table({"n": range(rows), "note": notes, "label": ["x"] * rows})

    def sample(batch_rows, seconds=5):
        thinner = Thinner(FitOptions(), seconds)
        for batch in table.to_batches(batch_rows):
            thinner.add(batch)
        kept, is_whole = thinner.finish()
        return kept["n"].to_pylist(), is_whole

    kept, is_whole = sample(1_000)
    assert not is_whole
    assert 3_500 < len(kept) < 4_500
    assert abs(np.mean(kept) / rows - 0.5) < 0.02
    assert sample(7_777) == (kept, False)
    assert sample(1_000, seconds=300) == (list(range(rows)), True)
