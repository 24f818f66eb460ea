"""The second tier: a linear model of a frozen encoder's view of the text."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dbautoml.scoring.model import Encoded, Singles
from dbautoml.scoring.structure import block_bytes
from dbautoml.scoring.text.encoding import Embedder, Tokenizer
from dbautoml.training.data.dataset import PROBE_ROWS
from dbautoml.training.data.readers import FittedReader, ReaderRecipe
from dbautoml.training.data.target import Rows
from dbautoml.training.lab import Lab
from dbautoml.training.limits import worker_count
from dbautoml.training.texts.crossing import Problem, cross_fit, settle_line
from dbautoml.training.texts.encoders import joined_texts, untrained
from dbautoml.training.texts.processes import memory_of, run_here

_FEWEST_TO_LEARN_FROM = 100
_MOST_ROWS_AT_ONCE = 1_024
# Of the tier's time, this is kept for the linear models.
_LINE_SHARE = 0.15


def fit_embedded(lab: Lab, recipe: ReaderRecipe, seconds: float) -> FittedReader | None:
    dataset, splits, left = lab.dataset, lab.dataset.splits, lab.deadline_in(seconds)
    start = untrained(recipe, dataset.target.width)
    # Where time runs out, it is training rows that go without.
    needed = np.r_[len(dataset) + np.arange(PROBE_ROWS), splits.validated]
    order = np.r_[needed, splits.order[~np.isin(splits.order, needed)]]
    # Each worker copies its fold's vectors.
    room = memory_of(lab.options) // (
        3 * max(worker_count(lab.options.threads), 2) * 4 * len(start.weights)
    )
    allowed = math.inf if recipe.embedded else (1 - _LINE_SHARE) * left()
    vectors = _embed(lab, start, order[: recipe.embedded or room], allowed)
    if len(vectors) < min(len(needed) + _FEWEST_TO_LEARN_FROM, len(order)):
        return None
    centre, spread = vectors.mean(axis=0), vectors.std(axis=0)
    scale = 1 / ((spread + 0.01 * spread.mean() + 1e-9) * math.sqrt(len(spread)))
    vectors -= centre
    vectors *= scale
    problem = Problem.of("embed", dataset, vectors, order[: len(vectors)])
    if dataset.is_only_text and lab.options.text == "finetune":
        problem = replace(problem, is_shared=False)  # The tuned encoder may then replace this one.
    line = recipe.line or settle_line(lab, problem, max(left(), _LINE_SHARE * seconds / 2))
    if line is None or (crossed := cross_fit(lab, problem, line)) is None:
        return None
    weights = crossed.line.weights.astype(np.float64) * scale[:, None]
    reader = replace(start, weights=weights, bias=crossed.line.bias - centre @ weights)
    recipe = replace(recipe, line=line, embedded=len(vectors))
    return FittedReader(recipe, reader, crossed.outputs, problem.is_shared)


def _embed(lab: Lab, reader: Encoded, rows: Rows, seconds: float) -> Singles:
    """The vectors of as many of the first rows as there is time for."""
    columns = [lab.dataset.texts[at] for at in reader.columns]
    memory = memory_of(lab.options)
    # onnxruntime holds the weights several times over while it loads them.
    each = 2**28 + 6 * block_bytes(reader.encoder)
    workers = max(1, min(worker_count(lab.options.threads), memory // each, len(rows) // 200))
    deadline = time.monotonic() + seconds
    calls = [
        partial(_embed_part, reader, columns, rows[at::workers], deadline) for at in range(workers)
    ]
    runs = run_here(lab, "embed", calls, lab.left(), max(memory // workers, each))
    parts = [np.empty((0, len(reader.weights))) if r.result is None else r.result for r in runs]
    done = min(at + workers * len(part) for at, part in enumerate(parts))
    vectors = np.empty((done, len(reader.weights)), np.float32)
    for at, part in enumerate(parts):
        vectors[at::workers] = part[: len(vectors[at::workers])]
    return vectors


def _embed_part(
    reader: Encoded, columns: Sequence[pa.Array], rows: Rows, deadline: float
) -> Singles:
    tokenize = Tokenizer(reader.encoder.tokenizer, reader.tokens)
    embed, started = Embedder(reader.encoder, reader.pooled), time.monotonic()
    vectors, done, step = np.empty((len(rows), len(reader.weights)), np.float32), 0, 16
    while done < len(rows) and step > 0:
        texts = joined_texts(columns, rows[done : done + step])
        vectors[done : done + step] = embed(list(map(tokenize, texts)))
        done, now = done + len(texts), time.monotonic()
        step = int(min(0.5 * done * (deadline - now) / (now - started), _MOST_ROWS_AT_ONCE))
    return vectors[:done]
