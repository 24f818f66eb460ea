"""What a forecast fit measured on its test window, and what its report is made from."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats

BACKTEST_FILE = "backtest"
SERVED = "served"


@dataclass(frozen=True)
class Standing:
    """A method on the test window. Wins and losses are against naive."""

    method: str
    score: float
    mean_rank: float
    wins: int
    losses: int
    seconds: float


@dataclass(frozen=True)
class Judgement:
    standings: Sequence[Standing]
    # What is ranked and counted: each series, or with few of them each forecast.
    unit: str
    units: int
    critical_difference: float
    test: str
    # That the served model and naive are equally good.
    p_value: float
    coverage: float
    # The mean error at each step: of the served model, and of each baseline.
    by_step: dict[str, list[float]]

    def standing(self, method: str) -> Standing:
        return next(each for each in self.standings if each.method == method)


@dataclass(frozen=True, eq=False)
class Tested:
    """The test window's forecasts as (rows, steps), where a row is a series at one origin."""

    series: NDArray[np.int64]
    timestamps: NDArray[np.int64]  # microseconds since 1970
    actual: Floats
    forecast: Floats
    low: Floats
    high: Floats
    naive: Floats


def write_backtest(judgement: Judgement, tested: Tested) -> bytes:
    file, text = io.BytesIO(), json.dumps(asdict(judgement)).encode()
    np.savez(file, judgement=np.frombuffer(text, np.uint8), **asdict(tested))
    return file.getvalue()


def read_backtest(content: bytes) -> tuple[Judgement, Tested]:
    arrays = np.load(io.BytesIO(content), allow_pickle=False)
    judgement = json.loads(arrays["judgement"].tobytes())
    judgement["standings"] = [Standing(**each) for each in judgement["standings"]]
    return Judgement(**judgement), Tested(*(arrays[field.name] for field in fields(Tested)))
