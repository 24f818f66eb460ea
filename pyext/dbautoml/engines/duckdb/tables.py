"""A `Table` leaves a session function as one blob, and an Arrow UDF makes rows of it again.

DuckDB would take a hundred times as long over a list of Python objects.
"""

from typing import Any

import pyarrow as pa

from dbautoml.declare import SqlFunction, Table


def unpacker_name(function: SqlFunction) -> str:
    return function.name.replace("automl_", "automl_udf_rows_of_", 1)


def rows_sql(function: SqlFunction, result: str) -> str:
    """A query of a table function's rows, from the SQL for its UDF's result."""
    rows = f"{unpacker_name(function)}({result})" if function.returns_arrow else result
    return f"SELECT unnest({rows}, max_depth := 2)"


def pack(table: Table[Any]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.arrow.schema) as writer:
        writer.write_table(table.arrow)
    return bytes(sink.getvalue())


def unpack(*columns: pa.ChunkedArray) -> pa.ChunkedArray:
    lists = []
    for blob in columns[0]:
        table = pa.ipc.open_stream(blob.as_buffer()).read_all()
        table.validate(full=True)  # Any statement can call this, with any bytes.
        arrays = [column.combine_chunks() for column in table.columns]
        rows = pa.StructArray.from_arrays(arrays, table.column_names)
        lists.append(pa.ListArray.from_arrays([0, len(rows)], rows))
    return pa.chunked_array(lists)
