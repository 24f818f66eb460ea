"""What a model takes and gives. It is stored as JSON in the blob's metadata."""

from dataclasses import dataclass
from typing import Literal

FORMAT_VERSION = 1

# ONNX string tensors have no NULL, so this symbol stands for it.
NULL_TEXT = "\u2400"

Task = Literal["binary", "multiclass", "regression"]
ColumnKind = Literal["number", "date", "category"]
ValueKind = Literal["boolean", "integer", "float", "text"]


@dataclass(frozen=True)
class Column:
    """One input of the model, and how a value of any SQL type becomes its tensor.

    A number is a double, with NaN for NULL and infinities. A date is a double of seconds since
    1970 in UTC. A category is a string, with `NULL_TEXT` for NULL.
    """

    name: str
    kind: ColumnKind
    # Where numbers arrive as text: "1.234,5" rather than "1,234.5".
    decimal_comma: bool = False
    # Where dates arrive as text: a strptime format, or None for ISO 8601.
    date_format: str | None = None


@dataclass(frozen=True)
class Manifest:
    """The model's inputs, its target, and how its outputs become a decision."""

    task: Task
    target: str
    target_kind: ValueKind
    # The target's type as the fitting engine spelled it. Never splice it into SQL unchecked.
    target_type: str
    metric: str
    columns: tuple[Column, ...]
    # Labels as text, in the order of the probabilities. A binary model's positive class is last.
    classes: tuple[str, ...] = ()
    # Binary: the positive class is predicted where its probability is above this.
    threshold: float = 0.5
    # Multiclass: the prediction is the largest probability times weight. Empty means all equal.
    class_weights: tuple[float, ...] = ()
    # Regression: evenly spaced order statistics, ascending, of |actual - predicted| on
    # `residual_count` rows that the predicting model had not seen.
    residuals: tuple[float, ...] = ()
    residual_count: int = 0
    format_version: int = FORMAT_VERSION
