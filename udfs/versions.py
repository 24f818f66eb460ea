"""Managing models"""

from dbautoml.catalog import versions
from dbautoml.declare import sql_function
from dbautoml.session import Session
from dbautoml.workflows import lifecycle


@sql_function()
def automl_export(session: Session, model: str) -> bytes:
    """The model as one ONNX file, which stock onnxruntime runs. It may hold training rows.

    ```sql
    SELECT octet_length(automl_export('churn'));
    ```
    """
    return versions.read_blob(session, versions.find(session, model))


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
