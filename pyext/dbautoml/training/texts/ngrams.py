"""The first tier: a linear model of one column's words, pairs of words and pieces of words."""

from functools import partial

import numpy as np
import pyarrow as pa

from dbautoml.scoring.model import Indices, Ngrams
from dbautoml.scoring.text.terms import is_word
from dbautoml.text.linear import Labelled
from dbautoml.text.vocabulary import TermMatrix
from dbautoml.training.data.readers import FittedReader, ReaderRecipe
from dbautoml.training.lab import Lab
from dbautoml.training.texts.crossing import Problem, cross_fit, settle_line
from dbautoml.training.texts.processes import memory_of, run_here

# Terms give way to outputs down to the fewest, and then only for the larger limit on weights.
_MOST_TERMS, _FEWEST_TERMS = 200_000, 30_000
_USUAL_WEIGHTS, _MOST_WEIGHTS = 3_000_000, 10_000_000
_MOST_FLAGS, _FLAG_CHOICES = 24, 5_000
# In standard errors. No useless word passes, so choosing with every label in view flatters nothing.
_SIGNIFICANT = 5.5
_FEWEST_TEXTS = 20


def fit_ngrams(lab: Lab, recipe: ReaderRecipe, seconds: float) -> FittedReader | None:
    dataset, (column,), left = lab.dataset, recipe.columns, lab.deadline_in(seconds)
    width = dataset.target.width
    most = min(max(_USUAL_WEIGHTS // width, _FEWEST_TERMS), _MOST_TERMS, _MOST_WEIGHTS // width)
    call = partial(_term_matrix, dataset.texts[column], len(dataset), most)
    (run,) = run_here(lab, "ngrams", [call], lab.left(), memory_of(lab.options))
    if (matrix := run.result) is None:
        return None
    problem = Problem.of("ngrams", dataset, matrix.rows)
    line = recipe.line or settle_line(lab, problem, max(left(), seconds / 3))
    if line is None or (crossed := cross_fit(lab, problem, line)) is None:
        return None
    # A word by itself helps the trees only where it may change what another column means.
    has_company = len(dataset.columns) > 1
    flags = _choose_flags(matrix, problem.labels) if has_company else np.zeros(0, np.int32)
    weights, bias = crossed.line.weights * matrix.rarity[:, None], crossed.line.bias
    reader = Ngrams(column, matrix.terms, matrix.rarity**2, weights, bias.astype(np.float64), flags)
    outputs = np.hstack([crossed.outputs, matrix.rows[:, flags].toarray() > 0])
    return FittedReader(ReaderRecipe("ngrams", recipe.columns, line), reader, outputs, True)


def _term_matrix(texts: pa.Array, counted: int, most: int) -> TermMatrix:
    return TermMatrix.of(texts.to_pylist(), counted, most)


def _choose_flags(matrix: TermMatrix, labels: Labelled) -> Indices:
    """The words that clearly bear on the target, and then the commonest."""
    words = np.flatnonzero(list(map(is_word, matrix.terms)))[:_FLAG_CHOICES]
    rows = len(labels.weight)
    held = (matrix.rows[:rows, words] > 0).astype(np.float32)
    counts, centred = held.sum(axis=0), labels.wanted - labels.wanted.mean(axis=0)
    chance = np.outer(counts * (1 - counts / rows), centred.var(axis=0)) + 1
    strength = (np.abs(held.T @ centred) / np.sqrt(chance)).max(axis=1)
    order = np.argsort(-strength * (strength > _SIGNIFICANT), kind="stable")
    varies = np.minimum(counts, rows - counts)[order] >= _FEWEST_TEXTS
    return np.asarray(words[order[varies]][:_MOST_FLAGS], np.int32)
