"""A query's rows reach Arrow's libraries exactly."""

import datetime
from decimal import Decimal

import duckdb
import polars
import pyarrow
import pytest
from conftest import command, rows

import alluvia

on_each = pytest.mark.parametrize("connector", ["duckdb", "postgres"])


@on_each
def test_pyarrow_polars_and_duckdb_each_take_the_same_result(both, connector):
    sql = "SELECT n, n::text AS t FROM generate_series(1::bigint, 200000) AS numbers(n) ORDER BY n"
    result = both.query(sql, connector=connector)
    assert (result.num_rows, result.column_names) == (200000, ["n", "t"])
    assert pyarrow.table(result)["n"].to_pylist() == list(range(1, 200001))
    assert polars.DataFrame(result).row(-1) == (200000, "200000")
    assert duckdb.sql("SELECT count(DISTINCT t) FROM result").fetchall() == [(200000,)]


@on_each
def test_values_keep_their_types(both, connector):
    sql = """SELECT 1.50::decimal(9, 2) AS a, DATE '2024-02-29' AS b, TIMESTAMP '2024-01-01 10:00:00.000001' AS c,
             ARRAY[1, NULL] AS d, NULL::int AS e, true AS f"""
    time = datetime.datetime.fromisoformat("2024-01-01T10:00:00.000001")
    assert rows(both, sql, connector) == [(Decimal("1.50"), datetime.date(2024, 2, 29), time, [1, None], None, True)]


@on_each
def test_a_sum_is_a_number(both, connector):
    assert rows(both, "SELECT sum(n) AS total FROM generate_series(1::bigint, 4) AS t(n)", connector) == [(10,)]


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["-0.5", "12", "0.000000000000000000001"], Decimal),
        (["9" * 38, "-" + "9" * 38], Decimal),
        (["9" * 38, "0.1"], str),
        (["1" + "0" * 38], str),
        (["0." + "0" * 38 + "1"], str),
        (["1", "NaN"], str),
    ],
)
def test_numerics_are_decimals_if_all_fit_and_else_their_exact_text(both, texts, kind):
    sql = f"SELECT unnest('{{{','.join(texts)},NULL}}'::numeric[]) AS n"
    assert rows(both, sql, "postgres") == [(kind(text),) for text in texts] + [(None,)]


@on_each
def test_no_rows_keep_their_columns_and_a_statement_has_none(both, connector):
    assert both.query("CREATE TABLE t (id bigint)", connector=connector).column_names == []
    empty = pyarrow.table(both.query("SELECT * FROM t", connector=connector))
    assert (empty.num_rows, empty.schema.types) == (0, [pyarrow.int64()])
    assert rows(both, "INSERT INTO t VALUES (1); SELECT * FROM t", connector) == [(1,)]


@on_each
def test_a_failure_after_many_rows_raises(both, connector):
    sql = "SELECT (CASE WHEN n < 500000 THEN '1' ELSE 'x' END)::int AS n FROM generate_series(1, 500000) AS t(n)"
    with pytest.raises(alluvia.Error) as raised:
        both.query(sql, connector=connector)
    assert raised.value.kind in ("warehouse", "data")


def test_a_result_does_not_hold_its_database(shop):
    shop.run()
    result = shop.query("FROM orders")
    command("alluvia", "query", "-p", "shop", "--lock-timeout", "0", "DELETE FROM orders")
    assert pyarrow.table(result)["customer"][0].as_py() == "Ada"
