"""Readers in a fit's checkpoints, without the weights that the encoder was published with."""

from collections.abc import Sequence
from dataclasses import replace

from dbautoml.scoring.model import Encoded
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.readers import FittedReader
from dbautoml.training.data.signals import SignalMaker
from dbautoml.training.texts.encoders import untrained


def with_readers(dataset: Dataset, readers: Sequence[FittedReader]) -> Dataset:
    maker = SignalMaker(dataset)
    for fitted in readers:
        maker.add_reader(fitted)
    return maker.finish()


def slimmed(fitted: FittedReader) -> FittedReader:
    if not isinstance(reader := fitted.reader, Encoded):
        return fitted
    own = reader.encoder.blocks if fitted.recipe.tier == "finetune" else ()
    encoder = replace(reader.encoder, tokenizer=b"", words=reader.encoder.words[:0], blocks=own)
    return replace(fitted, reader=replace(reader, encoder=encoder))


def restored(fitted: FittedReader) -> FittedReader:
    if not isinstance(reader := fitted.reader, Encoded):
        return fitted
    published = untrained(fitted.recipe, len(reader.bias)).encoder
    encoder = replace(published, blocks=reader.encoder.blocks or published.blocks)
    return replace(fitted, reader=replace(reader, encoder=encoder))
