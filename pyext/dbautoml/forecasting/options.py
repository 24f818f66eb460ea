"""The options of a forecast fit."""

from dataclasses import dataclass
from typing import Literal

from dbautoml.errors import InvalidArgument, nearest
from dbautoml.forecasting.intervals import LEVELS
from dbautoml.forecasting.methods import METHODS
from dbautoml.forecasting.periods import Calendar, is_zone
from dbautoml.forecasting.table import Aggregate, Gaps
from dbautoml.json_options import (
    Expected,
    Reader,
    boolean,
    list_of,
    one_of,
    read_object,
    size,
    text_value,
    whole_number,
)
from dbautoml.session import Source

Metric = Literal["mase", "rmsse"]

MAX_HORIZON = 2000
MAX_SEASON = 2016


@dataclass(frozen=True)
class ForecastOptions:
    """Column names are spelled exactly as the source spells them. None means inferred."""

    series: tuple[str, ...] = ()
    totals: bool = False
    future: str | None = None
    exclude: tuple[str, ...] = ()
    frequency: Calendar | None = None
    seasons: tuple[int, ...] | None = None
    aggregate: Aggregate | None = None
    gaps: Gaps | None = None
    timezone: str | None = None
    level: float = 0.8
    metric: Metric = "mase"
    algorithms: tuple[str, ...] | None = None
    seed: int = 0
    threads: int | None = None
    memory: int | None = None  # bytes
    promote: bool = True


def parse_options(text: str, source: Source) -> ForecastOptions:
    def column(value: object) -> str:
        return source.column(text_value(value)).name

    readers: dict[str, Reader] = {
        "series": lambda value: tuple(dict.fromkeys(list_of(column)(value))),
        "totals": boolean,
        "future": text_value,
        "exclude": list_of(text_value),
        "frequency": Calendar.parse,
        "seasons": _seasons,
        "aggregate": one_of(Aggregate),
        "gaps": one_of(Gaps),
        "timezone": _zone,
        "level": _level,
        "metric": one_of(Metric),
        "algorithms": list_of(_method),
        "seed": whole_number(0, 2**31 - 1),
        "threads": whole_number(1, 4096),
        "memory": size,
        "promote": boolean,
    }
    options = ForecastOptions(**read_object(text, readers))
    if options.totals and not options.series:
        raise InvalidArgument('The option "totals" needs key columns in the option "series"')
    return options


def _seasons(value: object) -> tuple[int, ...]:
    seasons = sorted(set(list_of(whole_number(1, MAX_SEASON))(value)) - {1})
    if len(seasons) > 2:
        raise Expected("at most two lengths")
    return tuple(seasons)


def _zone(value: object) -> str:
    if not is_zone(name := text_value(value)):
        raise Expected('a time zone such as "Europe/Berlin"')
    return name


def _level(value: object) -> float:
    if not isinstance(value, float) or not 0 < value <= LEVELS[-1]:
        raise Expected("a share such as 0.95")
    return value


def _method(value: object) -> str:
    if (name := text_value(value)) not in METHODS:
        hint = nearest(name, METHODS) or f"The algorithms are {', '.join(METHODS)}."
        raise InvalidArgument(f'Unknown algorithm "{name}"', hint)
    return name
