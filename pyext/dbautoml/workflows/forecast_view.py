"""automl_create_view for a forecast model: the source's history, and live forecasts from it."""

from dataclasses import replace

from dbautoml.catalog.versions import Version
from dbautoml.errors import InvalidArgument
from dbautoml.forecasting.model import Plan
from dbautoml.json_options import boolean, read_object, text_value
from dbautoml.messages import Notice
from dbautoml.quoting import identifier, literal
from dbautoml.session import Relation, Session, Source, SourceColumn
from dbautoml.workflows.forecast import future_columns, history_columns, open_forecaster
from dbautoml.workflows.inspecting import optional_column
from dbautoml.workflows.outputs import claim

_COLUMNS = ("series", "ts", "actual", "forecast", "low", "high", "is_total", "model_version")
_FAMILIES_TO_RESTORE = ("boolean", "integer", "real", "number", "date")


def create_view(
    session: Session, model: str, version: Version, source: str, view: str, options: str
) -> None:
    chosen = read_object(options, {"future": text_value, "sql": boolean})
    if chosen.get("sql") or not session.has_python:
        raise InvalidArgument(
            "A forecast model cannot be written as plain SQL",
            "Store its rows: CREATE TABLE ... AS SELECT * FROM automl_timeline(model, source).",
        )
    plan, found = open_forecaster(session, version).plan, session.resolve(source)
    relation = claim(session, view, "view", found)
    columns, future = history_columns(plan, found), None
    if name := chosen.get("future", plan.future):
        plans = session.resolve(name)
        # A later version may use any of the known columns, and not only those that this one does.
        offered = [*future_columns(plan, plans), *(c for c in plans.columns if c.family != "other")]
        future = _narrowed(session, plans, offered, relation)
        columns += filter(None, (optional_column(found, column.name) for column in offered))
    history = _narrowed(session, found, columns, relation)
    with session.atomic():
        rows = session.live_timeline(model, version, history, future)
        session.write_view(relation, f"SELECT {_values(plan, found)} FROM {rows} AS t")
    if session.dialect == "duckdb":
        session.report(Notice("Only a process with dbautoml can read this view."))


def _narrowed(
    session: Session, source: Source, columns: list[SourceColumn], view: Relation
) -> Source:
    if (sql := session.name_in_view(source, view)) is None:
        raise InvalidArgument(f'"{source.name}" is temporary, so a view would outlive it')
    return replace(source, sql=sql, columns=tuple(dict.fromkeys(columns)))


def _values(plan: Plan, source: Source) -> str:
    """The key columns come first, with their own names and types, for filters and joins."""
    values, taken = [], {name.casefold() for name in plan.columns.keys}
    for name in plan.columns.keys:
        column, value = source.column(name), f"t.keys ->> {literal(name)}"
        if column.family in _FAMILIES_TO_RESTORE:
            value = f"CAST({value} AS {column.type})"
        values.append(f"{value} AS {identifier(name)}")
    for name in _COLUMNS:
        free = name
        while free in taken:
            free = f"automl_{free}"
        values += [f"t.{name} AS {free}"] * (name != "is_total" or plan.columns.totals)
    return ", ".join(values)
