"""The SQL files that create and upgrade the catalog."""

from importlib.resources import files

from dbautoml.session import Dialect

_SQL = files("dbautoml") / "sql"
_ROLE_TYPES = {"duckdb": "text", "postgres": "regrole"}


def script(path: str) -> str:
    return _SQL.joinpath(*path.split("/")).read_text(encoding="utf-8")


def migrations() -> dict[int, str]:
    """Each migration's path by its number, in order."""
    names = sorted(file.name for file in (_SQL / "migrations").iterdir())
    return {int(name[:4]): f"migrations/{name}" for name in names}


def upgrade_script(dialect: Dialect, applied: int) -> str:
    """Brings a catalog that has had `applied` migrations up to date. Run it in the schema."""
    steps = ["CREATE TABLE IF NOT EXISTS migrations (number integer PRIMARY KEY);"]
    for number, path in migrations().items():
        if number > applied:
            steps.append(script(path).replace("@role@", _ROLE_TYPES[dialect]))
            steps.append(f"INSERT INTO migrations VALUES ({number});")
    views = script("dbautoml.sql")
    if dialect == "duckdb":
        # With no roles, every version is the caller's. A view to say so would break IMPORT
        # DATABASE, which creates views in the order of their names.
        return "\n".join([*steps, views.replace("own_versions", "stored_versions")])
    return "\n".join([*steps, script("postgres/visibility.sql"), views])
