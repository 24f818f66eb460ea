"""A folder of data sets: `manifest.json`, and `tabular/<name>/{train,test}.parquet`."""

import json
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(__file__).parent / "cache"


@dataclass(frozen=True)
class Table:
    name: str
    task: str
    target: str
    folder: Path


def read_tables(folders, only=()):
    return [
        Table(entry["name"], entry["task"], entry["target"], folder / "tabular" / entry["name"])
        for folder in map(Path, folders)
        for entry in json.loads((folder / "manifest.json").read_text())
        if entry["kind"] == "tabular" and (not only or entry["name"] in only)
    ]
