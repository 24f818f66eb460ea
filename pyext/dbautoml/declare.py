"""`@sql_function`: one declaration yields the Postgres DDL, the DuckDB macro and the reference.

The Python signature is the SQL signature, and the docstring is the manual. There are two kinds:

- `f(session: Session, ...)` runs once per call. It returns a scalar, or a `list` of a dataclass,
  which makes it a table function with that dataclass's columns. With many rows it returns a
  `Table` of that dataclass instead.
- `f(model: Served, row: Rows, ...)` runs on a batch of rows (DuckDB) or on one (Postgres), and
  returns a value for each, as a `Column[...]`.

Arguments and results may be `str`, `int`, `float`, `bool`, `bytes`, `datetime`, or one of the
types below, each optionally `| None`. A trailing underscore is dropped from a name.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, is_dataclass
from datetime import datetime
from functools import cached_property
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NewType,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_origin,
)
from typing import get_type_hints as type_hints

from dbautoml.errors import InvalidArgument

if TYPE_CHECKING:
    import pyarrow as pa

Json = NewType("Json", str)
# Text, or an interval.
Budget = NewType("Budget", str)
# The name of a source whose rows the function reads with `Session.batches`.
SourceName = NewType("SourceName", str)
# A label or a number, whose SQL type depends on the model.
Prediction = NewType("Prediction", str)

_T_co = TypeVar("_T_co", covariant=True)
_Function = TypeVar("_Function", bound=Callable[..., Any])

_SQL_TYPES: dict[object, str] = {
    str: "text",
    int: "bigint",
    float: "double precision",
    bool: "boolean",
    bytes: "bytea",
    datetime: "timestamp",
    Json: "json",
    Budget: "text",
    SourceName: "text",
    Prediction: "prediction",
}


class Column(Protocol, Generic[_T_co]):
    """A value for each row: a list, a NumPy array, or `Coded`."""

    def __getitem__(self, row: int, /) -> _T_co | Any: ...


@dataclass(frozen=True)
class Coded:
    """Each row's value as a position in a short list, which spares making a string per row."""

    codes: Column[int]
    values: Sequence[str | tuple[str, ...]]  # a tuple is a set of labels

    def __getitem__(self, row: int) -> str | tuple[str, ...]:
        return self.values[self.codes[row]]


@dataclass(frozen=True)
class Table(Generic[_T_co]):
    """Rows in Arrow, which has the dataclass's columns in order, and makes no object for each."""

    arrow: "pa.Table"

    def tuples(self) -> Iterator[tuple[object, ...]]:
        """A timestamp is ISO text, which is quicker to make than a `datetime`."""
        for batch in self.arrow.to_batches(2**14):
            plain = (c.cast("string") if c.type == "timestamp[us]" else c for c in batch.columns)
            yield from zip(*(column.to_pylist() for column in plain), strict=True)


@dataclass(frozen=True)
class Field:
    """A parameter, or a column of a table function."""

    name: str
    type: object
    default: object = inspect.Parameter.empty

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES[self.type]


@dataclass(frozen=True)
class SqlFunction:
    implementation: Callable[..., Any]
    writes: bool
    parallel: bool

    @property
    def name(self) -> str:
        return self.implementation.__name__

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.implementation) or ""

    @cached_property
    def takes_row(self) -> bool:
        return "row" in inspect.signature(self.implementation).parameters

    @cached_property
    def parameters(self) -> tuple[Field, ...]:
        """Those after the session, or after the model and the row."""
        declared = list(inspect.signature(self.implementation).parameters.values())
        return tuple(
            Field(each.name.removesuffix("_"), _without_none(each.annotation), each.default)
            for each in declared[2 if self.takes_row else 1 :]
        )

    @cached_property
    def returns(self) -> Field:
        """The scalar result, or a table function's row."""
        annotation = inspect.signature(self.implementation).return_annotation
        if get_origin(annotation) in (list, Column, Table):
            (annotation,) = get_args(annotation)
        return Field(self.name, _without_none(annotation))

    @cached_property
    def columns(self) -> tuple[Field, ...]:
        """A table function's columns; empty for any other."""
        if not is_dataclass(self.returns.type):
            return ()
        hints = type_hints(self.returns.type)
        return tuple(Field(name, _without_none(hint)) for name, hint in hints.items())

    @cached_property
    def returns_arrow(self) -> bool:
        return get_origin(inspect.signature(self.implementation).return_annotation) is Table

    def tuples(self, result: Any) -> Iterable[tuple[object, ...]]:
        """A table function's rows."""
        return result.tuples() if self.returns_arrow else map(astuple, result)

    def arguments(self, values: Sequence[object]) -> list[object]:
        """Checks the values of `parameters`. NULL means the default, where there is one."""
        for parameter, value in zip(self.parameters, values, strict=True):
            if value is None and parameter.required:
                raise InvalidArgument(f'The argument "{parameter.name}" of {self.name} is NULL')
        return [
            parameter.default if value is None else value
            for parameter, value in zip(self.parameters, values, strict=True)
        ]


DECLARED: dict[str, SqlFunction] = {}


def sql_function(
    *, writes: bool = False, parallel: bool = True
) -> Callable[[_Function], _Function]:
    """Declares a SQL function.

    `writes` says that it changes the database. `parallel=False` is for a row function that reads
    the catalog, which Postgres does not allow in a parallel plan.
    """

    def declare(implementation: _Function) -> _Function:
        DECLARED[implementation.__name__] = SqlFunction(implementation, writes, parallel)
        return implementation

    return declare


def _without_none(annotation: object) -> object:
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (each for each in get_args(annotation) if each is not NoneType)
    return annotation
