"""The macros that users call, generated from the declarations. Each passes on to a UDF."""

from collections.abc import Iterator

from dbautoml.declare import Field, Prediction, SourceName, SqlFunction
from dbautoml.engines.duckdb import tables, types
from dbautoml.quoting import identifier, literal
from dbautoml.udfs import functions

CALLER_TYPE = "STRUCT(link BIGINT, query UBIGINT, search_path VARCHAR, temporary VARCHAR[])"
SCANS_TYPE = "STRUCT(id VARCHAR, type VARCHAR, rows BIGINT)[]"

_CALLER = """{{
    'link': {link}, 'query': current_query_id(), 'search_path': current_setting('search_path'),
    'temporary': (
        SELECT list(table_name) FROM information_schema.tables WHERE table_catalog = 'temp'
    )
}}"""
# The window keeps the rows in order. The id tells this scan from others in the statement.
# An optional source that is NULL scans a stand-in of one row.
_SCAN = """(
    WITH automl_scan AS MATERIALIZED (SELECT CAST(uuid() AS VARCHAR) AS id)
    SELECT {{
        'id': (SELECT id FROM automl_scan), 'type': typeof(any_value(automl_source_row)),
        'rows': count(automl_udf_spool(
            {link}, current_query_id(), (SELECT id FROM automl_scan),
            automl_source_row, automl_number
        ))
    }}
    FROM (
        SELECT automl_source_row, row_number() OVER () AS automl_number
        FROM query_table(coalesce(trim(source, ' '''), 'information_schema.character_sets'))
            AS automl_source_row
    )
)"""


def udf_name(function: SqlFunction, suffix: str = "") -> str:
    return function.name.replace("automl_", "automl_udf_", 1) + suffix


def definitions(link: int) -> str:
    """A script that defines every macro for one connection."""
    # DuckDB binds a macro's body when it is created, and again at each use. At first these three
    # are stand-ins: there is no model to ask the type of, and the others are slow to bind.
    return ";\n".join(
        [
            _macro("automl_type", "model", """'"VARCHAR"'"""),
            _macro("automl_caller", "", "NULL"),
            _macro("automl_scan", "source", "NULL"),
            *(_definition(function, link) for function in functions().values()),
            _macro("automl_caller", "", _CALLER.format(link=link)),
            _macro("automl_scan", "source", _SCAN.format(link=link)),
            _macro("automl_type", "model", f"automl_udf_type({link}, model)"),
            _macro(
                "automl_version", "model", f"automl_udf_version({link}, current_query_id(), model)"
            ),
        ]
    )


def _macro(name: str, parameters: str, body: str) -> str:
    return f"CREATE OR REPLACE TEMP MACRO {name}({parameters}) AS {body}"


def _definition(function: SqlFunction, link: int) -> str:
    parameters = [*["model", '"row"'] * function.takes_row, *map(_parameter, function.parameters)]
    body = _row_body(function, link) if function.takes_row else _session_body(function)
    return _macro(function.name, ", ".join(parameters), body)


def _parameter(parameter: Field) -> str:
    name, default = identifier(parameter.name), parameter.default
    if parameter.required:
        return name
    return f"{name} := {'NULL' if default is None else literal(str(default))}"


def _casts(function: SqlFunction) -> Iterator[str]:
    for parameter in function.parameters:
        yield types.cast_argument(parameter, identifier(parameter.name))


def _row_body(function: SqlFunction, link: int) -> str:
    arguments = ", ".join(
        [str(link), "current_query_id()", '"row"', "CAST(model AS VARCHAR)", *_casts(function)]
    )
    if function.returns.type is not Prediction:
        return f"CAST({udf_name(function)}({arguments}) AS {types.result_type(function)})"
    # All but one branch folds away, since the model is a constant.
    example = "from_json('null', automl_type(model))"
    return f"""CASE WHEN automl_type(model) = '"DOUBLE"'
        THEN cast_to_type({udf_name(function, "_number")}({arguments}), {example})
        WHEN ends_with(automl_type(model), '[]"')
        THEN from_json({udf_name(function)}({arguments}), automl_type(model))
        ELSE cast_to_type({udf_name(function)}({arguments}), {example}) END"""


def _session_body(function: SqlFunction) -> str:
    scans = ", ".join(
        f"automl_scan({identifier(parameter.name)})"
        for parameter in function.parameters
        if parameter.type is SourceName
    )
    arguments = ["automl_caller()", f"CAST([{scans}] AS {SCANS_TYPE})", *_casts(function)]
    call = f"{udf_name(function)}({', '.join(arguments)})"
    return f"TABLE {tables.rows_sql(function, call)}" if function.columns else call
