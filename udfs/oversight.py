"""Drift, replay and the report"""

from dbautoml.analysis.results import Drift
from dbautoml.declare import SourceName, sql_function
from dbautoml.session import Session


@sql_function()
def automl_drift(session: Session, model: str, source: SourceName) -> list[Drift]:
    """How far each column, and the prediction, has moved from the rows of the fit.

    `score` is the population stability index. `drifted` needs a score of 0.1 or more that chance
    does not explain. The prediction's row is last, and has a NULL feature.

    ```sql
    SELECT feature, score, drifted FROM automl_drift('churn', 'customers');
    ```
    """
    from dbautoml.workflows.drift import drift

    return drift(session, model, source)


@sql_function(writes=True)
def automl_profile(session: Session, model: str, source: SourceName) -> str:
    """Gives an imported version a sample of typical rows, which explanations and drift need.

    A fit stores its own. A version gets one profile, once. It returns the version's reference.

    ```sql
    SELECT automl_profile(automl_import('churn_elsewhere', automl_export('churn')), 'customers');
    ```
    """
    from dbautoml.workflows.drift import profile

    return profile(session, model, source)


@sql_function(writes=True)
def automl_replay(session: Session, model: str, source: str | None = None) -> str:
    """Repeats a fit's recorded decisions with no clock, and returns the new, inactive version.

    It refuses if the rows have changed; their order may have. `source` names a copy of them.

    ```sql
    SELECT automl_replay('spend');
    ```
    """
    from dbautoml.workflows.replay import replay

    return replay(session, model, source).reference


@sql_function()
def automl_report(session: Session, model: str) -> str:
    """One HTML page, which needs no network, on how good the model is, how it was built and why.

    ```sql
    SELECT length(automl_report('churn'));
    ```
    """
    from dbautoml.workflows.report import report

    return report(session, model)
