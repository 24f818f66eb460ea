"""Writes a model for Postgres with its numbers, categories and classes kept apart from its SQL.

Every role can read any function's text, but not a table. So the function takes one row of
constants, which its view reads with its owner's rights. Looking one up costs several comparisons,
so trees compare the ranks of their thresholds, and look up only the leaf that they reach.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from dbautoml.quoting import literal
from dbautoml.scoring.model import Model
from dbautoml.scoring.sql import writer
from dbautoml.scoring.sql.columns import SqlColumn
from dbautoml.scoring.sql.expressions import Dialect, Script, Sql
from dbautoml.scoring.values import match_columns

CONSTANTS = "automl_constants"
# For the function, so that a float has the same text in every session.
SETTINGS = "SET extra_float_digits = 1"
# A row's columns may be stored compressed, and would then be unpacked at every look-up.
UNPACKED = "numbers || '{}'::float8[], levels || '[]'::jsonb, classes || '[]'::jsonb"

# What stands for a rank, or a feature's edges, until all are known. No SQL can hold a NUL.
_PENDING = re.compile("\0([^\0]*)\0")


def to_sql(model: Model, columns: Mapping[str, SqlColumn]) -> tuple[writer.SqlModel, str]:
    """The model in terms of the row `CONSTANTS`, and a SELECT that gives that row."""
    classes, constants = model.manifest.classes, _Constants()
    numbered = replace(model.manifest, classes=tuple(map(str, range(len(classes)))))
    model, columns = replace(model, manifest=numbered), _without_float_categories(model, columns)
    written = writer.to_sql(model, "postgres", columns, new_script=constants.script)
    settled = constants.rank_thresholds()
    stages = tuple(
        tuple(
            replace(step, expression=_PENDING.sub(lambda found: settled[found[1]], step.expression))
            for step in stage
        )
        for stage in written.stages
    )
    label = f"({CONSTANTS}.classes ->> CAST({written.prediction} AS int))"
    written = replace(written, stages=stages, prediction=label if classes else written.prediction)
    return written, constants.select(classes)


def _without_float_categories(
    model: Model, columns: Mapping[str, SqlColumn]
) -> dict[str, SqlColumn]:
    """The writer would list a float's categories in the SQL. A decimal's it looks up."""
    names, changed = list(columns), dict(columns)
    wanted = model.manifest.columns
    for column, at in zip(wanted, match_columns(wanted, names), strict=True):
        if column.kind == "category" and (source := columns[names[at]]).family == "float":
            digits = f"CAST(CAST({source.sql} AS text) AS numeric)"
            finite = f"CASE WHEN abs({source.sql}) < 'Infinity' THEN {digits} END"
            changed[names[at]] = SqlColumn(finite, "decimal")
    return changed


class _Constants:
    def __init__(self) -> None:
        self.numbers: list[float] = []
        self.levels: list[dict[str, int]] = []
        self.thresholds: dict[str, set[float]] = {}  # by the step that they are compared with

    def script(self, dialect: Dialect, prefix: str) -> Script:
        return _Script(self, dialect, prefix)

    def add(self, values: Iterable[float]) -> int:
        """The subscript of the first."""
        first = len(self.numbers) + 1
        self.numbers.extend(map(float, values))
        return first

    def rank_thresholds(self) -> dict[str, str]:
        settled = {}
        for step, thresholds in self.thresholds.items():
            ordered = sorted(thresholds)
            # A bucket includes its lower edge, and a tree asks whether a value is above it.
            first = self.add(math.nextafter(each, math.inf) for each in ordered)
            settled[step] = f"{first}:{len(self.numbers)}"
            settled |= {f"{step} {each!r}": str(rank) for rank, each in enumerate(ordered)}
        return settled

    def select(self, classes: Sequence[str]) -> str:
        numbers = "{" + ",".join(map(repr, self.numbers)) + "}"
        levels, labels = (json.dumps(each, ensure_ascii=False) for each in (self.levels, classes))
        return (
            f"SELECT {literal(numbers)}::float8[] AS numbers, {literal(levels)}::jsonb AS levels, "
            f"{literal(labels)}::jsonb AS classes"
        )


class _Script(Script):
    def __init__(self, constants: _Constants, dialect: Dialect, prefix: str) -> None:
        super().__init__(dialect, prefix)
        self._constants = constants
        self._places: dict[str, int] = {}

    def number(self, value: float) -> str:
        if isinstance(value, int):  # a count or a position, and nothing learned
            return super().number(value)
        if (digits := repr(float(value))) not in self._places:
            self._places[digits] = self._constants.add([value])
        return f"{CONSTANTS}.numbers[{self._places[digits]}]"

    def above(self, value: Sql, threshold: float) -> Sql:
        value, threshold = value.named(), float(threshold) + 0.0
        self._constants.thresholds.setdefault(value.text, set()).add(threshold)
        bucket = value.within(f"width_bucket({{}}, {CONSTANTS}.numbers[\0{value}\0])").named("int")
        return bucket.within(f"{{}} > \0{value} {threshold!r}\0")

    def leaf(self, values: Sequence[float], tree: Callable[[Sequence[float]], Sql]) -> Sql:
        first = self._constants.add(values)
        place = tree(range(first, first + len(values)))
        return place.within(f"{CONSTANTS}.numbers[CAST({{}} AS int)]")

    def element(self, values: Iterable[float], position: Sql) -> Sql:
        # NaN stands for NULL, since Postgres must scan an array that holds one.
        first = self._constants.add(values)
        return position.within(f"nullif({CONSTANTS}.numbers[{first} + CAST({{}} AS int)], 'NaN')")

    def position(self, text: Sql, levels: Sequence[str]) -> Sql:
        known = self._constants.levels
        known.append({level: at for at, level in enumerate(levels) if "\0" not in level})
        found = text.within(f"({CONSTANTS}.levels #>> ARRAY['{len(known) - 1}', {{}}])")
        return found.within("coalesce(CAST({} AS float8), {})", len(levels))
