"""Remembers each committed model, and checks a database against that."""

from dbautoml.catalog import integrity

ROWS = """
    CREATE TABLE points AS
    SELECT n * 31 % 60 AS a, n * 613 % 2003 / 100.0 AS b, n * 31 % 60 + n * 7919 % 41 > 50 AS y
    FROM generate_series(1, 400) AS s (n)
"""
KEPT_VERSIONS = 3


class Ledger:
    def __init__(self):
        self._models = {}
        self._promised = set()
        self._spare, self._dropping = [], None

    def acknowledge(self, reference):
        """A client has been told that this version is saved."""
        self._promised.add(reference)

    @property
    def has_spare(self):
        return bool(self._spare)

    def change(self, verb):
        """A statement that promotes or drops an inactive version, which may then be gone."""
        self._dropping = self._spare[0] if verb == "drop" else None
        return f"SELECT automl_{verb}('{self._spare[0]}')"

    def check(self, connection):
        def rows(sql, *parameters):
            return connection.execute(sql, list(parameters) or None).fetchall()

        assert not (faults := list(integrity.faults(rows))), faults
        listed = dict(rows("SELECT name || '@' || version, active FROM automl.models"))
        if self._dropping not in listed:
            self._models.pop(self._dropping, None)
        assert not (lost := (self._promised | set(self._models)) - set(listed)), f"Lost: {lost}"
        assert sum(listed.values()) == 1, "Nothing is being served"
        for reference in listed:
            model = _fingerprint(rows, reference)
            assert self._models.setdefault(reference, model) == model, f"{reference} has changed"
        inactive = [reference for reference, active in listed.items() if not active]
        self._spare, self._dropping = inactive[-KEPT_VERSIONS:], None
        for reference in inactive[:-KEPT_VERSIONS]:
            rows("SELECT automl_drop($1)", reference)
            del self._models[reference]
        self._promised.clear()


def _fingerprint(rows, reference):
    """Also fails for a version that lacks any part."""
    counts = [
        rows(
            f"SELECT count(*) FROM automl.stored_{part} WHERE name || '@' || version = $1",
            reference,
        )
        for part in ("features", "stages", "lineage", "files")
    ]
    assert [(0,)] not in counts, f"{reference} is partial"
    risks = rows("SELECT automl_predict_proba($1, p) FROM points p ORDER BY b LIMIT 20", reference)
    assert all(0 <= risk <= 1 for (risk,) in risks)
    return counts, risks, rows("SELECT md5(automl_export($1))", reference)
