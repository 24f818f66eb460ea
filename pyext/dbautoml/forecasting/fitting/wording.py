"""What a forecast fit tells its caller, and leaves in the catalog."""

from collections.abc import Iterator, Mapping, Sequence

from dbautoml.analysis.report.forecast_facts import SERVED, Judgement
from dbautoml.forecasting.fitting.blending import Choice
from dbautoml.forecasting.fitting.effects import LEADERS, YEARLY, Effects
from dbautoml.forecasting.fitting.lab import Outcome
from dbautoml.forecasting.model import Plan
from dbautoml.forecasting.request import ForecastRequest
from dbautoml.records import FeatureRecord, Finding, LeaderboardEntry

_BASELINES = {
    "naive": "the last value",
    "seasonal_naive": "the last season",
    "zero": "zero where a series is mostly zeros",
}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def describe_series(plan: Plan, count: int) -> str:
    seasons = " and ".join(map(str, plan.seasons))
    repeats = f"repeating every {seasons}" if seasons else "with no season"
    return f"{plural(count, 'series')} by {plan.grid.calendar}, {repeats}"


def describe_effects(effects: Effects) -> str:
    return ", ".join(effects.used) or ("none helps" if effects.gains else "skipped: none to try")


def describe_backtests(methods: int, origins: int) -> str:
    return f"{plural(methods, 'method')} from {plural(origins, 'origin')}"


def describe_weights(weights: Mapping[str, float]) -> str:
    ranked = sorted(weights.items(), key=lambda each: -each[1])
    return ", ".join(f"{method} {weight:.0%}" for method, weight in ranked)


def against_naive(judgement: Judgement) -> str:
    served = judgement.standing(SERVED)
    p_value = f"p = {judgement.p_value:.2g}" if judgement.p_value >= 0.001 else "p < 0.001"
    return (
        f"Against naive it won {served.wins:,} and lost {served.losses:,} of "
        f"{judgement.units:,} {judgement.unit} ({judgement.test}: {p_value})."
    )


def verdicts(
    choice: Choice, judgement: Judgement | None, plan: Plan, steps: int
) -> Iterator[Finding]:
    if choice.reason:
        (method,) = choice.weights
        message = f"The model serves the naive forecast, {_BASELINES[method]}: {choice.reason}."
        if method == "zero" and plan.metric == "mase":
            message += ' To forecast the average demand instead, set {"metric": "rmsse"}.'
        yield Finding("naive", "warning", None, message)
    if judgement is None:
        return
    served, naive = judgement.standing(SERVED), judgement.standing("naive")
    if not choice.reason and served.score > naive.score:
        message = "The model beat naive in the backtests that chose it, but not in the later one."
        yield Finding("lost_to_naive", "warning", None, f"{message} {against_naive(judgement)}")
    elif set(choice.weights) != {"naive"}:
        yield Finding("against_naive", "note", None, against_naive(judgement))
    if steps < plan.horizon:
        message = (
            f"The history is short for this horizon, so the backtests cover {steps:,} of its "
            f"{plan.horizon:,} periods. Later ones are less certain than the score suggests."
        )
        yield Finding("short_history", "note", None, message)


def skipped(methods: Sequence[str], columns: Sequence[str]) -> Iterator[Finding]:
    if columns:
        message = f"There was too little time or history to try: {', '.join(columns)}."
        yield Finding("untried_columns", "warning", columns[0], message)
    if methods:
        message = f"The budget left no time for these methods: {', '.join(methods)}."
        yield Finding("skipped_methods", "note", None, message)


def features(request: ForecastRequest, effects: Effects) -> Iterator[FeatureRecord]:
    yield FeatureRecord(request.time, "time", True, None)
    yield from (FeatureRecord(name, "series", True, None) for name in request.options.series)
    tried = [name for name in (YEARLY, LEADERS) if name in effects.gains]
    for name in (*request.known, *tried):
        kind = "effect" if name in tried else "future"
        if name in effects.used:
            reason = f"lowered the error in backtests by {effects.gains[name]:.0%}"
        else:
            reason = "showed no gain in backtests" if name in effects.gains else "was not tried"
        yield FeatureRecord(name, kind, name in effects.used, reason)


def leaderboard(
    judgement: Judgement | None, weights: Mapping[str, float], tried: Mapping[str, Outcome]
) -> Iterator[LeaderboardEntry]:
    for rank, each in enumerate(judgement.standings if judgement else (), start=1):
        is_served = each.method == SERVED
        members = weights if is_served else [each.method]
        yield LeaderboardEntry(
            rank=rank,
            model=each.method,
            algorithm="ensemble" if is_served else each.method,
            score=each.score,
            weight=weights.get(each.method, 0.0),
            fit_seconds=each.seconds,
            latency_us=1e6 * sum(tried[method].forecast_seconds for method in members),
            params={
                "wins": each.wins,
                "losses": each.losses,
                "mean_rank": round(each.mean_rank, 3),
            },
        )
