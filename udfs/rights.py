"""Rights and settings"""

from dbautoml.catalog import settings
from dbautoml.declare import sql_function
from dbautoml.session import Session
from dbautoml.workflows import sharing


@sql_function(writes=True)
def automl_grant(session: Session, model: str, role: str) -> str:
    """Lets a role, or `public`, score and explain with every version of a model.

    Export, SQL text, the report and the catalog's details stay the owner's, since they can reveal
    training rows. DuckDB has no roles, and only warns. It returns the model's name.

    ```sql
    SELECT automl_grant('churn', 'public');
    ```
    """
    sharing.grant(session, model, role)
    return model


@sql_function(writes=True)
def automl_revoke(session: Session, model: str, role: str) -> str:
    """Takes a grant back, also from the role's views, and returns the model's name.

    ```sql
    SELECT automl_revoke('churn', 'public');
    ```
    """
    sharing.revoke(session, model, role)
    return model


@sql_function(writes=True)
def automl_set(session: Session, setting: str, value: str | None = None) -> str:
    """Changes one of the administrator's settings for this database, and returns its name.

    With no value, it restores the default. `automl.settings` lists those that have been set.

    ```sql
    SELECT automl_set('max_budget', '2 h');
    ```
    """
    settings.write(session, setting, value)
    return setting
