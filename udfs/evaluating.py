"""Evaluating"""

from dbautoml.analysis.results import ConfusionCell, Contest, Cutoff, Gain, Measurement
from dbautoml.declare import Json, SourceName, sql_function
from dbautoml.session import Session


@sql_function()
def automl_evaluate(session: Session, model: str, source: SourceName) -> list[Measurement]:
    """The task's metrics on the source's labelled rows, each with a 95% interval and a baseline.

    The baseline is the best constant guess for these rows. Use rows that the model has not seen.

    ```sql
    SELECT * FROM automl_evaluate('churn', 'customers');
    ```
    """
    from dbautoml.workflows.evaluate import evaluate

    return evaluate(session, model, source)


@sql_function()
def automl_confusion(session: Session, model: str, source: SourceName) -> list[ConfusionCell]:
    """How many rows of each class were predicted as each class.

    ```sql
    SELECT * FROM automl_confusion('churn', 'customers');
    ```
    """
    from dbautoml.workflows.evaluate import confusion

    return confusion(session, model, source)


@sql_function()
def automl_gains(
    session: Session, model: str, source: SourceName, class_: str | None = None
) -> list[Gain]:
    """The share of a class's rows found among the likeliest 1%, 2%, ... 100% of all rows.

    `baseline` is what picking at random finds, and `ideal` what a perfect model would. `optimal`
    marks the percentile furthest above the baseline. A multiclass model needs the class named.

    ```sql
    SELECT * FROM automl_gains('churn', 'customers') WHERE optimal;
    ```
    """
    from dbautoml.workflows.evaluate import gains

    return gains(session, model, source, class_)


@sql_function()
def automl_threshold(
    session: Session, model: str, source: SourceName, options: Json, class_: str | None = None
) -> list[Cutoff]:
    """The probability at or above which to act on a row, given costs, a capacity, or both.

    The options are `capacity`, in rows, and the cost of a `false_positive`, `false_negative`,
    `true_positive` and `true_negative`. Rows with no label count by their probability.

    ```sql
    SELECT * FROM automl_threshold('churn', 'customers', '{"capacity": 50}');
    ```
    """
    from dbautoml.workflows.evaluate import threshold

    return [threshold(session, model, source, options, class_)]


@sql_function()
def automl_compare(session: Session, model: str, other: str, source: SourceName) -> list[Contest]:
    """Two models on the same rows, with a paired, two-sided test of each metric's difference.

    `wins` and `losses` count the rows where the first model did better and worse.

    ```sql
    SELECT * FROM automl_compare('churn', 'churn@1', 'customers');
    ```
    """
    from dbautoml.workflows.evaluate import compare

    return compare(session, model, other, source)
