"""How a model was built: what was tried, and what is served."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbautoml.analysis.report.facts import Facts
from dbautoml.analysis.report.formats import metric_name
from dbautoml.analysis.report.plots import Axis, Plane, Plot
from dbautoml.metrics import REPORTED
from dbautoml.records import LeaderboardEntry

STAGE_NAMES = {
    "read": "Read the table",
    "text": "Read the text",
    "floor": "Fit a first model",
    "construct": "Combine columns",
    "select": "Compare algorithms",
    "rows": "Sample rows",
    "features": "Choose columns",
    "tune": "Tune settings",
    "bag": "Repeat and average",
    "stack": "Stack models",
    "export": "Check and save",
}
ENSEMBLE_NAMES = {
    "served": "The served model",
    "all_models": "Blend of all models",
    "best_of_family": "Blend of each algorithm's best",
}
_LEADERS = 10


def members(leaderboard: Sequence[LeaderboardEntry]) -> list[LeaderboardEntry]:
    return sorted((entry for entry in leaderboard if entry.weight), key=lambda entry: -entry.weight)


@dataclass(frozen=True)
class Standings:
    shown: Sequence[LeaderboardEntry]
    folded: Sequence[LeaderboardEntry]


def standings(leaderboard: Sequence[LeaderboardEntry]) -> Standings:
    """The leaders, all that is served, and the baseline come first."""

    def matters(entry: LeaderboardEntry) -> bool:
        return entry.rank <= _LEADERS or entry.weight > 0 or entry.model in ("served", "baseline")

    return Standings(
        list(filter(matters, leaderboard)), [entry for entry in leaderboard if not matters(entry)]
    )


def progress_plot(facts: Facts) -> Plot | None:
    done = sorted((t.started + t.seconds, t.score) for t in facts.trials if t.score is not None)
    if not done:
        return None
    times, scores = np.array(done).T
    sign = 1 if REPORTED[facts.score.metric].higher_is_better else -1
    best = sign * np.maximum.accumulate(sign * scores)
    end = max(facts.history.fit_seconds or 0, times[-1])
    served = [e.score for e in facts.leaderboard if e.model == "served" and e.score is not None]
    # A few poor trials would flatten the differences among the good ones.
    middle = np.median(scores)
    near = sign * (middle - scores) <= 5 * abs(best[-1] - middle) + 0.02 * abs(middle)
    y = Axis.around(metric_name(facts.score.metric), np.r_[scores[near], best, served])
    plane = Plane(Axis.around("Seconds into the fit", [0, end]), y)
    inside = (y.low <= scores) & (scores <= y.high)
    marks = [
        plane.dots(times[inside], scores[inside], "plain", "A trial"),
        plane.line(np.repeat(np.r_[times, end], 2)[1:-1], np.repeat(best, 2), "s0", "Best so far"),
        *(plane.dots([end], [score], "s1 large", "The served model") for score in served),
    ]
    better = "Higher" if sign > 0 else "Lower"
    caption = f"{better} is better. A long flat end means that more time gains little."
    if hidden := np.count_nonzero(~inside):
        caption += f" Trials off the scale: {hidden}."
    return plane.plot("Score against time spent", caption, marks)
