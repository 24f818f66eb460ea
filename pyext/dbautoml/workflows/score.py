"""automl_score: a table of the source's rows with their predictions."""

from dbautoml.catalog import versions
from dbautoml.json_options import read_object
from dbautoml.scoring.blob import read_manifest
from dbautoml.session import Session
from dbautoml.workflows.outputs import OUTPUT_OPTIONS, claim, outputs_for


def score(session: Session, model: str, source: str, destination: str, options: str) -> int:
    chosen = read_object(options, OUTPUT_OPTIONS)
    version = versions.find_granted(session, model)
    found = session.resolve(source)
    outputs = outputs_for(read_manifest(versions.read_blob(session, version)), found, chosen)
    return session.write_scores(
        version, found, outputs, claim(session, destination, "table", found)
    )
