"""Which effects differ between two sides, and which of those are likely mistakes."""

import datetime

import pytest

from freshcheck.effects import Effects, differences
from freshcheck.effects.statements import shape_of, writes_of
from freshcheck.protocol import Mail, Recorded, Statement, Written

INSERT = 'INSERT INTO "orders" ("total", "token", "made") VALUES (%s, %s, %s)'
BY_ID = 'SELECT "item"."id", "item"."name" FROM "item" WHERE "item"."id" = %s LIMIT 21'


def did(jobs=(), **fields):
    return Effects((Recorded(has_values=True, **fields),), jobs)


def inserted(*values):
    return did(writes=(Written(INSERT, "postgres", 1, 0, (values,)),))


def deleted(rows):
    return did(writes=(Written("delete from orders", "sqlite", rows, 0, ()),))


def queried(times, text=BY_ID):
    return did(queries=times + 1, statements=(Statement(text, "postgres", times),))


def found(before, after):
    return [
        (".".join(each.location), each.before, each.after, each.is_likely_mistake)
        for each in differences(before, after)
    ]


def now(seconds=0):
    moment = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=seconds)
    return moment.isoformat()


@pytest.mark.parametrize(
    ("text", "dialect", "parameters", "expected"),
    [
        ("insert into t (a, b) values (?, 'x?')", "sqlite", [1], ("t", [{"a": 1, "b": "x?"}])),
        ("INSERT OR REPLACE INTO t VALUES (:a)", "sqlite", {"a": 2}, ("t", [{"column 1": 2}])),
        ("REPLACE INTO `t` (`a`) VALUES (%s)", "mysql", [3], ("t", [{"a": 3}])),
        (
            "UPDATE public.t SET n = n + $2::INTEGER WHERE t.id = $1",
            "postgres",
            [7, 1],
            ("t", [{"n": "n + CAST(1 AS INT)", "WHERE": "id = 7"}]),
        ),
        (
            "WITH gone AS (DELETE FROM shop.t WHERE a = %(a)s RETURNING 1) SELECT * FROM gone",
            "postgres",
            {"a": "x"},
            ("shop.t", [{"WHERE": "a = 'x'"}]),
        ),
        ('INSERT INTO "t" ("a") VALUES (1), (2), (', "sqlite", [], ("t", [])),  # cut short
    ],
)
def test_a_write_is_read_with_its_parameters(text, dialect, parameters, expected):
    (write,) = writes_of(text, dialect)
    assert (write.table, write.values(parameters)) == expected


def test_statements_that_differ_in_their_values_have_one_shape():
    texts = ("select a from t where id in (1, 2, 3)", 'SELECT "t"."b" FROM "t" WHERE t.id IN (?)')
    assert {shape_of(text, "sqlite") for text in texts} == {"SELECT ... FROM t WHERE id IN (?)"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([did()], [deleted(5)] * 2, [("writes.orders.deleted", 0, 5, True)]),
        ([deleted(5)], [deleted(1)] * 2, [("writes.orders.deleted", 5, 1, False)]),
        ([inserted(1, "a", 0)], [did()] * 2, [("writes.orders.inserted", 1, 0, True)]),
        ([did()], [inserted(1, "a", 0)] * 2, [("writes.orders.inserted", 0, 1, False)]),
        ([deleted(1)], [deleted(0), deleted(2)], []),
        ([inserted(20, "a", 0)], [inserted(0, "b", 0)], []),  # one sample cannot show what varies
        ([queried(1)], [queried(57)] * 2, [("queries", 2, 58, True)]),
        ([queried(1)], [queried(2)] * 2, [("queries", 2, 3, False)]),
        ([queried(5), queried(1)], [queried(1)] * 2, []),  # the first filled a cache
        ([queried(9, "select 1 from a")], [queried(9)] * 2, []),
        ([did(jobs=("a",))], [did(jobs=("b",))] * 2, [("jobs", ["a"], ["b"], False)]),
        ([did(files=("a/x1.png",))], [did(files=(f"a/y{n}.png",)) for n in (2, 3)], []),
        ([did(files=("a/xyz",))], [did(files=(name,)) for name in ("a/abc", "a/def")], []),
        ([did()], [did(errors=("No price",))] * 2, [("errors", [], ["No price"], True)]),
        ([queried(1)], [did(unwatched=(("queries", "pymongo is not watched"),))] * 2, []),
    ],
)
def test_what_differs(before, after, expected):
    assert found(before, after) == expected


def test_of_a_row_only_the_steady_values_count():
    before, after = [inserted(20, "a", now(-9))], [inserted(0, key, now()) for key in "bc"]
    assert found(before, after) == [("rows.orders.inserted.total", 20, 0, False)]


def test_the_text_of_a_mail_is_compared_without_its_tokens():
    def mailed(greeting, token):
        return did(mail=(Mail(("ada@example.com",), "Hi", f"{greeting}\n/verify/{token}"),))

    after = [mailed("Dear None", token) for token in ("k2x", "k3y")]
    assert found([mailed("Dear Ada", "k1w")], after) == [
        ("mail.text", "Dear Ada", "Dear None", False)
    ]
