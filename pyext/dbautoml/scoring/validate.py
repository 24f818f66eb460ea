"""Vets a blob from outside before the database loads it."""

import subprocess

from dbautoml.errors import InvalidModel
from dbautoml.manifest import Manifest
from dbautoml.scoring.blob import read_manifest
from dbautoml.scoring.child import last_words, run_module

_SECONDS = 120


def check_blob(blob: bytes, python: str | None = None) -> Manifest:
    """The manifest of a blob that is safe to score. Raises InvalidModel with the reason."""
    run_inspection(f"{__package__}.blob.inspection", blob, python)
    return read_manifest(blob)


def run_inspection(module: str, blob: bytes, python: str | None) -> None:
    """The work is done in a child process, where a hostile file can crash nothing that matters."""
    try:
        child = run_module(module, blob, timeout=_SECONDS, python=python)
    except subprocess.TimeoutExpired:
        raise InvalidModel(f"The blob could not be checked within {_SECONDS} s") from None
    if child.returncode:
        raise InvalidModel(f"The blob could not be checked: {last_words(child)}")
    if child.stdout:
        raise InvalidModel(child.stdout.decode())
