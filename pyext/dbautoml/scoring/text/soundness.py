"""Checks the shapes of a model's readers."""

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.requirements import require, require_finite, require_index
from dbautoml.scoring.structure import encoded_readers, reader_columns, reader_outputs

_MOST_OUTPUTS = 2**15 - 1


def check_readers(model: m.Model) -> None:
    columns = model.manifest.columns
    for reader in model.readers:
        read = reader_columns(reader)
        require(read, "a reader has no column")
        require_index("a reader's column", read, len(columns))
        require(all(columns[at].kind == "text" for at in read), "a reader misreads its column")
        require_finite("a reader's bias", reader.bias, None)
        require(reader_outputs(reader) <= _MOST_OUTPUTS, "a reader has too many outputs")
        if isinstance(reader, m.Ngrams):
            _check_ngrams(reader)
        else:
            _check_encoded(reader)
    inputs = {(e.columns, e.tokens, e.encoder.tokenizer) for e in encoded_readers(model)}
    require(len(inputs) <= 1, "its encoders take different tokens")


def _require_singles(what: str, array: m.Singles, *shape: int | None) -> None:
    require(array.dtype == np.float32, f"{what} is mistyped")
    require_finite(what, array, *shape)


def _check_ngrams(reader: m.Ngrams) -> None:
    terms = len(reader.terms)
    require(0 < len(set(reader.terms)) == terms, "a term is repeated")
    _require_singles("a term's mass", reader.mass, terms)
    require((reader.mass >= 0).all(), "a term's mass is negative")
    _require_singles("a term's weights", reader.weights, terms, len(reader.bias))
    require(reader.flags.shape == (len(np.unique(reader.flags)),), "a flag is repeated")
    if len(reader.flags):
        require_index("a flag", reader.flags, terms)


def _check_encoded(reader: m.Encoded) -> None:
    encoder = reader.encoder
    _require_singles("an encoder's words", encoder.words, None, None)
    _require_singles("an encoder's positions", encoder.positions, None, encoder.words.shape[1])
    most, size = encoder.positions.shape
    require(2 < reader.tokens <= most, "an encoder takes more tokens than it has positions")
    require(encoder.heads > 0 and size % encoder.heads == 0, "an encoder's heads do not fit")
    require(0 < encoder.epsilon < 1, "an encoder's epsilon is out of range")
    if encoder.distances is not None:
        _require_singles("an encoder's distances", encoder.distances, encoder.heads, 2 * most - 1)
    _check_affine(encoder.norm, size)
    for block in encoder.blocks:
        hidden = len(block.expand.bias)
        _check_affine(block.attend, size, 3 * size)
        _check_affine(block.merge, size, size)
        _check_affine(block.merged_norm, size)
        _check_affine(block.expand, size, hidden)
        _check_affine(block.contract, hidden, size)
        _check_affine(block.norm, size)
    require(0 < len(set(reader.pooled)) == len(reader.pooled), "an encoder pools a block twice")
    require_index("a pooled block", reader.pooled, len(encoder.blocks))
    require_finite(
        "a reader's weights", reader.weights, len(reader.pooled) * size, len(reader.bias)
    )


def _check_affine(affine: m.Affine, *shape: int) -> None:
    _require_singles("an encoder's weights", affine.weights, *shape)
    _require_singles("an encoder's bias", affine.bias, shape[-1])
