"""Values that are known in advance, such as prices and promotions, from a table of their own."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbautoml.errors import DataError
from dbautoml.forecasting import keys
from dbautoml.forecasting.history import Integers
from dbautoml.forecasting.panel import Panel
from dbautoml.forecasting.periods import spell_moment
from dbautoml.forecasting.table import (
    Columns,
    Grid,
    aggregate_into,
    read_known,
    read_moments,
    read_named,
)
from dbautoml.manifest import Column


def with_future(panel: Panel, table: pa.Table | None, columns: Columns, grid: Grid) -> Panel:
    """Refuses unless every series has its values for the whole horizon."""
    if table is not None:
        panel = laid_over(panel, table, columns, grid)
    lacking = np.isnan(panel.known) & ~panel.is_past
    # A total has no such values, and nor has a series for which they were never given.
    given = np.add.reduceat(~np.isnan(panel.known), panel.starts, axis=1) > 0
    lacking &= given[:, panel.cell_series]
    if lacking.any():
        at, cell = np.argwhere(lacking)[0]
        name = [each.column.name for each in columns.known for _ in range(each.width)][at]
        whose = f' for "{panel.keys[panel.cell_series[cell]]}"' if columns.keys else ""
        when = spell_moment(grid.calendar.timestamps(panel.cell_periods[[cell]])[0])
        raise DataError(
            f'The future table has no value of "{name}"{whose} at {when}',
            f"It needs a row for each of the {panel.horizon} periods after the history. "
            'The option "exclude" leaves a column out.',
        )
    return panel


def laid_over(panel: Panel, table: pa.Table, columns: Columns, grid: Grid) -> Panel:
    """A table that lacks a key column holds for every value of that key."""
    moments, dated = read_moments(table, columns)
    periods = grid.calendar.periods(grid.calendar.clock(moments))
    groups, series_groups = _groups(panel, table, columns)
    first, span = panel.first.min(), panel.cell_periods.max() - panel.first.min() + 1
    inside = dated & (groups >= 0) & (periods >= first) & (periods < first + span)
    places, slots = np.unique((groups * span + periods - first)[inside], return_inverse=True)
    wanted = series_groups[panel.cell_series] * span + panel.cell_periods - first
    found = np.searchsorted(places, wanted)
    found[np.append(places, -1)[found] != wanted] = len(places)
    known = panel.known.copy()
    for inputs, given in zip(known, read_known(table, columns.known), strict=True):
        means = np.full(len(places) + 1, np.nan)
        aggregate_into(means, slots, given[inside], "mean")
        # What the source says of the past stands. The table fills its gaps, and the future.
        replaced = ~np.isnan(means[found]) & (np.isnan(inputs) | ~panel.is_past)
        inputs[replaced] = means[found[replaced]]
    return replace(panel, known=known)


def _groups(panel: Panel, table: pa.Table, columns: Columns) -> tuple[Integers, Integers]:
    """Numbers that match each row of the table with the series that it is for."""
    present = {name.casefold() for name in table.column_names}
    shared = [at for at, name in enumerate(columns.keys) if name.casefold() in present]
    if not shared:
        return np.zeros(len(table), np.int64), np.zeros(len(panel), np.int64)
    named = [read_named(table, Column(columns.keys[at], "category")) for at in shared]
    names, rows = keys.name_series(named, columns.escapes_keys)
    own = list(panel.keys)
    if len(shared) < len(columns.keys):
        split = (key.split(keys.SEPARATOR) for key in own)
        own = [keys.SEPARATOR.join(parts[at] for at in shared) for parts in split]
    numbers = {name: number for number, name in enumerate(names)}
    return rows, np.array([numbers.get(key, len(names)) for key in own], np.int64)
