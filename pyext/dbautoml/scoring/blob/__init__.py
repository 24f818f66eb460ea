"""A model as one ONNX graph, and back.

The weights are stored once, where onnxruntime reads them. Beside the manifest, the metadata holds
a layout: the model's structure as JSON, which says where in the graph each array lies.
"""

from dbautoml.scoring.blob.reader import read_blob, read_manifest
from dbautoml.scoring.model import Model

__all__ = ["read_blob", "read_manifest", "write_blob"]


def write_blob(model: Model) -> bytes:
    """The graph of the simplified model. Raises InvalidModel for one that is not sound."""
    # Only a fit writes, and a connection's first prediction need not wait for onnx to load.
    from dbautoml.scoring.blob import writer

    return writer.write(model)
