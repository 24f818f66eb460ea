"""What fine-tuning is given and what it gives back, in terms that need no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dbautoml.records import Setting
from dbautoml.scoring.model import Encoded, Singles
from dbautoml.text.linear import Labelled

# The planned length is set again this often, by the speed so far.
STEPS_PER_HORIZON = 10
_WARM_UP_SHARE = 0.08


@dataclass(frozen=True)
class Schedule:
    """The rate rises, then falls to zero at the planned last step: the horizon."""

    rate: float
    batch: int
    horizons: tuple[int, ...] = ()  # one for each `STEPS_PER_HORIZON` steps
    steps: int = 0  # after which its weights were best

    def share_of_rate(self, step: int) -> float:
        horizon = self.horizons[step // STEPS_PER_HORIZON]
        return max(0.0, min(1.0, (step + 1) / (_WARM_UP_SHARE * horizon)) * (1 - step / horizon))

    def settings(self) -> dict[str, Setting]:
        return {"learning_rate": self.rate, "batch_size": self.batch, "steps": self.steps}


@dataclass(frozen=True, eq=False)
class Tuning:
    start: Encoded
    texts: Sequence[str]
    labels: Labelled
    held: Sequence[str]
    # From the held texts' outputs to the user's metric, and to a rank that is least for the best.
    judge: Callable[[Singles], tuple[float, tuple[float, float]]]
    schedules: Sequence[Schedule]
    epochs: float
    deadline: float  # by `time.monotonic`
    threads: int
    seed: int


@dataclass(frozen=True)
class Attempt:
    schedule: Schedule
    score: float  # at its best check
    was_cut: bool
    started: float
    seconds: float


@dataclass(frozen=True, eq=False)
class Tuned:
    reader: Encoded
    outputs: Singles  # for the held texts
    schedule: Schedule
    attempts: tuple[Attempt, ...]
    device: str
