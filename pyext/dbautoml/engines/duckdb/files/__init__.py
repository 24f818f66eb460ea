"""Reads delimited text files as spreadsheets save them, or says why it cannot.

DuckDB parses the file, but guesses nothing: left to itself it would skip rows that disturb its
guess, and settle day against month in silence.
"""

from dbautoml.engines.duckdb.files.layout import Hints
from dbautoml.engines.duckdb.files.reading import is_text_file, open_text_file, table_name

__all__ = ["Hints", "is_text_file", "open_text_file", "table_name"]
