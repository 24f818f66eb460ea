"""automl_retrain for a forecast model. A challenger takes over unless it is clearly worse."""

import json

from dbautoml.catalog import versions
from dbautoml.catalog.versions import Version
from dbautoml.forecasting.request import Contest
from dbautoml.session import Session
from dbautoml.workflows import fit_forecast, rematch
from dbautoml.workflows.fit_forecast import ForecastArguments, ForecastCall
from dbautoml.workflows.forecast import open_forecaster


def check_rematch(
    session: Session, champion: Version, budget: str | None, source: str | None
) -> ForecastCall:
    """The champion's own fit. The horizon counts periods, so the period must stay as it was."""
    plan = open_forecaster(session, champion).plan
    same = {"series": plan.columns.keys, "totals": plan.columns.totals, "future": plan.future}
    same |= {"metric": plan.metric, "level": plan.level, "timezone": plan.grid.calendar.zone}
    if plan.grid.raw:
        same |= {"frequency": str(plan.grid.calendar), "aggregate": plan.grid.aggregate}
    options = {key: value for key, value in same.items() if value} | {"gaps": plan.grid.gaps}
    given = ForecastArguments(
        source=rematch.source_name(session, champion, source),
        target=champion.target,
        time_column=plan.columns.time.name,
        horizon=plan.horizon,
        budget=rematch.budget(champion, budget),
        name=champion.name,
        options=json.dumps(options | json.loads(champion.options or "{}")),
    )
    return fit_forecast.check_call(session, given)


def retrain(session: Session, champion: Version, budget: str | None, source: str | None) -> Version:
    call = check_rematch(session, champion, budget, source)
    new, result = fit_forecast.train(session, call, versions.read_blob(session, champion))
    challenger = rematch.add_challenger(session, new, champion)
    fit_forecast.summarise(session, call, result, challenger)
    contest = result.contest
    is_worse = contest is not None and contest.is_clearly_lost
    verdict = rematch.Verdict(_figures(contest, call.options.metric), is_worse, result.fallback)
    return rematch.decide(session, challenger, champion, verdict)


def _figures(contest: Contest | None, metric: str) -> str:
    if contest is None:
        return "could not be backtested"
    values = "new values" if contest.are_new else "values that the older had seen"
    scores = f"{metric} {contest.score:.4g} against {contest.rival_score:.4g}"
    return f"on {contest.values:,} {values}: {scores}"
