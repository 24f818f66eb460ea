"""Checks an installation by using it, and says how to mend what fails."""

from collections.abc import Iterator

from dbautoml.engines.doctor.checks import Result


def examine(database: str | None, os_user: str | None = None) -> Iterator[Result]:
    """A driver is imported only once it is known to load."""
    from dbautoml.engines.doctor import machine

    sound = True
    for result in machine.examine():
        sound = sound and result.state != "FAILED"
        yield result
    if not sound:
        return
    if database and database.startswith(("postgresql://", "postgres://")):
        from dbautoml.engines.doctor import on_postgres

        yield from on_postgres.examine(database, os_user)
    else:
        from dbautoml.engines.doctor import on_duckdb

        yield from on_duckdb.examine(database)
