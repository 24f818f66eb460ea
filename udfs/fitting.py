"""Fitting"""

from dbautoml.budget import DEFAULT_BUDGET
from dbautoml.declare import Budget, Json, SourceName, sql_function
from dbautoml.session import Session


@sql_function(writes=True)
def automl_fit(
    session: Session,
    source: SourceName,
    target: str,
    budget: Budget = Budget(DEFAULT_BUDGET),
    name: str | None = None,
    options: Json = Json("{}"),
) -> str:
    """Fits a model that predicts `target` from the other columns, and returns its reference.

    The name defaults to the source's. Fitting an existing name adds a version and makes it active,
    unless the fit reached only a fallback or `promote` is false. A name is refused if it belongs
    to another role, predicts another target, or is a default last fitted from another source.

    ```sql
    SELECT automl_fit('customers', 'churned', '10 s', 'churn');
    ```
    """
    from dbautoml.workflows.fit import check_call, fit

    return fit(session, check_call(session, source, target, budget, name, options)).reference


@sql_function()
def automl_plan(
    session: Session,
    source: SourceName,
    target: str,
    budget: Budget = Budget(DEFAULT_BUDGET),
    name: str | None = None,
    options: Json = Json("{}"),
) -> Json:
    """Shows the task, column types, splits and search that `automl_fit` would use.

    It trains and saves nothing. The result, edited or not, is valid as `options`.

    ```sql
    SELECT automl_plan('customers', 'churned', '10 s', 'churn');
    ```
    """
    from dbautoml.workflows.fit import check_call, plan

    return Json(plan(session, check_call(session, source, target, budget, name, options)))
