"""Tables and views of predictions"""

from dbautoml.declare import Json, SourceName, sql_function
from dbautoml.session import Session


@sql_function(writes=True)
def automl_score(
    session: Session, model: str, source: SourceName, destination: str, options: Json = Json("{}")
) -> int:
    """Writes the source's rows, with their predictions, to a table, and returns their count.

    It adds `prediction`, `probability` (not for regression) and `model_version`, with the prefix
    `automl_` where the source has such a column. The option `probabilities` adds every class's.
    Scoring again replaces the rows atomically. A table that it did not create is never touched.

    ```sql
    SELECT automl_score('churn', 'customers', 'customer_scores');
    ```
    """
    from dbautoml.workflows.score import score

    return score(session, model, source, destination, options)


@sql_function(writes=True)
def automl_create_view(
    session: Session, model: str, source: str, view: str, options: Json = Json("{}")
) -> str:
    """Creates a view with the columns of `automl_score`, live, and returns its name.

    A view of `'churn'` follows the active version, and one of `'churn@2'` stays with that one.
    With `{"sql": true}` the view holds one version as plain SQL, and needs no Python to read.

    ```sql
    SELECT automl_create_view('churn', 'customers', 'customer_risk');
    ```
    """
    from dbautoml.workflows.view import create_view

    create_view(session, model, source, view, options)
    return view


@sql_function(writes=True)
def automl_to_sql(
    session: Session, model: str, source: str | None = None, dialect: str | None = None
) -> str:
    """SQL that scores a source with no Python, and gives the columns of `automl_score`.

    The source defaults to the one that the model was fitted on, and the dialect (`duckdb` or
    `postgres`) to this engine's. DuckDB's is one SELECT. Postgres's is a CREATE FUNCTION and then
    a SELECT. A model too large for SQL is first distilled into a new, inactive version, whose
    findings state the loss, and `model_version` names that one.

    ```sql
    SELECT length(automl_to_sql('spend', 'customers'));
    ```
    """
    from dbautoml.workflows.plain_sql import to_sql

    return to_sql(session, model, source, dialect)
