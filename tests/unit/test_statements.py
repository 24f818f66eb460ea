"""The reading and rewriting of statements, without a database."""

import itertools
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbautoml.engines.statements.star import rewrite_rows
from dbautoml.engines.statements.tokens import Node, statements
from dbautoml.errors import InvalidArgument

CALL = "automl_predict('m', *)"


def rewritten(sql):
    return rewrite_rows(sql.replace("CALL", CALL), lambda alias, *_: f"<{alias}>")


@pytest.mark.parametrize(
    ("sql", "table"),
    [
        ("SELECT CALL FROM s.t WHERE a IN (SELECT a FROM u)", "t"),
        ('SELECT CALL FROM ONLY t AS "a ""b" (x, y) ORDER BY 1', '"a ""b"'),
        ("SELECT CALL FROM t TABLESAMPLE SYSTEM (1) FOR UPDATE", "t"),
        ("SELECT trim(BOTH FROM CALL), a IS DISTINCT FROM b FROM t", "t"),
        ("SELECT 1 FROM u UNION SELECT CALL FROM t", "t"),
        ("FROM t SELECT CALL", "t"),
        ("SELECT CALL FROM k: t", "k"),
        ("SELECT CALL FROM read_csv('a,b.csv', header = true)", "automl_row"),
        ("INSERT INTO u (a) SELECT CALL FROM t ON CONFLICT (a) DO UPDATE SET a = 1", "t"),
        ("INSERT INTO t (a, b) SELECT * FROM u RETURNING CALL", "t"),
        ("UPDATE t k SET a = CALL, b = 1", "k"),
        ("DELETE FROM t WHERE CALL", "t"),
        ("SELECT CALL INTO u FROM t", "t"),
        ("SELECT /* a /* nested */ FROM x, y */ CALL, E'\\' FROM z' FROM t -- , u", "t"),
        ("CREATE VIEW v AS SELECT DISTINCT ON (a) CALL FROM t; SELECT 1 FROM u", "t"),
    ],
)
def test_the_star_finds_its_table(sql, table):
    assert f"automl_predict('m', <{table}>)" in rewritten(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET a = CALL FROM u",
        "DELETE FROM t USING u WHERE CALL",
        "SELECT CALL FROM (t JOIN u ON true)",
    ],
)
def test_several_tables_are_ambiguous(sql):
    with pytest.raises(InvalidArgument, match="ambiguous"):
        rewritten(sql)


def test_a_carriage_return_ends_a_comment():
    assert "<t>" in rewritten("SELECT CALL -- FROM u\rFROM t")


def test_many_calls_take_work_in_proportion(monkeypatch):
    looks, key = itertools.count(), Node.key.fget
    monkeypatch.setattr(Node, "key", property(lambda node: (next(looks), key(node))[1]))

    def work(calls):
        before = next(looks)
        assert rewritten(f"SELECT {', '.join(['CALL'] * calls)} FROM t").count("<t>") == calls
        return next(looks) - before

    assert work(400) < 11 * work(40)


GAPS = st.sampled_from([" ", "\n", " /* FROM x, y /* ( */ */ ", " -- ) FROM z\n"])
NOISE = ["'FROM a, b'", "$q$ ) $q$", '"from"', "(SELECT 1 FROM u, v)", "extract(day FROM d)", "$1"]
TABLES = {"t": "t", "s.t": "t", "t AS k": "k", '"a b"': '"a b"', "(SELECT * FROM u, v) q": "q"}
ENDINGS = ["", "WHERE a IS DISTINCT FROM b", "ORDER BY a, b", "UNION SELECT 1 FROM u, v"]
AROUND = ["{}", "SELECT * FROM ( {} ) o , p", "WITH c AS ( {} ) SELECT 1 FROM c , d", "FROM u ; {}"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), *(st.sampled_from(list(each)) for each in (TABLES, ENDINGS, AROUND)))
def test_the_star_finds_its_table_amid_any_noise(data, table, ending, around):
    call = data.draw(st.sampled_from(["CALL", "abs(CALL)", "(SELECT CALL)"]))
    items = data.draw(st.permutations([call, *data.draw(st.lists(st.sampled_from(NOISE)))]))
    pieces = ["SELECT", " , ".join(items), "FROM", table, ending]
    query = "".join(piece + data.draw(GAPS) for piece in pieces)
    assert f"automl_predict('m', <{TABLES[table]}>)" in rewritten(around.format(query))


def test_scripts_split_only_at_their_own_semicolons():
    parts = [
        "SELECT ';', \";\", $a$;$$;$a$",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
        "SELECT 'unfinished; SELECT 2",
    ]
    assert statements(" ; -- ;\n;".join(parts)) == parts


PIECES = [
    *["select", "from", "join", "as", "with", "union", "update", "into", "returning", "t", "u"],
    *"(),.*;:'\"",
    CALL,
]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "automl_predict(", "/*", "$$"]), max_size=12))
def test_any_text_is_rewritten_or_refused_and_keeps_all_but_its_stars(pieces):
    sql = " ".join(pieces)
    with suppress(InvalidArgument):
        kept = iter(rewrite_rows(sql, lambda alias, *_: f"{alias}.*"))
        assert all(character in kept for character in sql.replace(" ", ""))
