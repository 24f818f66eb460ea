"""Takes a reader into the fit, its checkpoints, and its reckoning of the time to save the model."""

from collections.abc import Sequence
from dataclasses import replace

from dbautoml.scoring.model import Encoded
from dbautoml.scoring.structure import block_bytes
from dbautoml.training.checkpoints import Checkpoints
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.readers import FittedReader
from dbautoml.training.data.signals import SignalMaker
from dbautoml.training.lab import Lab
from dbautoml.training.texts.encoders import untrained

# A blob is written, checked, sent and stored at about this rate, and a term costs as these bytes.
_BYTES_PER_SECOND, _BYTES_PER_TERM = 15e6, 120
_LARGEST_CHECKPOINT = 450 * 2**20


def adopt(lab: Lab, fitted: FittedReader) -> None:
    lab.dataset, saved = with_readers(lab.dataset, [fitted]), _slimmed(fitted)
    if (
        isinstance(saved.reader, Encoded)
        and block_bytes(saved.reader.encoder) > _LARGEST_CHECKPOINT
    ):
        lab.checkpoints = Checkpoints()  # No later trial could be resumed without this reader.
    lab.checkpoints.save(saved)
    keep_time_to_save(lab, fitted)


def saving_seconds(size: int) -> float:
    return size / _BYTES_PER_SECOND


def keep_time_to_save(lab: Lab, fitted: FittedReader) -> None:
    """Later stages reckon only with the time that their own members take."""
    if isinstance(reader := fitted.reader, Encoded):
        is_first = fitted is next(each for each in lab.dataset.readers if each.recipe.encoder)
        size = block_bytes(reader.encoder) + is_first * reader.encoder.words.nbytes
    else:
        size = reader.weights.nbytes + len(reader.terms) * _BYTES_PER_TERM
    lab.clock = replace(lab.clock, deadline=lab.clock.deadline - saving_seconds(size))


def with_readers(dataset: Dataset, readers: Sequence[FittedReader]) -> Dataset:
    maker = SignalMaker(dataset)
    for fitted in readers:
        maker.add_reader(fitted)
    return maker.finish()


def _slimmed(fitted: FittedReader) -> FittedReader:
    """Without the weights that the encoder was published with, which `restored` reads again."""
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
