"""SQL text as a tree of tokens and brackets. It accepts anything: errors are the engine's job."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

_T = TypeVar("_T")
_TOKEN = re.compile(
    r"""
      (?P<space>\s+|--[^\n\r]*)
    | (?P<comment>/\*)
    | (?P<string>[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+'|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag))
    | (?P<quoted>"(?:[^"]|"")*+")
    | (?P<unfinished>(?:['"]|\$(?:[^\W\d]\w*)?\$).*)
    | (?P<parameter>\?|\$\w+)
    | (?P<number>[0-9]+(?:\.[0-9]+)?)
    | (?P<word>\w[\w$]*)
    | (?P<symbol>::|:=|=>|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_SILENT = frozenset(
    {"create", "drop", "alter", "insert", "update", "delete", "merge", "truncate", "comment"}
    | {"copy", "set", "reset", "use", "attach", "detach", "begin", "start", "commit", "rollback"}
    | {"install", "load", "checkpoint", "vacuum", "analyze", "prepare", "export", "import"}
)


@dataclass(eq=False)
class Node:
    """A token, or a bracket (kind "group") with what it holds."""

    kind: str
    text: str
    start: int
    end: int
    parent: "Node | None" = field(default=None, repr=False)
    index: int = 0  # among the parent's children
    children: list["Node"] = field(default_factory=list)
    _derived: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        """What to compare with keywords and symbols: never the content of a string or a name."""
        return self.text.lower() if self.kind in ("word", "symbol", "group") else ""

    def sibling(self, offset: int) -> "Node":
        siblings = self.parent.children if self.parent else []
        return siblings[self.index + offset] if 0 <= self.index + offset < len(siblings) else _NONE

    def among_siblings(self, derive: Callable[[list["Node"]], _T]) -> _T:
        """Derived once for them all, so that a statement with many calls costs linear time."""
        parent = self.parent or _NONE
        if derive not in parent._derived:
            parent._derived[derive] = derive(parent.children)
        derived: _T = parent._derived[derive]
        return derived

    def ancestry(self) -> Iterator["Node"]:
        """This node, then each group around it but the root."""
        node = self
        while node.parent is not None:
            yield node
            node = node.parent

    def walk(self) -> Iterator["Node"]:
        pending = self.children[::-1]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))


_NONE = Node("none", "", 0, 0)


@dataclass(frozen=True, order=True)
class Edit:
    start: int
    end: int
    text: str


def tokens(sql: str) -> Iterator[Node]:
    position = 0
    while match := _TOKEN.match(sql, position):
        kind, position = match.lastgroup or "", match.end()
        if kind == "comment":
            position = _end_of_comment(sql, position)
        elif kind != "space":
            yield Node(kind, match[0], match.start(), position)


def _end_of_comment(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(sql)


def parse(sql: str) -> Node:
    root = group = Node("root", sql, 0, len(sql))
    for token in tokens(sql):
        if token.key in (")", "]", "}") and group.parent is not None:
            group.end, group = token.end, group.parent
            continue
        token.parent, token.index = group, len(group.children)
        group.children.append(token)
        if token.key in ("(", "[", "{"):
            token.kind, token.end, group = "group", len(sql), token
    return root


def split(nodes: Sequence[Node], *separators: str) -> list[list[Node]]:
    parts: list[list[Node]] = [[]]
    for node in nodes:
        if node.key in separators:
            parts.append([])
        else:
            parts[-1].append(node)
    return parts


def text_of(sql: str, nodes: Sequence[Node]) -> str:
    return sql[nodes[0].start : nodes[-1].end] if nodes else ""


def statements(sql: str) -> list[str]:
    """A script's statements. A function body between BEGIN ATOMIC and END stays in one piece."""
    parts: list[list[Node]] = [[]]
    depth = 0
    for node in parse(sql).children:
        opens = node.key == "atomic" and node.sibling(-1).key == "begin"
        if opens or (depth and node.key in ("case", "end")):
            depth += -1 if node.key == "end" else 1
        if node.key == ";" and not depth:
            parts.append([])
        else:
            parts[-1].append(node)
    return [text_of(sql, part) for part in parts if part]


def apply(sql: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for edit in sorted(set(edits)):
        pieces += [sql[position : edit.start], edit.text]
        position = edit.end
    return "".join(pieces) + sql[position:]


def returns_rows(statement: str) -> bool:
    """False for a statement whose result, on DuckDB, would be only a count or a success flag."""
    keys = [node.key for node in parse(statement).children]
    return not keys or keys[0] not in _SILENT or "returning" in keys
