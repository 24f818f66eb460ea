"""What a fit leaves beside its model: the lineage, and samples for explanations and drift."""

import platform
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml import __version__
from dbautoml.analysis.fingerprint import Hashes, fingerprint, hash_rows
from dbautoml.analysis.snapshot import HELD_OUT_FILE, Snapshot, write_held_out
from dbautoml.catalog.versions import NewVersion
from dbautoml.lineage import Lineage
from dbautoml.manifest import Column
from dbautoml.quoting import identifier, split_name
from dbautoml.records import FitResult
from dbautoml.scoring.columns import is_filled, read_column
from dbautoml.session import Session, Source
from dbautoml.workflows.reading import TrainingRows

ROW_HASHES_FILE = "row_hashes"

_LIBRARIES = ("numpy", "scipy", "pyarrow", "scikit-learn", "lightgbm", "catboost", "numba", "onnx")


@dataclass(frozen=True)
class Evidence:
    lineage: Lineage
    hashes: Hashes
    snapshot: Snapshot
    set_aside: frozenset[str | None]

    def attach(self, new: NewVersion, result: FitResult) -> NewVersion:
        offered = [
            each for each in result.features if each.used or each.feature not in self.set_aside
        ]
        files = self.snapshot.narrowed(result.manifest, offered).files()
        files[ROW_HASHES_FILE] = self.hashes.astype("<u8").tobytes()
        if result.held_out is not None:
            files[HELD_OUT_FILE] = write_held_out(result.held_out)
        lineage = replace(self.lineage, recipe=result.recipe)
        return replace(new, records=[*new.records, [lineage]], files={**new.files, **files})


def gather(session: Session, source: Source, rows: TrainingRows) -> Evidence:
    """Call it before training, so that its time comes out of the budget and not after it."""
    table, options = rows.request.table, rows.request.options
    hashes = hash_rows(table)
    lineage = lineage_of(session, source, table, hashes, rows.counted)
    set_aside = frozenset({*options.exclude, options.weight, options.group, options.time})
    return Evidence(lineage, hashes, Snapshot.take(table, _learned_from(rows)), set_aside)


def _learned_from(rows: TrainingRows) -> NDArray[np.intp]:
    """The rows with a target and a weight. Making sense of those is the training process's job."""
    request = rows.request
    kept = is_filled(request.labels)
    if weight := request.options.weight:
        kept = kept & (read_column(request.table[weight], Column(weight, "number")) > 0)
    return np.flatnonzero(kept)


def lineage_of(
    session: Session, source: Source, table: pa.Table, hashes: Hashes, counted: bool
) -> Lineage:
    types = {column.name: column.type for column in source.columns}
    user = session.user()
    return Lineage(
        created_by=user and split_name(user, fold=False)[0],
        engine=session.dialect,
        source_name=source.lasting_sql or identifier(source.name),
        column_types={name: types[name] for name in table.column_names},
        rows_read=len(table),
        counted=counted,
        fingerprint=fingerprint(hashes),
        libraries=library_versions(),
    )


@cache
def library_versions() -> dict[str, str]:
    own = {"dbautoml": __version__, "python": platform.python_version()}
    return own | {name: metadata.version(name) for name in _LIBRARIES}
