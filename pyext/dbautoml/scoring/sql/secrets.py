"""Writes a model for Postgres with its numbers and categories kept apart from its SQL.

Every role can read any function's text, but not a table. So the function takes a row of constants,
which its view reads with its owner's rights.
"""

import json
from collections.abc import Iterable, Sequence

from dbautoml.scoring.sql.expressions import Dialect, Script, Sql

ROW = "automl_constants"


class Secrets:
    def __init__(self) -> None:
        self.numbers: list[float] = []
        self.levels: list[dict[str, int]] = []

    def script(self, dialect: Dialect, prefix: str) -> Script:
        return _DiscreetScript(dialect, prefix, self)

    def numbers_text(self) -> str:
        return "{" + ",".join(map(repr, self.numbers)) + "}"

    def levels_text(self) -> str:
        return json.dumps(self.levels, ensure_ascii=False)


class _DiscreetScript(Script):
    def __init__(self, dialect: Dialect, prefix: str, secrets: Secrets) -> None:
        super().__init__(dialect, prefix)
        self._secrets = secrets
        self._places: dict[str, int] = {}

    def number(self, value: float) -> str:
        digits = repr(float(value))
        if digits not in self._places:
            self._secrets.numbers.append(float(value))
            self._places[digits] = len(self._secrets.numbers)
        return f"{ROW}.numbers[{self._places[digits]}]"

    def element(self, values: Iterable[float], position: Sql) -> Sql:
        # An array that holds a NULL is searched, where one without is indexed.
        first = len(self._secrets.numbers) + 1
        self._secrets.numbers.extend(map(float, values))
        return position.within(f"nullif({ROW}.numbers[{first} + CAST({{}} AS int)], 'NaN')")

    def position(self, text: Sql, levels: Sequence[str]) -> Sql:
        places = {level: at for at, level in enumerate(levels) if "\0" not in level}
        self._secrets.levels.append(places)
        path = f"ARRAY['{len(self._secrets.levels) - 1}', {{}}]"
        found = text.within(f"({ROW}.levels #>> {path})")
        return found.within("coalesce(CAST({} AS float8), {})", len(levels))
