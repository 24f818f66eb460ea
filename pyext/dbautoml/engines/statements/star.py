"""Rewrites a `*` that is passed as a row, which neither engine's parser takes."""

from collections.abc import Callable, Sequence

from dbautoml.engines.statements.calls import Call, find_calls
from dbautoml.engines.statements.scope import FromItem, from_items
from dbautoml.engines.statements.tokens import Edit, Node, apply, parse
from dbautoml.errors import InvalidArgument
from dbautoml.quoting import unquote

# Spells the whole row of an item, given the item's alias and all the items beside it.
RowSpeller = Callable[[str, FromItem, Sequence[FromItem]], str]

_GIVEN_ALIAS = "automl_row"


def rewrite_rows(sql: str, spell: RowSpeller) -> str:
    calls = [call for call in find_calls(parse(sql)) if call.function.takes_row]
    return apply(sql, [edit for call in calls for edit in _edits(call, spell)])


def row_sources(sql: str) -> list[FromItem]:
    """The tables whose whole rows the statement passes to our functions."""
    calls = [call for call in find_calls(parse(sql)) if call.function.takes_row]
    rows = ((call, (call.arguments() or {}).get("row")) for call in calls)
    found = (_table_meant(call, row) for call, row in rows if row)
    return [each[0] for each in found if each]


def _edits(call: Call, spell: RowSpeller) -> list[Edit]:
    row = (call.arguments() or {}).get("row")
    found = _table_meant(call, row) if row else None
    if not row or not found:
        return []
    item, neighbours = found
    alias = item.alias.text if item.alias else _GIVEN_ALIAS
    edits = [Edit(row[0].start, row[-1].end, spell(alias, item, neighbours)), *call.keep_heading()]
    if item.alias is None:
        edits.append(Edit(item.source[-1].end, item.source[-1].end, f" AS {alias} "))
    return edits


def _table_meant(call: Call, row: list[Node]) -> tuple[FromItem, list[FromItem]] | None:
    """For `*`, `t.*` or a bare `t`, which a column called `t` would otherwise capture."""
    keys = [node.key for node in row]
    if keys == ["*"]:
        items = next(from_items(call.name), [])
        if len(items) != 1:
            raise _unclear(call, items)
        return items[0], items
    if keys[-2:] == [".", "*"] and len(row) > 2:
        wanted = _name(row[-3])
    elif len(row) == 1 and row[0].kind in ("word", "quoted"):
        wanted = _name(row[0])
    else:
        return None
    for items in from_items(call.name):
        for item in items:
            if item.alias and _name(item.alias) == wanted:
                return item, items
    return None


def _name(node: Node) -> str:
    return unquote(node.text, fold=True)


def _unclear(call: Call, items: list[FromItem]) -> InvalidArgument:
    name = call.function.name
    if not items:
        return InvalidArgument(f"The * in {name} stands for a row, but the query has no FROM")
    example = next((item.alias.text for item in items if item.alias), "alias")
    return InvalidArgument(
        f"The * in {name} is ambiguous, since the query joins {len(items)} tables",
        f"Name one, as in {example}.*, or join them in a subquery.",
    )
