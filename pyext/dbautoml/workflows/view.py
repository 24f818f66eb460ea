"""automl_create_view: the source's rows with live predictions."""

from dataclasses import replace

from dbautoml.budget import parse_budget
from dbautoml.catalog import versions
from dbautoml.catalog.versions import Version
from dbautoml.errors import InvalidArgument
from dbautoml.json_options import Reader, boolean, read_object, text_value
from dbautoml.messages import Notice
from dbautoml.scoring.blob import read_manifest
from dbautoml.session import Outputs, Relation, Session, Source
from dbautoml.workflows.outputs import OUTPUT_OPTIONS, claim, outputs_for

_OPTIONS: dict[str, Reader] = {"sql": boolean, "budget": lambda v: parse_budget(text_value(v))}


def create_view(session: Session, model: str, source: str, view: str, options: str) -> None:
    if (version := versions.find_granted(session, model)).task == "forecast":
        from dbautoml.workflows import forecast_view

        forecast_view.create_view(session, model, version, source, view, options)
        return
    chosen = read_object(options, OUTPUT_OPTIONS | _OPTIONS)
    is_plain = chosen.get("sql", not session.has_python)
    if is_plain:
        versions.find(session, model)  # SQL holds the model itself, and so is the owner's.
    found = session.resolve(source)
    outputs = outputs_for(read_manifest(versions.read_blob(session, version)), found, chosen)
    relation = claim(session, view, "view", found)
    source_sql = session.name_in_view(found, relation)
    if source_sql is None:
        raise InvalidArgument(f'"{source}" is temporary, so a view would outlive it')
    found = replace(found, sql=source_sql)
    if is_plain:
        _create_plain(session, version, found, outputs, relation, chosen.get("budget"))
        return
    with session.atomic():
        session.write_view(relation, session.live_query(model, version, found, outputs))
    if session.dialect == "duckdb":
        text = 'Only a process with dbautoml can read this view. {"sql": true} makes one for any.'
        session.report(Notice(text))


def _create_plain(
    session: Session,
    version: Version,
    source: Source,
    outputs: Outputs,
    view: Relation,
    seconds: float | None,
) -> None:
    from dbautoml.workflows import plain_sql
    from dbautoml.workflows.distil import sql_ready

    if outputs.extras:
        raise InvalidArgument(f'A view in plain SQL cannot have "{outputs.extras[0].name}"')
    ready = sql_ready(session, version, source, seconds)
    kind = ready.version.prediction_type
    plain = plain_sql.write(ready, source, outputs, session.dialect, kind, view.schema_sql)
    with session.atomic():
        session.write_view(view, plain.query, plain.setup)
    text = f"The view holds {ready.version.reference} as SQL. Create it again after a refit."
    session.report(Notice(text))
