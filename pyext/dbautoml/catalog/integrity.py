"""What must hold of a catalog at every moment, whatever has crashed."""

from collections.abc import Callable, Iterator, Sequence

from dbautoml.catalog.details import RECORD_TABLES
from dbautoml.session import Row

_OF_A_VERSION = ("automl.stored_files", "automl.stored_version_pieces", *RECORD_TABLES.values())
# Each query lists what breaks the rule.
_RULES = {
    "has no whole blob": """
        SELECT name || '@' || version FROM automl.stored_versions v
        WHERE size_bytes IS DISTINCT FROM (
            SELECT octet_length(content) FROM automl.stored_files f
            WHERE (f.name, f.version, f.file) = (v.name, v.version, 'model')
        ) + (
            SELECT coalesce(sum(octet_length(content)), 0)
            FROM automl.stored_version_pieces p JOIN automl.stored_pieces USING (hash)
            WHERE (p.name, p.version) = (v.name, v.version)
        )""",
    "has several active versions": """
        SELECT name FROM automl.stored_versions WHERE active GROUP BY name HAVING count(*) > 1""",
    "has a number that the next fit would take again": """
        SELECT name || '@' || version FROM automl.stored_versions
        LEFT JOIN automl.stored_names USING (name) WHERE version > coalesce(last_version, 0)""",
    "is a shared piece whose uses are miscounted": """
        SELECT hash FROM automl.stored_piece_uses p
        WHERE uses <> (SELECT count(*) FROM automl.stored_version_pieces WHERE hash = p.hash)""",
    **{
        f"is gone, but has rows in {table}": f"""
            SELECT DISTINCT name || '@' || version FROM {table} t WHERE NOT EXISTS (
                SELECT 1 FROM automl.stored_versions v
                WHERE (v.name, v.version) = (t.name, t.version)
            )"""
        for table in _OF_A_VERSION
    },
}


def faults(query: Callable[[str], Sequence[Row]]) -> Iterator[str]:
    """`query` must be able to read the catalog's tables."""
    for complaint, sql in _RULES.items():
        yield from (f"{subject} {complaint}" for (subject,) in query(sql))
