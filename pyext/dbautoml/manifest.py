"""What a model takes and gives. It is stored as JSON in the blob's metadata."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeVar, get_args

from dbautoml.errors import InvalidArgument, InvalidModel

FORMAT_VERSION = 1

# ONNX string tensors have no NULL, so this symbol stands for it.
NULL_TEXT = "\u2400"

# A model reads this much of a text.
MOST_CHARACTERS = 20_000

Task = Literal["binary", "multiclass", "multilabel", "regression"]
ColumnKind = Literal["number", "date", "category", "text"]
ValueKind = Literal["boolean", "integer", "float", "text"]

# For someone who has only the blob and onnxruntime.
CONVENTIONS = {
    "inputs": "One tensor of shape [rows, 1] for each column, named after it.",
    "number": (
        "A double; NaN for NULL and infinities. Booleans are 0 and 1; times and intervals are "
        "seconds. Text loses its currency sign, percent sign and digit grouping, and blank text "
        "and missing_words are NULL. With single_precision, round to a 32-bit float."
    ),
    "date": (
        "A double of seconds since 1970-01-01 00:00 UTC; NaN for NULL. A value with no zone is "
        "taken as UTC. Text is read with date_format, or as ISO 8601."
    ),
    "category": (
        f"A string with no spaces at either end; {NULL_TEXT} (U+2400) for NULL. Booleans are true "
        "and false, and numbers have no exponent or trailing zeros."
    ),
    "text": (
        f"A string: the first {MOST_CHARACTERS} characters, in Unicode's form NFKC and then in "
        "lower case; empty for NULL."
    ),
    "tokens": (
        "A model with an encoder has one more input, which the metadata dbautoml.tokens describes. "
        f"Take the first {MOST_CHARACTERS} characters of its columns, strip them, and join those "
        "that are not empty by spaces. Encode that with the tokenizer in dbautoml.tokenizer, "
        "truncated to most tokens, and pad the rows with -1."
    ),
    "outputs": (
        "The prediction, then a classifier's probabilities in the order of classes. A multilabel "
        "prediction is a boolean for each class."
    ),
}

_T = TypeVar("_T")


@dataclass(frozen=True)
class Column:
    """One input of the model, and how a value of any SQL type becomes its tensor.

    A number is a double, with NaN for NULL and infinities. A date is a double of seconds since
    1970 in UTC. A category is a string, with `NULL_TEXT` for NULL. A text is a string too, cut
    to `MOST_CHARACTERS`, and empty for NULL.
    """

    name: str
    kind: ColumnKind
    # Where numbers arrive as text: "1.234,5" rather than "1,234.5".
    decimal_comma: bool = False
    # Where dates arrive as text: a strptime format, or None for ISO 8601.
    date_format: str | None = None
    # Fitted on 32-bit floats. Rounding to them makes 0.1 one value, whether it arrives as bits,
    # as digits, or from a column that has since been widened.
    single_precision: bool = False
    # Texts such as "not known" that stood for NULL among the numbers or dates of the fit.
    missing_words: tuple[str, ...] = ()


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
    # Multilabel: the prediction has each class whose probability is above its threshold. Where
    # none is, and `never_empty`, it has the one with the largest probability over threshold.
    thresholds: tuple[float, ...] = ()
    never_empty: bool = False
    # Regression: evenly spaced order statistics, ascending, of |actual - predicted| on
    # `residual_count` rows that the predicting model had not seen.
    residuals: tuple[float, ...] = ()
    residual_count: int = 0
    format_version: int = FORMAT_VERSION

    @property
    def width(self) -> int:
        """How many outputs each member of the model has."""
        return len(self.classes) if self.task in ("multiclass", "multilabel") else 1

    def to_json(self) -> str:
        fields = asdict(self) | {"conventions": CONVENTIONS}
        return json.dumps(fields, ensure_ascii=False, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> "Manifest":
        try:
            fields = json.loads(text)
            if fields["task"] == "forecast":
                message = "This model forecasts series, and does not score rows"
                raise InvalidArgument(message, "Use automl_forecast.")
            _refuse_newer(_typed(fields["format_version"], int))
            return cls(
                task=_one_of(fields["task"], Task),
                target=_typed(fields["target"], str),
                target_kind=_one_of(fields["target_kind"], ValueKind),
                target_type=_typed(fields["target_type"], str),
                metric=_typed(fields["metric"], str),
                columns=tuple(map(_column, fields["columns"])),
                classes=tuple(_typed(label, str) for label in fields["classes"]),
                threshold=_finite(fields["threshold"]),
                class_weights=tuple(map(_finite, fields["class_weights"])),
                thresholds=tuple(map(_finite, fields["thresholds"])),
                never_empty=_typed(fields["never_empty"], bool),
                residuals=tuple(map(_finite, fields["residuals"])),
                residual_count=_typed(fields["residual_count"], int),
                format_version=fields["format_version"],
            )
        except KeyError as error:
            raise InvalidModel(f"The model's manifest lacks {error}") from error
        except (OverflowError, RecursionError, TypeError, ValueError) as error:
            raise InvalidModel(f"The model's manifest is damaged: {error}") from error


def _refuse_newer(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InvalidModel(
            f"The model is in format {version}, and this dbautoml reads up to {FORMAT_VERSION}",
            "Upgrade dbautoml.",
        )


def _column(fields: dict[str, Any]) -> Column:
    date_format = fields["date_format"]
    return Column(
        name=_typed(fields["name"], str),
        kind=_one_of(fields["kind"], ColumnKind),
        decimal_comma=_typed(fields["decimal_comma"], bool),
        date_format=None if date_format is None else _typed(date_format, str),
        single_precision=_typed(fields["single_precision"], bool),
        missing_words=tuple(_typed(word, str) for word in fields["missing_words"]),
    )


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is not of type {kind.__name__}")
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a character.
    return value


def _one_of(value: object, choices: object) -> Any:
    if value not in get_args(choices):
        raise ValueError(f"{value!r} is not one of {', '.join(get_args(choices))}")
    return value


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value!r} is not finite")
    return value
