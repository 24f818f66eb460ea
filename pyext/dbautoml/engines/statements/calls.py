"""Finds the calls of our functions in a statement."""

from collections.abc import Iterator
from dataclasses import dataclass

from dbautoml.declare import SqlFunction
from dbautoml.engines.statements.tokens import Edit, Node, split
from dbautoml.quoting import unquote
from dbautoml.udfs import functions

CLAUSES = frozenset(
    {"where", "group", "having", "window", "qualify", "order", "limit", "offset", "fetch", "for"}
    | {"returning", "select", "from", "into", "set", "union", "intersect", "except", ";"}
)


@dataclass(frozen=True)
class Call:
    function: SqlFunction
    name: Node
    brackets: Node

    @property
    def first(self) -> Node:
        """The call's first token, which may be a schema."""
        node = self.name
        while node.sibling(-1).key == ".":
            node = node.sibling(-2)
        return node

    def arguments(self) -> dict[str, list[Node]] | None:
        """Each given argument by its parameter's name; None if they do not fit the signature."""
        names = ["model", "row"] * self.function.takes_row
        names += [parameter.name for parameter in self.function.parameters]
        given: dict[str, list[Node]] = {}
        parts = split(self.brackets.children, ",") if self.brackets.children else []
        for position, nodes in enumerate(parts):
            if len(nodes) > 2 and nodes[1].key in (":=", "=>"):
                name, nodes = unquote(nodes[0].text, fold=True), nodes[2:]
            else:
                name = names[position] if position < len(names) else ""
            if name not in names or name in given or not nodes:
                return None
            given[name] = nodes
        return given

    def keep_heading(self) -> list[Edit]:
        """Names an unnamed result column after the function, whatever replaces the call."""
        after = self.brackets.sibling(1)
        is_whole_item = (
            self.name.among_siblings(_clauses)[self.name.index] in ("select", "returning")
            and self.first.sibling(-1).key in ("select", "returning", "distinct", ",")
            and (after.kind == "none" or after.key == "," or after.key in CLAUSES)
        )
        end = self.brackets.end
        return [Edit(end, end, f" AS {self.function.name} ")] if is_whole_item else []


def _clauses(siblings: list[Node]) -> list[str]:
    """The keyword of the clause that each lies in."""
    clause = ""
    return [clause := node.key if node.key in CLAUSES else clause for node in siblings]


def mentions_us(sql: str) -> bool:
    return "automl_" in sql.lower()


def find_calls(root: Node) -> Iterator[Call]:
    for node in root.walk():
        if node.kind in ("word", "quoted") and node.sibling(1).key == "(":
            function = functions().get(unquote(node.text, fold=True))
            if function and node.sibling(-1).key not in ("function", "macro", "routine"):
                yield Call(function, node, node.sibling(1))
