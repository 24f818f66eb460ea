"""Background jobs"""

from dbautoml.budget import DEFAULT_BUDGET
from dbautoml.declare import Budget, Json, sql_function
from dbautoml.session import Session
from dbautoml.workflows import jobs


@sql_function(writes=True)
def automl_fit_async(
    session: Session,
    source: str,
    target: str,
    budget: Budget = Budget(DEFAULT_BUDGET),
    name: str | None = None,
    options: Json = Json("{}"),
) -> int:
    """Checks the arguments of `automl_fit`, queues the fit, and returns the job's id.

    On Postgres a `dbautoml worker` runs it, and on DuckDB a thread of this process. It starts once
    the transaction commits, and reads the source then, with your rights. Watch `automl.jobs`.

    ```sql
    SELECT automl_fit_async('customers', 'churned', '10 s', 'churn_later');
    ```
    """
    from dbautoml.workflows.fit import check_call

    call = check_call(session, source, target, budget, name, options)
    arguments = {"source": jobs.lasting(call.source), "target": target, "budget": budget}
    return jobs.submit(
        session, "automl_fit", call.name, {**arguments, "name": name, "options": options}
    )


@sql_function(writes=True)
def automl_retrain_async(
    session: Session, model: str, budget: Budget | None = None, source: str | None = None
) -> int:
    """Queues `automl_retrain`, and returns the job's id.

    ```sql
    SELECT automl_retrain_async('churn', '10 s');
    ```
    """
    from dbautoml.workflows import retrain, retrain_forecast

    champion = retrain.find_champion(session, model)
    check = (retrain_forecast if champion.task == "forecast" else retrain).check_rematch
    found = jobs.lasting(check(session, champion, budget, source).source)
    arguments = {"model": champion.name, "budget": budget, "source": source and found}
    return jobs.submit(session, "automl_retrain", champion.name, arguments)


@sql_function(writes=True)
def automl_cancel(session: Session, job: int) -> str:
    """Stops a job, and returns its state: `cancelled`, or `cancelling` while it concludes.

    A running fit saves the best model so far as an inactive version. A job that has ended is left
    as it is.

    ```sql
    SELECT automl_cancel(max(id)) FROM automl.jobs;
    ```
    """
    return jobs.cancel(session, job)


@sql_function()
def automl_wait(session: Session, job: int) -> str | None:
    """Shows a job's progress until it ends, and returns its result or raises its error.

    The result of a fit is the new version's reference. Interrupting the wait leaves the job alone.

    ```sql
    SELECT automl_wait(max(id)) FROM automl.jobs;
    ```
    """
    return jobs.wait(session, job)


@sql_function(writes=True)
def automl_resume(session: Session, job: int) -> str:
    """Queues a failed or cancelled job again, and returns its state.

    The fit keeps the models that it had finished, and has what is left of its budget.

    ```sql
    SELECT automl_resume(max(id)) FROM automl.jobs;
    ```
    """
    return jobs.resume(session, job)
