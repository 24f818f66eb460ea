"""The tickets that the running statement has found in the catalog.

A revoke renews a model's tickets, but a backend keeps the model under the old one. Scoring cannot
ask the catalog, so it takes only a ticket that SQL has confirmed since the statement began.
"""

import ctypes

# The server's own statement_timestamp(). As an argument, a caller could forge it.
_statement = ctypes.PyDLL(None).GetCurrentStatementStartTimestamp
_statement.restype = ctypes.c_int64

_admitted: tuple[int, set[str]] = (0, set())


def admit(ticket: str) -> None:
    global _admitted
    if _admitted[0] != (now := _statement()):
        _admitted = (now, set())
    _admitted[1].add(ticket)


def is_admitted(ticket: str) -> bool:
    return ticket in _admitted[1] and _admitted[0] == _statement()
