"""A text's reader as a candidate by itself. It is fitted already, so this passes its scores on."""

import numpy as np

from dbautoml.scoring.model import Dense, Layer, Network, ReaderOutput
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.learner import Algorithm, Fitted, Snapshot
from dbautoml.training.search.space import Params

_UNLIMITED = 1e6


def fit(lesson: Lesson, params: Params) -> Fitted:
    number, width = params["reader"], lesson.width
    features = [
        at
        for at, feature in enumerate(lesson.dataset.features)
        if isinstance(feature, ReaderOutput) and feature.reader == number
    ]
    zeros, ones = np.zeros(width), np.ones(width)
    inputs = Dense(
        np.array(features[:width], np.int32), center=zeros, scale=ones, low=-_UNLIMITED * ones,
        high=_UNLIMITED * ones, softness=zeros, missing=zeros,
    )  # fmt: skip
    held = lesson.dataset.readers[number].outputs[lesson.held_rows, :width]
    return Fitted.once(Snapshot(held, lambda: [Network(inputs, (Layer(np.eye(width), zeros),))]))


ALGORITHM = Algorithm(view="dense", proxy={}, space={}, fit=fit, seconds=lambda shape, _: 0.01)
