"""`alluvia.copy` keeps an exact copy."""

import traceback
from pathlib import Path

import duckdb
import pytest
from conftest import rows

import alluvia

TABLES = """
    CREATE TABLE orders (id int PRIMARY KEY, note text, card text);
    INSERT INTO orders VALUES (1, 'a', 'x'), (2, 'b', 'y');
    CREATE TABLE logs (id int PRIMARY KEY)
"""


@pytest.mark.parametrize("destination", ["shop.duckdb", Path("shop")])
def test_a_second_copy_writes_only_what_changed(both, dsn, destination):
    both.query(TABLES, connector="postgres")
    assert [it.rows.inserted for it in alluvia.copy(dsn, destination).models] == [0, 2]
    both.query("DELETE FROM orders WHERE id = 1", connector="postgres")
    assert [(it.rows.inserted, it.rows.deleted) for it in alluvia.copy(dsn, destination).models] == [(0, 0), (0, 1)]
    with duckdb.connect(destination) as copy:
        assert copy.sql("FROM orders").fetchall() == [(2, "b", "y")]


def test_a_side_may_be_a_connector_and_tables_and_columns_may_be_left_out(both):
    both.query(TABLES, connector="postgres")
    options = {"exclude": "logs", "exclude_columns": ["orders.card"], "schema": "raw"}
    report = alluvia.copy("postgres", "duckdb", project=both, **options)
    assert [it.model for it in report.models] == ["postgres.orders"]
    assert rows(both, "FROM raw.orders ORDER BY id") == [(1, "a"), (2, "b")]


def test_a_failed_copy_raises_without_the_password(dsn):
    password = "not" + "-the-password"
    wrong = f"postgres://nobody:{password}@{dsn.split('@')[1]}"
    with pytest.raises(alluvia.RunError, match="nobody") as raised:
        alluvia.copy(wrong, "shop.duckdb")
    assert password not in "".join(traceback.format_exception(raised.value)) + repr(vars(raised.value))
