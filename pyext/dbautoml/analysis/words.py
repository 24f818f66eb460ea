"""Which words matter, to one prediction and to a model. It only scores, so any tier will do."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbautoml.analysis.background import Background
from dbautoml.analysis.shapley import Explanations
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.text.terms import TOKEN, folded, tokens_of

# Each word costs one scoring of the whole text.
_MOST_TRIED, _MOST_TRIED_WITH_ENCODER = 1_000, 100
_SHOWN = 10
_FEWEST_TEXTS = 2


@dataclass(frozen=True)
class Word:
    word: str
    contribution: float


@dataclass(frozen=True)
class LeadingWord:
    word: str
    output: int  # the one that it moves most
    effect: float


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


def leading_words(
    scorer: Scorer, background: Background, column: int, poll: Callable[[], None]
) -> list[LeadingWord]:
    """Of the examples' common words, those that move a typical row most from having no text."""
    examples = background.examples
    texts = (examples.text(column, cell) for cell in examples.cells[column])
    counts = Counter(word for text in texts for word in dict.fromkeys(tokens_of(text)[1:]))
    most = _MOST_TRIED_WITH_ENCODER * 3 if scorer.has_encoder else _MOST_TRIED
    words = [word for word, count in counts.most_common(most) if count >= _FEWEST_TEXTS]
    typical = int(np.abs(background.outputs - background.outputs.mean(axis=0)).sum(axis=1).argmin())
    values = background.rows.with_texts(typical, column, ["", *words]).score(scorer, poll).values
    effects = values[1:] - values[0]
    has_many = scorer.manifest.width > 1
    outputs = effects.argmax(axis=1) if has_many else np.full(len(words), values.shape[1] - 1)
    found = [
        LeadingWord(w, int(at), float(e[at]))
        for w, at, e in zip(words, outputs, effects, strict=True)
    ]
    # Each class or direction gets its best word before any gets a second.
    taken: Counter[tuple[int, bool]] = Counter()
    places = {}
    for each in sorted(found, key=lambda each: -abs(each.effect)):
        taken[each.output, each.effect > 0] += 1
        places[each] = taken[each.output, each.effect > 0]
    shown = sorted(places, key=places.__getitem__)[: _SHOWN + 2]
    return sorted(shown, key=lambda each: -each.effect)


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))
