"""Explaining"""

from dbautoml.analysis.results import Dependence, Importance
from dbautoml.declare import Column, Json, sql_function
from dbautoml.session import Session
from dbautoml.workflows.serving import Rows, Served


@sql_function(parallel=False)
def automl_explain(model: Served, row: Rows, class_: str | None = None) -> Column[Json]:
    """Each column's SHAP value: `{"base", "prediction", "contributions": {column: value}}`.

    The base and the contributions add up to the prediction: the number, or the probability of a
    class. By default that is the positive class, or a multiclass model's predicted one, or a
    multilabel model's likeliest. `words` has, for each text column, the words that mattered most.

    ```sql
    SELECT automl_explain('churn', c) FROM customers c WHERE id = 7;
    ```
    """
    from dbautoml.workflows.explain import explanations

    return explanations(model, row, class_)


@sql_function(parallel=False)
def automl_reasons(model: Served, row: Rows, count: int = 3) -> Column[Json]:
    """The largest contributions, up or down: `[{"feature", "value", "contribution"}, ...]`.

    The option `{"reasons": 3}` adds this as a column to a scored table or a view.

    ```sql
    SELECT automl_reasons('churn', c, 2) FROM customers c WHERE id = 7;
    ```
    """
    from dbautoml.workflows.explain import reasons

    return reasons(model, row, count)


@sql_function()
def automl_importance(session: Session, model: str) -> list[Importance]:
    """Each column's mean absolute SHAP value over a sample of the training rows, largest first.

    ```sql
    SELECT * FROM automl_importance('churn');
    ```
    """
    from dbautoml.workflows.explain import importance
    from dbautoml.workflows.inspecting import open_granted

    return importance(open_granted(session, model).model)


@sql_function()
def automl_dependence(
    session: Session, model: str, feature: str, class_: str | None = None
) -> list[Dependence]:
    """The mean prediction, had every row of a training sample this value of one column.

    `value` is text, and `number` is the same as a double. `label` is the class whose probability
    is given; a multiclass model has a curve for each, unless one is named.

    ```sql
    SELECT * FROM automl_dependence('churn', 'tenure');
    ```
    """
    from dbautoml.workflows.explain import dependence
    from dbautoml.workflows.inspecting import open_granted

    return dependence(open_granted(session, model).model, feature, class_)
