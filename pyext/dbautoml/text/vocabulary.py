"""Chooses a column's terms, and lays its texts out as a sparse matrix of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from dbautoml.scoring.model import Singles
from dbautoml.scoring.text.terms import is_phrase, phrase, pieces, tokens_of

# A word has about ten pieces, which together should not drown it.
_PIECE_SCALE = 0.5
# A term of one text alone teaches nothing, and may be somebody's account number.
_FEWEST_TEXTS = 2
_TEXTS_AT_ONCE = 2_000

_Numbers = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """Each row has the `rarity` of each term that its text holds, scaled to a length under 1."""

    terms: tuple[str, ...]  # the commonest first
    rarity: Singles
    rows: sparse.csr_array

    @classmethod
    def of(cls, texts: Sequence[str], counted: int, most_terms: int) -> "TermMatrix":
        """Terms are chosen by the first `counted` texts. Each distinct token is cut up once."""
        numbers, sizes, tokens = _numbered([tokens_of(t) for t in part] for part in _parts(texts))
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), sizes)
        own_terms = ([[phrase(t), *pieces(t)] for t in part] for part in _parts(tokens))
        term_numbers, term_counts, terms = _numbered(own_terms)
        in_tokens = _marks(np.repeat(np.arange(len(tokens)), term_counts), term_numbers)
        follows = owners[1:] == owners[:-1]
        pairs = pa.array((numbers[:-1].astype(np.int64) * len(tokens) + numbers[1:])[follows])
        pairs = pairs.dictionary_encode()
        in_pairs = _marks(owners[1:][follows], np.asarray(pairs.indices), len(texts))
        held = sparse.hstack([_marks(owners, numbers) @ in_tokens, in_pairs], format="csr")

        counts = np.bincount(held.indices[: held.indptr[counted]], minlength=held.shape[1])
        enough = max(1, np.count_nonzero(counts >= _FEWEST_TEXTS))
        kept = np.argsort(-counts, kind="stable")[: min(most_terms, enough)]
        firsts, seconds = np.divmod(np.asarray(pairs.dictionary, np.int64), len(tokens))
        names = [
            terms[at] if at >= 0 else phrase(tokens[firsts[~at]], tokens[seconds[~at]])
            for at in np.where(kept < len(terms), kept, ~(kept - len(terms))).tolist()
        ]
        return cls._weighed(names, counts[kept] / counted, held[:, kept])

    @classmethod
    def _weighed(
        cls, terms: Sequence[str], shares: NDArray[np.floating], held: sparse.csr_array
    ) -> "TermMatrix":
        scale = np.where(list(map(is_phrase, terms)), 1.0, _PIECE_SCALE)
        rarity = (scale * (1 - np.log(shares))).astype(np.float32)
        rows = sparse.csr_array((rarity[held.indices], held.indices, held.indptr), held.shape)
        rows.data /= np.repeat(np.sqrt(1 + rows @ rarity), np.diff(rows.indptr))
        return cls(tuple(terms), rarity, rows)


def _parts(items: Sequence[str]) -> list[Sequence[str]]:
    return [items[start : start + _TEXTS_AT_ONCE] for start in range(0, len(items), _TEXTS_AT_ONCE)]


def _numbered(parts: Iterable[list[list[str]]]) -> tuple[_Numbers, _Numbers, list[str]]:
    """Lists of strings as numbers laid end to end, the lists' sizes, and the distinct strings."""
    chunks: list[pa.Array] = []
    sizes: list[int] = []
    for lists in parts:
        chunks.append(pa.array(list(chain.from_iterable(lists)), pa.large_string()))
        sizes += map(len, lists)
    encoded = pa.concat_arrays(chunks).dictionary_encode()
    return np.asarray(encoded.indices), np.array(sizes), encoded.dictionary.to_pylist()


def _marks(rows: _Numbers, columns: _Numbers, height: int | None = None) -> sparse.csr_array:
    shape = (height or int(rows.max()) + 1, int(columns.max(initial=0)) + 1)
    places = (rows.astype(np.int32, copy=False), columns)
    return sparse.csr_array((np.ones(len(rows), np.bool_), places), shape)
