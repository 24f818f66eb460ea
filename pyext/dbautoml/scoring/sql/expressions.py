"""SQL expressions from ordinary arithmetic, and the spellings in which the dialects differ."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from dbautoml.quoting import literal

Dialect = Literal["duckdb", "postgres"]


@dataclass(frozen=True)
class Step:
    """A named value. Its expression refers to columns and to the steps of earlier stages."""

    name: str
    type: str  # as PL/pgSQL would declare it
    expression: str


@dataclass(frozen=True)
class Sql:
    """An expression that needs no more parentheses."""

    script: "Script"
    text: str
    # How many stages of steps must come before it.
    stage: int = 0

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: "Sql | float") -> "Sql":
        return self.script.fill("({} + {})", self, other)

    def __sub__(self, other: "Sql | float") -> "Sql":
        return self.script.fill("({} - {})", self, other)

    def __mul__(self, other: "Sql | float") -> "Sql":
        return self if other == 1 else self.script.fill("({} * {})", self, other)

    def __truediv__(self, other: "Sql | float") -> "Sql":
        return self.script.fill("({} / {})", self, other)

    def within(self, template: str, *others: "Sql | float | str") -> "Sql":
        return self.script.fill(template, self, *others)

    def clip(self, low: float, high: float) -> "Sql":
        """Both engines' greatest and least pass over NULL, so this must not be NULL."""
        raised = self.within("greatest({}, {})", low) if low > -math.inf else self
        return raised.within("least({}, {})", high) if high < math.inf else raised

    def exp(self) -> "Sql":
        # Postgres raises an error where a result, or a later product, would underflow.
        return self.clip(-600, 700).within("exp({})")

    def named(self, type_: str = "float8") -> "Sql":
        """Computed once, however often it is used."""
        return self.script.name(self, type_)


class Script:
    """Collects the steps of one model."""

    def __init__(self, dialect: Dialect, prefix: str) -> None:
        self.is_postgres = dialect == "postgres"
        self.stages: list[list[Step]] = []
        self._prefix = prefix
        self._named: dict[str, Sql] = {}
        self._count = 0

    def fill(self, template: str, *values: Sql | float | str) -> Sql:
        """Formats the template. Numbers and text become constants, so users' text stays text."""
        parts = [self._operand(value) for value in values]
        return Sql(self, template.format(*parts), max((part.stage for part in parts), default=0))

    def join(self, template: str, separator: str, parts: Sequence[Sql]) -> Sql:
        joined = separator.join(part.text for part in parts)
        return Sql(self, template.format(joined), max(part.stage for part in parts))

    def name(self, value: Sql, type_: str) -> Sql:
        if value.text not in self._named:
            self._count += 1
            name = Sql(self, f"{self._prefix}{self._count}", value.stage + 1)
            self._named[value.text] = self._named[name.text] = name
            if value.stage == len(self.stages):
                self.stages.append([])
            self.stages[value.stage].append(Step(name.text, type_, value.text))
        return self._named[value.text]

    def number(self, value: float) -> str:
        digits = repr(float(value))
        if self.is_postgres or not math.isfinite(value):
            return f"'{digits}'::float8"
        # DuckDB reads a number with no exponent as a decimal.
        return digits if "e" in digits else f"{digits}e0"

    def above(self, value: Sql, threshold: float) -> Sql:
        return value.within("{} > {}", threshold)

    def leaf(self, values: Sequence[float], tree: Callable[[Sequence[float]], Sql]) -> Sql:
        """The value that a tree arrives at. `tree` writes it with any numbers as its leaves."""
        return tree(values)

    def total(self, terms: Sequence[Sql]) -> Sql:
        """Added in balanced pairs: a long chain takes DuckDB seconds to plan."""
        if len(terms) <= 1:
            return terms[0] if terms else self.fill("{}", 0)
        half = len(terms) // 2
        return self.total(terms[:half]) + self.total(terms[half:])

    def element(self, values: Iterable[float], position: Sql) -> Sql:
        """One of the values, counting from 0. NaN is NULL."""
        items = ",".join("NULL" if math.isnan(value) else repr(float(value)) for value in values)
        array = f"{{{items}}}" if self.is_postgres else f"[{items}]"
        return position.within("({1}::float8[])[CAST({0} AS int) + 1]", array)

    def position(self, text: Sql, levels: Sequence[str]) -> Sql:
        """The text's place among the levels, or their count. Neither engine scans the list."""
        if not levels:
            return self.fill("{}", 0)
        if self.is_postgres:
            places = {level: at for at, level in enumerate(levels) if "\0" not in level}
            found = text.within("({1}::jsonb ->> {0})", json.dumps(places, ensure_ascii=False))
        else:
            kind = self.join("ENUM({})", ", ", [self.fill("{}", level) for level in levels])
            found = text.within("enum_code(TRY_CAST({} AS {}))", kind)
        return found.within("coalesce(CAST({} AS float8), {})", len(levels))

    def _operand(self, value: Sql | float | str) -> Sql:
        if isinstance(value, Sql):
            return value
        return Sql(self, literal(value) if isinstance(value, str) else self.number(value))
