"""The SQL that gives a file's rows as trimmed text, in the columns c0, c1 and so on."""

import glob
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dbautoml.engines.duckdb.files.layout import Layout
from dbautoml.quoting import literal

# How the text is parsed, in the order in which to try. DuckDB's strict parser refuses lines of
# spaces and mixed line ends. Its lenient one would swallow whole rows after a stray quote, and so
# is trusted only where each line proves to be one whole row.
Parsing = Literal["standard", "backslashes", "lenient"]

_TOTAL = r"(?i)(grand |sub-?)?totals?:?|sum:?|summe:?|gesamt(summe)?:?"
_LONGEST_LINE = 2**23


def lines_query(path: str, encoding: str) -> str:
    options = "columns = {'line': 'VARCHAR'}, delim = chr(1), quote = '', escape = ''"
    return f"FROM {_read_csv(path, encoding, options + ', strict_mode = false')}"


def _read_csv(path: str, encoding: str, options: str) -> str:
    return (
        f"read_csv({literal(glob.escape(path))}, auto_detect = false, header = false, "
        f"hive_partitioning = false, encoding = {literal(encoding)}, "
        f"max_line_size = {_LONGEST_LINE}, buffer_size = {2 * _LONGEST_LINE}, {options})"
    )


@dataclass(frozen=True)
class Rows:
    path: str
    encoding: str
    layout: Layout
    parsing: Parsing
    with_totals: bool = True

    @cached_property
    def cells(self) -> list[str]:
        return [f"c{position}" for position in range(len(self.layout.header))]

    @property
    def is_total(self) -> str:
        filled = ", ".join(f"nullif({cell}, '')" for cell in self.cells[:3])
        label = f"coalesce({filled}, '')"
        return f"regexp_full_match({label}, {literal(_TOTAL)})"

    @property
    def query(self) -> str:
        """Leaves out empty rows, and headers repeated where files were joined."""
        header = self.layout.header
        named = [(cell, name) for cell, name in zip(self.cells, header, strict=True) if name][:8]
        is_header = " AND ".join(f"{cell} IS NOT DISTINCT FROM {literal(n)}" for cell, n in named)
        kept = [f"(c0 <> '' OR concat({', '.join(self.cells)}) <> '')"]
        kept += [f"NOT ({is_header})"] * (len(named) > 1)
        kept += [f"NOT {self.is_total}"] * (not self.with_totals)
        return f"FROM ({self._trimmed(self.layout.body_at)}) WHERE {' AND '.join(kept)}"

    @property
    def header_check(self) -> str:
        """A condition that fails if the header has moved or changed, as it may under a view."""
        letters = "regexp_replace(concat({}), '[^\\pL\\pN]', '', 'g')"
        expected = letters.format(literal("".join(self.layout.header)))
        complaint = literal(f'The header of "{self.path}" is not what it was. Make the view again.')
        return (
            f"(SELECT CASE WHEN {letters.format(', '.join(self.cells))} = {expected} THEN true "
            f"ELSE error({complaint}) END FROM ({self._trimmed(self.layout.header_at)} LIMIT 1))"
        )

    def _trimmed(self, skip: int) -> str:
        values = (f"trim({cell}) AS {cell}" for cell in self.cells)
        return f"SELECT {', '.join(values)} FROM {self._parsed(skip)}"

    def _parsed(self, skip: int) -> str:
        lenient = self.parsing == "lenient"
        columns = ", ".join(f"'{cell}': 'VARCHAR'" for cell in self.cells + ["surplus"] * lenient)
        escape = "\\" if self.parsing == "backslashes" else '"'
        options = (
            f"columns = {{{columns}}}, skip = {skip}, delim = {literal(self.layout.separator)}, "
            f"""quote = '"', escape = {literal(escape)}"""
        )
        if not lenient:
            return _read_csv(self.path, self.encoding, options)
        # An empty cell stays apart from an absent one.
        options += ", strict_mode = false, null_padding = true, nullstr = chr(1), parallel = false"
        line = f"concat({', '.join(self.cells)}, surplus)"
        is_whole = f"{self.cells[-1]} IS NOT NULL AND surplus IS NULL"
        complaint = literal(f'"{self.path}" has a row that does not match its header: ')
        return (
            f"{_read_csv(self.path, self.encoding, options)} WHERE CASE "
            f"WHEN trim({line}) = '' THEN false "
            f"WHEN {is_whole} AND NOT regexp_matches({line}, '[\\n\\r\\\\]') THEN true "
            f"ELSE error({complaint} || left({line}, 80)) END"
        )
