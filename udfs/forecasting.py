"""Forecasting"""

from dbautoml.budget import DEFAULT_BUDGET
from dbautoml.declare import Budget, Json, SourceName, Table, sql_function
from dbautoml.forecasting.results import Backtested, Forecast, Moment
from dbautoml.session import Session
from dbautoml.workflows import jobs


@sql_function(writes=True)
def automl_fit_forecast(
    session: Session,
    source: SourceName,
    target: str,
    time_column: str,
    horizon: int,
    budget: Budget = Budget(DEFAULT_BUDGET),
    name: str | None = None,
    options: Json = Json("{}"),
) -> str:
    """Fits a model that forecasts `target` for `horizon` periods, and returns its reference.

    The option `series` lists the columns that tell series apart. The period and the seasons are
    inferred, and rows within a period are added up. Where nothing beats the naive forecast in
    backtests, the model serves that, and says so.

    ```sql
    SELECT automl_fit_forecast('customers', 'monthly', 'signed_up', 6, '10 s', 'intake',
                               '{"series": "plan", "frequency": "month"}');
    ```
    """
    from dbautoml.workflows.fit_forecast import ForecastArguments, check_call, fit

    given = ForecastArguments(source, target, time_column, horizon, budget, name, options)
    return fit(session, check_call(session, given)).reference


@sql_function()
def automl_forecast(
    session: Session,
    model: str,
    source: SourceName | None = None,
    level: float | None = None,
    future: SourceName | None = None,
) -> Table[Forecast]:
    """Each series' forecast for the periods after its history, with an interval.

    `source` is newer history, from which the same model forecasts with no new search. `level`
    replaces the interval's level, and `future` the table of known columns.

    ```sql
    SELECT series, ts, forecast, low, high FROM automl_forecast('intake');
    ```
    """
    from dbautoml.workflows.forecast import forecast

    return forecast(session, model, source, level, future)


@sql_function()
def automl_timeline(
    session: Session,
    model: str,
    source: SourceName | None = None,
    level: float | None = None,
    future: SourceName | None = None,
) -> Table[Moment]:
    """The history by period and then the forecasts, as one table to chart.

    It takes the arguments of `automl_forecast`, and forecasts from the rows that it shows.
    `automl_create_view` makes a live view of it.

    ```sql
    SELECT series, ts, actual, forecast FROM automl_timeline('intake', 'customers');
    ```
    """
    from dbautoml.workflows.forecast import timeline

    return timeline(session, model, source, level, future)


@sql_function()
def automl_backtest(session: Session, model: str) -> Table[Backtested]:
    """The forecasts behind a forecast model's score, beside what happened and the last value.

    ```sql
    SELECT step, avg(abs(forecast - actual)) FROM automl_backtest('intake') GROUP BY step;
    ```
    """
    from dbautoml.workflows.forecast import backtest

    return backtest(session, model)


@sql_function(writes=True)
def automl_fit_forecast_async(
    session: Session,
    source: str,
    target: str,
    time_column: str,
    horizon: int,
    budget: Budget = Budget(DEFAULT_BUDGET),
    name: str | None = None,
    options: Json = Json("{}"),
) -> int:
    """Checks the arguments of `automl_fit_forecast`, queues the fit, and returns the job's id.

    ```sql
    SELECT automl_fit_forecast_async('customers', 'monthly', 'signed_up', 6, '10 s', 'later');
    ```
    """
    from dbautoml.workflows.fit_forecast import ForecastArguments, check_call

    given = ForecastArguments(source, target, time_column, horizon, budget, name, options)
    call = check_call(session, given)
    if call.future:
        jobs.lasting(call.future)
    arguments = vars(given) | {"source": jobs.lasting(call.source)}
    return jobs.submit(session, "automl_fit_forecast", call.name, arguments)
