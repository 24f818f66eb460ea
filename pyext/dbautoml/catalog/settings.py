"""The administrator's caps and lists. Any role can SET a setting of Postgres, so these are rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dbautoml.budget import parse_budget
from dbautoml.errors import InvalidArgument, PermissionDenied, nearest
from dbautoml.json_options import Expected, size, whole_number
from dbautoml.session import Catalog, Session

_MAX_LENGTH = 10_000


@dataclass(frozen=True)
class Settings:
    max_threads: int | None = None
    max_memory: int | None = None  # bytes
    max_budget: float | None = None  # seconds
    max_concurrent_fits: int = 4
    schedulers: tuple[str, ...] = ()
    encoders: tuple[str, ...] = ()
    keep_jobs: float = 30 * 86_400  # seconds


def _count(low: int, high: int) -> Callable[[str], object]:
    return lambda text: whole_number(low, high)(int(text) if text.isdecimal() else text)


def _seconds(text: str) -> float:
    try:
        return parse_budget(text)
    except InvalidArgument:
        raise Expected("a length of time of at most a year, such as '2 h'") from None


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


_READERS: Mapping[str, Callable[[str], object]] = {
    "max_threads": _count(1, 4096),
    "max_memory": size,
    "max_budget": _seconds,
    "max_concurrent_fits": _count(0, 1000),
    "schedulers": _names,
    "encoders": _names,
    "keep_jobs": _seconds,
}


def read(catalog: Catalog) -> Settings:
    rows = catalog.catalog("SELECT setting, value FROM automl.stored_settings")
    return Settings(**{name: _READERS[name](value) for name, value in rows})  # type: ignore[arg-type]


def write(session: Session, setting: str, value: str | None) -> None:
    """None restores the default."""
    if setting not in _READERS:
        hint = nearest(setting, _READERS) or f"The settings are: {', '.join(_READERS)}."
        raise InvalidArgument(f'No such setting: "{setting}"', hint)
    if not session.is_administrator():
        raise PermissionDenied(f'Permission denied: only the administrator sets "{setting}"')
    if value is not None:
        _check(setting, value)
    session.check_writable()
    with session.atomic():
        session.catalog("DELETE FROM automl.stored_settings WHERE setting = $1", setting)
        if value is not None:
            session.catalog("INSERT INTO automl.stored_settings VALUES ($1, $2)", setting, value)


def _check(setting: str, value: str) -> None:
    try:
        if len(value) > _MAX_LENGTH // (1 if _READERS[setting] is _names else 100):
            raise Expected("a shorter value")
        _READERS[setting](value)
    except Expected as expected:
        message = f'The setting "{setting}" takes {expected}, not "{value[:80]}"'
        raise InvalidArgument(message) from None
