"""What automl_score and automl_create_view share: the added columns, and a safe destination."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from dbautoml.errors import InvalidArgument, NameTaken
from dbautoml.json_options import Reader, boolean, whole_number
from dbautoml.manifest import Manifest
from dbautoml.scoring.values import match_columns
from dbautoml.session import (
    SCORED_TABLE_COMMENT,
    VIEW_COMMENT,
    Extra,
    Outputs,
    Relation,
    Session,
    Source,
)

# The options that add columns. `_extras` turns them into calls.
OUTPUT_OPTIONS: dict[str, Reader] = {"probabilities": boolean, "reasons": whole_number(0, 100)}


def outputs_for(manifest: Manifest, source: Source, options: Mapping[str, Any]) -> Outputs:
    """Also refuses a source that lacks a feature, which one with no rows would not show."""
    match_columns(manifest.columns, [column.name for column in source.columns])
    taken = {column.name.casefold() for column in source.columns}

    def free(name: str) -> str:
        return free(f"automl_{name}") if name in taken else name

    return Outputs(
        prediction=free("prediction"),
        probability=None if manifest.task == "regression" else free("probability"),
        model_version=free("model_version"),
        extras=tuple(
            Extra(free(extra.name), extra.function, extra.arguments)
            for extra in _extras(manifest, options)
        ),
    )


def _extras(manifest: Manifest, options: Mapping[str, Any]) -> Iterator[Extra]:
    if options.get("probabilities"):
        if manifest.task == "regression":
            raise InvalidArgument('The option "probabilities" needs a model of classes')
        yield Extra("probabilities", "automl_probabilities")
    if count := options.get("reasons"):
        yield Extra("reasons", "automl_reasons", (str(count),))


def claim(session: Session, name: str, kind: Literal["table", "view"], source: Source) -> Relation:
    """The place to write, if it is free or holds what we wrote there before."""
    if not name.strip():
        raise InvalidArgument(f"The {kind} needs a name")
    relation = session.locate(name)
    # A read-only DuckDB file still takes temporary tables.
    if not (session.dialect == "duckdb" and relation.identity.startswith("temp.main.")):
        session.check_writable()
    if relation.identity == source.identity:
        raise NameTaken(f'"{name}" is the source itself', f"Give the {kind} another name.")
    mark = SCORED_TABLE_COMMENT if kind == "table" else VIEW_COMMENT
    if relation.kind and (relation.kind != kind or relation.comment != mark):
        maker = "automl_score" if kind == "table" else "automl_create_view"
        hint = "Choose another name, or drop it first."
        raise NameTaken(f'"{name}" exists, and {maker} did not create it for you', hint)
    return relation
