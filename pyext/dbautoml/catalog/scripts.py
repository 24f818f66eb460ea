"""The SQL files that create and upgrade the catalog, and the catalog's format version."""

import re
from importlib.resources import files

from dbautoml.errors import SetupError
from dbautoml.quoting import literal
from dbautoml.session import Catalog, Dialect

_SQL = files("dbautoml") / "sql"
_ROLE_TYPES = {"duckdb": "text", "postgres": "regrole"}


def script(path: str) -> str:
    return _SQL.joinpath(*path.split("/")).read_text(encoding="utf-8")


def migrations() -> dict[int, str]:
    """Each migration's path by its number, in order."""
    names = sorted(file.name for file in (_SQL / "migrations").iterdir())
    return {int(name[:4]): f"migrations/{name}" for name in names}


def current_format() -> int:
    """A catalog's format is the number of its last migration."""
    return max(migrations())


def refuse_newer(stored_format: int) -> None:
    if stored_format > (known := current_format()):
        raise SetupError(
            f"A newer dbautoml wrote this catalog: it is in format {stored_format}, "
            f"and this one reads up to {known}",
            "Upgrade dbautoml.",
        )


def require_current(stored_format: int, how_to_upgrade: str) -> None:
    refuse_newer(stored_format)
    if stored_format < (known := current_format()):
        message = f"The catalog needs an upgrade from format {stored_format} to {known}"
        raise SetupError(message, how_to_upgrade)


def require_current_on_postgres(catalog: Catalog) -> None:
    ((stored_format,),) = catalog.catalog("SELECT max(number) FROM automl.migrations")
    require_current(stored_format, "Have the administrator run dbautoml install.")


def upgrade_script(dialect: Dialect, applied: int = 0) -> str:
    """Creates the catalog, or brings it up to date. Run it in the schema.

    On DuckDB, give the catalog's format as `applied`. On Postgres the script finds that itself.
    """
    pending = {
        number: script(path).replace("@role@", _ROLE_TYPES[dialect])
        + f"\nINSERT INTO migrations VALUES ({number});"
        for number, path in migrations().items()
        if number > applied
    }
    views = script("dbautoml.sql")
    if dialect == "duckdb":
        ledger = "CREATE TABLE IF NOT EXISTS migrations (number integer PRIMARY KEY);"
        # With no roles, every version is the caller's. A view to say so would break IMPORT
        # DATABASE, which creates views in the order of their names.
        views = re.sub(r"\bown_", "stored_", views)
        return "\n".join([ledger, *pending.values(), views])
    ledger = script("postgres/format.sql").replace("@format@", str(current_format()))
    steps = (_unless_applied(number, sql) for number, sql in pending.items())
    return "\n".join([ledger, *steps, script("postgres/visibility.sql"), views])


def _unless_applied(number: int, sql: str) -> str:
    is_applied = f"EXISTS (SELECT FROM migrations WHERE number = {number})"
    block = f"BEGIN IF NOT {is_applied} THEN EXECUTE {literal(sql)}; END IF; END"
    return f"DO $migration$ {block} $migration$;"
