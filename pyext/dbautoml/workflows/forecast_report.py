"""automl_report for a forecast model: picks the series to draw, and has the page made."""

import numpy as np

from dbautoml.analysis.report.facts import Records
from dbautoml.analysis.report.forecast_facts import BACKTEST_FILE, Tested, read_backtest
from dbautoml.analysis.report.forecast_page import Example, ForecastFacts, render
from dbautoml.catalog import details
from dbautoml.catalog.versions import Version
from dbautoml.forecasting.history import row_means
from dbautoml.forecasting.model import Model
from dbautoml.forecasting.output import banded
from dbautoml.session import Session
from dbautoml.workflows.forecast import open_forecaster

_EXAMPLES = 4
_FEWEST_PERIODS, _HORIZONS_OF_HISTORY = 60, 5


def report(session: Session, version: Version, records: Records) -> str:
    model = open_forecaster(session, version)
    file = details.read_file(session, version, BACKTEST_FILE)
    judgement, tested = read_backtest(file) if file else (None, None)
    plan = model.plan
    facts = ForecastFacts(
        **vars(records),
        target=version.target,
        series=len(model.panel),
        period=str(plan.grid.calendar),
        horizon=plan.horizon,
        level=plan.level,
        weights={member.method: member.weight for member in model.members},
        examples=_examples(model, tested),
        judgement=judgement,
        tested=tested,
    )
    return render(facts)


def _examples(model: Model, tested: Tested | None) -> list[Example]:
    """The largest series. Where only a sample was backtested, the largest of those."""
    panel, made, bands = model.panel, model.forecasts, banded(model, None)
    sizes = row_means(np.abs(made.values))
    if tested:
        sizes[np.setdiff1d(np.arange(len(panel)), tested.series)] = -1
    shown = max(_FEWEST_PERIODS, _HORIZONS_OF_HISTORY * model.plan.horizon)
    history, examples = panel.history(panel.values).recent(shown), []
    for at in np.argsort(-sizes, kind="stable")[:_EXAMPLES].tolist():
        cells = np.arange(history.start[at], history.stop[at])
        past = model.plan.grid.calendar.timestamps(panel.cell_periods[cells], panel.shifts[[at]])
        ahead = (made.timestamps[at] / 1e6, *(bands[name][at] for name in bands))
        examples.append(Example(at, panel.keys[at], past / 1e6, panel.values[cells], *ahead))
    return examples
