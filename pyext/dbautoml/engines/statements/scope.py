"""Which tables and common table expressions are in scope at some place in a statement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from dbautoml.engines.statements.calls import CLAUSES
from dbautoml.engines.statements.tokens import Node, split, text_of

_VERBS = frozenset({"select", "update", "delete", "insert", "merge", "values", "from"})
_JOIN_WORDS = frozenset(
    {"inner", "left", "right", "full", "outer", "cross", "natural", "semi", "anti", "asof"}
    | {"positional", "on", "using", "tablesample", "with", "at", "pivot", "unpivot", "when"}
    | {"values", "default", "overriding", "by"}
)


@dataclass(frozen=True)
class FromItem:
    source: Sequence[Node]  # a name, a subquery, a file or a function call
    alias: Node | None  # its own name, where it is a table with no alias
    nodes: Sequence[Node]  # the source with its alias and column list


def from_items(node: Node) -> Iterator[list[FromItem]]:
    """The tables of each query around `node` that has any, from the innermost out."""
    for place in node.ancestry():
        seen = place.among_siblings(_tables_seen).get(place.index, [])
        if items := [item for item in seen if place not in item.source]:
            yield items


def with_ctes(sql: str, node: Node, query: str) -> str:
    """Wraps `query` in the common table expressions that `node` can see."""
    for place in node.ancestry():
        siblings = place.parent.children if place.parent else []
        before = split(siblings[: place.index + 1], ";")[-1]
        start = next((at for at in range(len(before)) if _opens_ctes(before[at])), len(before))
        clause = list(takewhile(lambda each: each.key not in _VERBS, before[start:]))
        if place in clause:
            commas = [at for at, each in enumerate(clause) if each.key == ","]
            clause = clause[: commas[-1]] if commas else []
        if clause:
            query = f"{text_of(sql, clause)} SELECT * FROM ({query})"
    return query


def _opens_ctes(node: Node) -> bool:
    return node.key == "with" and node.sibling(1).key not in ("time", "ordinality", "(")


def _tables_seen(siblings: list[Node]) -> dict[int, list[FromItem]]:
    """By each sibling's index, the tables of the query that it is a part of."""
    seen: dict[int, list[FromItem]] = {}
    for block in filter(_is_query, split(siblings, ";", "union", "intersect", "except")):
        for number, part in enumerate(split(block, "returning")[:2]):
            items = [item for each in _table_clauses(block, number > 0) for item in _items(each)]
            seen |= {node.index: items for node in part}
    return seen


def _is_query(block: list[Node]) -> bool:
    # EXTRACT(x FROM y) and its kin hold a FROM, but no query.
    has_verb = any(node.key in _VERBS and node.key != "from" for node in block)
    return has_verb or (bool(block) and block[0].key in ("from", "with"))


def _table_clauses(block: list[Node], in_returning: bool) -> Iterator[list[Node]]:
    is_insert = any(node.key == "insert" for node in block)
    has_using = any(node.key in ("delete", "merge") for node in block)
    is_merge = any(node.key == "merge" for node in block)
    for at, node in enumerate(block):
        before = node.sibling(-1).key
        if node.key == "into":
            opens = is_merge or (is_insert and in_returning)
        elif node.key == "from":
            is_comparison = before == "distinct" and node.sibling(-2).key in ("is", "not")
            opens = not is_comparison and not (is_insert and in_returning)
        elif node.key == "using":
            opens = has_using and node.sibling(1).key != "sample"
        else:
            opens = node.key == "update" and before not in ("for", "do", "key", "then")
        if opens:
            yield list(takewhile(_continues_clause, block[at + 1 :]))


def _continues_clause(node: Node) -> bool:
    is_name = node.sibling(-1).key in (".", "as")
    is_comparison = node.key == "from" and node.sibling(-1).key == "distinct"
    return is_name or is_comparison or node.key not in CLAUSES | {"conflict", "when"}


def _items(clause: list[Node]) -> Iterator[FromItem]:
    for nodes in split(clause, ",", "join"):
        while nodes and nodes[0].key in ("lateral", "only"):
            nodes = nodes[1:]
        if nodes and (item := _item(nodes)):
            is_bracketed_join = item.alias is None and _holds_join(nodes[0])
            yield from _items(nodes[0].children) if is_bracketed_join else [item]


def _holds_join(node: Node) -> bool:
    keys = {child.key for child in node.children}
    return "join" in keys and not keys & _VERBS


def _item(nodes: list[Node]) -> FromItem | None:
    if len(nodes) > 2 and nodes[1].key == ":":  # DuckDB's "alias: table"
        inner = _item(nodes[2:])
        return inner and FromItem(inner.source, nodes[0], nodes[:2] + list(inner.nodes))
    end = 1
    while end + 1 < len(nodes) and nodes[end].key == ".":
        end += 2
    is_name = nodes[0].kind in ("word", "quoted")
    is_call = is_name and end < len(nodes) and nodes[end].key == "("
    is_call = is_call and nodes[0].sibling(-1).key != "into"
    source = nodes[: end + is_call]
    rest = nodes[len(source) :]
    named = rest[1:] if rest and rest[0].key == "as" else rest
    if named and named[0].kind in ("word", "quoted") and named[0].key not in _JOIN_WORDS:
        length = len(nodes) - len(named) + 1 + (len(named) > 1 and named[1].key == "(")
        return FromItem(source, named[0], nodes[:length])
    return FromItem(source, source[-1] if is_name and not is_call else None, source)
