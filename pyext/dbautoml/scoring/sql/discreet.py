"""Writes a model for Postgres with its numbers, categories and classes kept apart from its SQL.

Every role can read any function's text, but not a table. So the function takes one row of
constants, which its view reads with its owner's rights.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from dbautoml.quoting import literal
from dbautoml.scoring.model import Model
from dbautoml.scoring.sql import writer
from dbautoml.scoring.sql.columns import SqlColumn
from dbautoml.scoring.sql.expressions import Dialect, Script, Sql

CONSTANTS = "automl_constants"


@dataclass
class _Constants:
    numbers: list[float] = field(default_factory=list)
    levels: list[dict[str, int]] = field(default_factory=list)


def to_sql(model: Model, columns: Mapping[str, SqlColumn]) -> tuple[writer.SqlModel, str]:
    """The model in terms of the row `CONSTANTS`, and a SELECT that gives that row."""
    classes, constants = model.manifest.classes, _Constants()
    numbered = replace(model.manifest, classes=tuple(map(str, range(len(classes)))))
    written = writer.to_sql(
        replace(model, manifest=numbered),
        "postgres",
        columns,
        new_script=partial(_Script, constants),
    )
    if classes:
        label = f"({CONSTANTS}.classes ->> CAST({written.prediction} AS int))"
        written = replace(written, prediction=label)
    numbers = "{" + ",".join(map(repr, constants.numbers)) + "}"
    levels, labels = (json.dumps(each, ensure_ascii=False) for each in (constants.levels, classes))
    return written, (
        f"SELECT {literal(numbers)}::float8[] AS numbers, {literal(levels)}::jsonb AS levels, "
        f"{literal(labels)}::jsonb AS classes"
    )


class _Script(Script):
    def __init__(self, constants: _Constants, dialect: Dialect, prefix: str) -> None:
        super().__init__(dialect, prefix)
        self._numbers, self._levels = constants.numbers, constants.levels
        self._places: dict[str, int] = {}

    def number(self, value: float) -> str:
        digits = repr(float(value))
        if digits not in self._places:
            self._numbers.append(float(value))
            self._places[digits] = len(self._numbers)
        return f"{CONSTANTS}.numbers[{self._places[digits]}]"

    def element(self, values: Iterable[float], position: Sql) -> Sql:
        # NaN stands for NULL, since Postgres must scan an array that holds one.
        first = len(self._numbers) + 1
        self._numbers.extend(map(float, values))
        return position.within(f"nullif({CONSTANTS}.numbers[{first} + CAST({{}} AS int)], 'NaN')")

    def position(self, text: Sql, levels: Sequence[str]) -> Sql:
        self._levels.append({level: at for at, level in enumerate(levels) if "\0" not in level})
        found = text.within(f"({CONSTANTS}.levels #>> ARRAY['{len(self._levels) - 1}', {{}}])")
        return found.within("coalesce(CAST({} AS float8), {})", len(levels))
