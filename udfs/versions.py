"""Managing models"""

from dbautoml.declare import Budget, sql_function
from dbautoml.session import Session
from dbautoml.workflows import lifecycle


@sql_function()
def automl_export(session: Session, model: str) -> bytes:
    """The model as one ONNX file, which stock onnxruntime runs. It may hold training rows.

    ```sql
    SELECT octet_length(automl_export('churn'));
    ```
    """
    return lifecycle.export(session, model)


@sql_function(writes=True)
def automl_import(session: Session, name: str, blob: bytes) -> str:
    """Adds an exported model as the active version of `name`, and returns its reference.

    A child process checks the blob first, and anything but a sound model of ours is refused.

    ```sql
    SELECT automl_import('churn_copy', automl_export('churn'));
    ```
    """
    return lifecycle.import_blob(session, name, blob).reference


@sql_function(writes=True)
def automl_promote(session: Session, model: str) -> str:
    """Makes a version the active one, also to roll back, and returns its reference.

    ```sql
    SELECT automl_promote('churn_copy@1');
    ```
    """
    return lifecycle.promote(session, model).reference


@sql_function(writes=True)
def automl_drop(session: Session, model: str) -> str:
    """Drops every version of a name, or one version, and returns the reference it was given.

    It refuses while a view depends on them. Where the active version alone is dropped, the one
    that was active before it takes over. While a name has versions, no number is used twice.

    ```sql
    SELECT automl_drop('churn_copy');
    ```
    """
    lifecycle.drop(session, model)
    return model


@sql_function(writes=True)
def automl_retrain(
    session: Session, model: str, budget: Budget | None = None, source: str | None = None
) -> str:
    """Fits a challenger on today's rows, and returns the reference that is active afterwards.

    The challenger is promoted only if it is no worse on new rows that neither version trained on.
    With too few new rows, nothing is fitted. A forecast model is promoted unless it is clearly
    worse. The budget, the source and the options are those of the active version, unless given.

    ```sql
    SELECT automl_retrain('churn', '10 s');
    ```
    """
    from dbautoml.workflows.retrain import retrain

    return retrain(session, model, budget, source).reference


@sql_function(writes=True)
def automl_prune(session: Session, model: str, keep: int = 3) -> int:
    """Drops a model's versions but for the newest `keep`, and returns how many it dropped.

    The active version, the one that was active before it, and any that a view names always stay.

    ```sql
    SELECT automl_prune('churn', 2);
    ```
    """
    return len(lifecycle.prune(session, model, keep))
