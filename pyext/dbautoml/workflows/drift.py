"""automl_drift, and automl_profile, which gives an imported model something to drift from."""

from contextlib import closing

import numpy as np
import pyarrow as pa

from dbautoml.analysis import snapshot
from dbautoml.analysis.drift import measure_drift
from dbautoml.analysis.results import Drift
from dbautoml.analysis.snapshot import Snapshot
from dbautoml.catalog import details, versions
from dbautoml.errors import InvalidArgument
from dbautoml.records import HeldOut
from dbautoml.scoring.columns import plain
from dbautoml.session import Scan, Session, Source
from dbautoml.workflows.explain import read_kept
from dbautoml.workflows.inspecting import columns_for, open_model, optional_column, some_batches
from dbautoml.workflows.serving import Served


def drift(session: Session, model: str, source: str) -> list[Drift]:
    served, found = open_model(session, model).model, session.resolve(source)
    profile, references = read_kept(served, snapshot.PROFILE_FILE), _reference_predictions(served)
    unused = [each for each in profile.unused_columns() if optional_column(found, each.name)]
    scan = Scan(columns_for(found, [*served.manifest.columns, *unused]))
    with closing(some_batches(session, found, scan)) as batches:
        return measure_drift(served.scorer, profile.table, references, unused, batches, served.poll)


def _reference_predictions(model: Served) -> list[HeldOut]:
    """On rows that the model saw and on others, since it is surer of the first."""
    examples = read_kept(model, snapshot.EXAMPLES_FILE).table
    values = model.scorer.score(examples if len(examples) else pa.table({"row": [0]})).values
    seen = HeldOut(np.arange(len(values)), values[:, 0], values, np.ones(len(values)))
    content = model.file(snapshot.HELD_OUT_FILE)
    unseen = None if content is None else snapshot.read_held_out(content)
    return [unseen, seen] if unseen and len(unseen.actual) else [seen]


def profile(session: Session, model: str, source: str) -> str:
    opened, found = open_model(session, model), session.resolve(source)
    session.check_writable()
    _refuse_second_profile(opened.model, opened.version.reference)
    rows = _sample(session, found, opened.model)
    opened.model.scorer.score(rows)  # refuses a value that the model cannot read
    files = Snapshot.take(rows, np.arange(len(rows))).narrowed(opened.model.manifest, []).files()
    with session.atomic():
        versions.lock(session, opened.version.name)
        version = versions.find(session, opened.version.reference)
        _refuse_second_profile(opened.model, version.reference)
        for file, content in files.items():
            details.write_file(session, version, file, content)
        session.changed(version.name, added=[version.ticket])
    return version.reference


def _refuse_second_profile(model: Served, reference: str) -> None:
    if model.file(snapshot.EXAMPLES_FILE) is not None:
        raise InvalidArgument(
            f"{reference} has a profile already, and a version's explanations never change",
            "Import the model as a new version to give it another.",
        )


def _sample(session: Session, source: Source, model: Served) -> pa.Table:
    """A uniform sample of the model's columns, under the model's names for them."""
    columns = model.manifest.columns
    scan = Scan(columns_for(source, columns) or source.columns[:1])
    generator, keys = np.random.default_rng(0), np.empty(0)
    parts: list[pa.Table] = []
    with closing(some_batches(session, source, scan)) as batches:
        for batch in batches:
            keys = np.concatenate([keys, generator.random(len(batch))])
            kept = np.sort(np.argsort(keys)[: snapshot.MOST_ROWS])
            table = pa.table(list(map(plain, batch.columns)), names=batch.schema.names)
            keys, parts = keys[kept], [pa.concat_tables([*parts, table]).take(kept)]
    return parts[0].rename_columns({source.column(each.name).name: each.name for each in columns})
