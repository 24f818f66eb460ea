"""Predicting"""

import json

from dbautoml.declare import Column, Json, Prediction, sql_function
from dbautoml.scoring.intervals import half_width
from dbautoml.workflows.serving import Rows, Served


@sql_function()
def automl_predict(model: Served, row: Rows) -> Column[Prediction]:
    """The predicted label or number, which sorts, compares and averages as the target would.

    A multilabel model gives a list on DuckDB, and on Postgres a value that casts to `text[]`.

    ```sql
    SELECT c.id, automl_predict('churn', c) FROM customers c;
    ```
    """
    predictions = model.score(row)
    return model.labels(predictions) if model.manifest.classes else predictions.values[:, 0]


@sql_function()
def automl_predict_proba(model: Served, row: Rows, class_: str | None = None) -> Column[float]:
    """The probability of a class: by default, of a binary model's positive class.

    ```sql
    SELECT id FROM customers c ORDER BY automl_predict_proba('churn', c) DESC LIMIT 10;
    ```
    """
    index = model.class_index(class_)
    return model.score(row).values[:, index]


@sql_function()
def automl_probability(model: Served, row: Rows) -> Column[float]:
    """The `probability` column of views and scored tables.

    It is that of a binary model's positive class, or of a multiclass model's predicted class.
    A multilabel model's is that of the whole predicted set, with the labels taken as independent.

    ```sql
    SELECT automl_predict('churn', c), automl_probability('churn', c) FROM customers c;
    ```
    """
    model.classes()
    return model.probability(model.score(row))


@sql_function()
def automl_probabilities(model: Served, row: Rows) -> Column[Json]:
    """Every class's probability, as a JSON object.

    ```sql
    SELECT automl_probabilities('churn', c) ->> 'true' FROM customers c;
    ```
    """
    classes = model.classes()
    keys = (json.dumps(label, ensure_ascii=False).replace("%", "%%") for label in classes)
    template = "{" + ", ".join(f"{key}: %r" for key in keys) + "}"
    return [template % tuple(values) for values in model.score(row).values.tolist()]


@sql_function()
def automl_predict_interval(model: Served, row: Rows, level: float = 0.9) -> Column[Json]:
    """A range that holds the actual number for a share `level` of rows: `{"low", "high"}`.

    It is a conformal interval, from the errors on rows that the model had not seen.

    ```sql
    SELECT automl_predict_interval('spend', c, 0.8) FROM customers c;
    ```
    """
    half = half_width(model.manifest, level)
    numbers = model.score(row).values[:, 0].tolist()
    return [f'{{"low": {number - half!r}, "high": {number + half!r}}}' for number in numbers]
