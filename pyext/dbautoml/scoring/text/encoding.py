"""Runs an encoder in onnxruntime."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dbautoml.errors import InvalidModel
from dbautoml.scoring.model import Encoded, Encoder, Floats, Singles
from dbautoml.scoring.text.extras import require

Tokens = Sequence[int]
# Raises if the work is no longer wanted.
Poll = Callable[[], None]

# Enough for the products to run at full speed, and few enough to stay in cache.
_TOKENS_AT_ONCE = 768
_REMEMBERED_BYTES = 16 * 2**20
_BYTES_PER_ENTRY = 200


def joined(parts: Sequence[str]) -> str:
    """One row's columns as the one text that an encoder reads."""
    return " ".join(filter(None, (part.strip() for part in parts)))


class Tokenizer:
    """It works a text at a time, since the library's batches would start threads."""

    def __init__(self, definition: bytes, most_tokens: int) -> None:
        tokenizers = require("tokenizers")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(definition.decode())
        except Exception as error:  # The library raises no narrower class.
            raise InvalidModel(f"The encoder's tokenizer cannot be read: {error}") from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(most_tokens)

    @property
    def size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def __call__(self, text: str) -> list[int]:
        # A tokenizer that adds no marks of its own gives nothing for an empty text.
        return self._tokenizer.encode(text).ids or [0]


class Embedder:
    """Only rows of one length run together, so none is padded or depends on its batch."""

    def __init__(self, encoder: Encoder, pooled: Sequence[int]) -> None:
        from dbautoml.scoring.blob.transformer import encoder_graph
        from dbautoml.scoring.runtime import open_session

        self._words = encoder.words
        self._session = open_session(encoder_graph(encoder, pooled))
        self._size = len(pooled) * encoder.words.shape[1]

    def __call__(self, rows: Sequence[Tokens], poll: Poll | None = None) -> Singles:
        vectors = np.empty((len(rows), self._size), np.float32)
        for batch in _of_one_length(rows):
            if poll:
                poll()
            words = self._words[[rows[at] for at in batch]]
            vectors[batch] = self._session.run(None, {"words": words})[0]
        return vectors


def _of_one_length(rows: Sequence[Tokens]) -> Iterator[list[int]]:
    by_length: dict[int, list[int]] = {}
    for at, tokens in enumerate(rows):
        by_length.setdefault(len(tokens), []).append(at)
    for length, alike in by_length.items():
        step = max(1, _TOKENS_AT_ONCE // length)
        yield from (alike[start : start + step] for start in range(0, len(alike), step))


class EncodedReader:
    """Remembers its latest answers, since an explanation asks about few texts many times."""

    def __init__(self, reader: Encoded) -> None:
        self._reader = reader
        self._tokenize = Tokenizer(reader.encoder.tokenizer, reader.tokens)
        self._embed = Embedder(reader.encoder, reader.pooled)
        self._known: dict[str, Floats] = {}
        self._known_bytes = 0

    def __call__(self, texts: Sequence[str], poll: Poll | None) -> Floats:
        if self._known_bytes > _REMEMBERED_BYTES:
            self._known, self._known_bytes = {}, 0
        known, reader = self._known, self._reader
        new = [text for text in texts if text not in known]
        vectors = self._embed(list(map(self._tokenize, new)), poll)
        for text, vector in zip(new, vectors, strict=True):
            # BLAS would round one row differently from many, and start threads.
            known[text] = np.einsum("i,ij->j", vector, reader.weights) + reader.bias
            self._known_bytes += 4 * len(text) + reader.bias.nbytes + _BYTES_PER_ENTRY
        return np.array([known[text] for text in texts]).reshape(len(texts), len(reader.bias))
