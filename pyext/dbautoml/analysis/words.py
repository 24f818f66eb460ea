"""Which words of a text a prediction rests on: what it would lose without each, in any tier."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbautoml.analysis.shapley import Explanations
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.text.terms import TOKEN, folded

# Each word costs one scoring of the whole text.
_MOST_TRIED, _MOST_TRIED_WITH_ENCODER = 1_000, 100
_SHOWN = 10


@dataclass(frozen=True)
class Word:
    word: str
    contribution: float


def telling_words(
    scorer: Scorer, explained: Explanations, row: int, column: int, poll: Callable[[], None]
) -> list[Word]:
    """The largest effects first, up or down. A word is taken out wherever it stands."""
    text = explained.rows.text(column, explained.rows.cells[column, row])
    places: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for match in TOKEN.finditer(text):
        places[folded(match[0])].append(match.span())
    words = list(places)[: _MOST_TRIED_WITH_ENCODER if scorer.has_encoder else _MOST_TRIED]
    shortened = explained.rows.with_texts(row, column, [_without(text, places[w]) for w in words])
    without = shortened.score(scorer, poll).values[:, explained.outputs[row]]
    effects = explained.predictions[row] - without
    largest = np.argsort(-np.abs(effects), kind="stable")[:_SHOWN]
    return [Word(words[at], float(effects[at])) for at in largest if effects[at]]


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))
