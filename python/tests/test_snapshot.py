"""`execute_snapshot` keeps every version of a row."""

import pytest
from conftest import rows

import alluvia

BOTH = {"updated_at_col": "updated_at", "check_cols": ["email", "plan"]}


@pytest.fixture(params=["duckdb", "postgres"])
def history(both, request):
    """Takes a snapshot before and after each of three changes, and gives its last report and its versions."""
    connector = request.param
    both.query(
        """CREATE SCHEMA raw;
           CREATE TABLE raw.customers AS
           SELECT 1 AS id, 'Ada' AS name, 'old' AS email, 'free' AS plan, TIMESTAMP '2024-01-01' AS updated_at""",
        connector=connector,
    )

    def take(columns, **options):
        sql = f"SELECT {columns} FROM raw.customers; -- all of them"
        for change in ["id = id", "name = 'Ada L'", "updated_at = '2024-02-01'", "email = 'new'"]:
            both.query(f"UPDATE raw.customers SET {change}", connector=connector)
            report = both.adapter(connector).execute_snapshot(
                sql=sql, table_name="dims.dim", unique_key="id", **options
            )
        return report, rows(both, "SELECT name, email, _is_current FROM dims.dim ORDER BY _valid_from", connector)

    return take


def test_timestamp_goes_by_its_column_alone(history):
    report, versions = history("*", strategy="timestamp", **BOTH)
    assert (report.warnings, versions) == ([], [("Ada", "old", False), ("Ada L", "old", True)])


def test_check_goes_by_its_columns_alone(history):
    report, versions = history("*", strategy="check", **BOTH)
    assert (report.warnings, versions) == ([], [("Ada", "old", False), ("Ada L", "new", True)])


@pytest.mark.parametrize(("strategy", "lacking"), [("timestamp", "updated_at"), ("check", "plan")])
def test_a_call_with_both_compares_all_columns_if_the_query_lacks_one(history, caplog, strategy, lacking):
    report, versions = history("id, name, email", strategy=strategy, **BOTH)
    assert versions == [("Ada", "old", False), ("Ada L", "old", False), ("Ada L", "new", True)]
    assert f'no column "{lacking}"' in report.warnings[0].message
    assert report.warnings[0].message in caplog.text


@pytest.mark.parametrize("options", [{"updated_at_col": "updatd_at"}, {"strategy": "check", "check_cols": "emial"}])
def test_a_misspelt_column_of_any_other_call_raises(history, options):
    with pytest.raises(alluvia.Error, match="updatd_at|emial"):
        history("*", **options)


def test_a_key_may_be_several_columns_and_a_vanished_one_may_be_closed(shop):
    def take(values):
        sql = f"FROM (VALUES {values}) AS t(a, b)"
        return shop.adapter().execute_snapshot(sql, "pairs", ["a", "b"], "check", invalidate_hard_deletes=True)

    take("(1, 1), (1, 2)")
    assert take("(1, 2)").rows.updated == 1
    with pytest.raises(alluvia.Error) as raised:
        take("(1, 3), (1, 3)")
    assert raised.value.kind == "data"
    assert rows(shop, "SELECT b, _is_current FROM pairs ORDER BY b") == [(1, False), (2, True)]


@pytest.mark.parametrize("table", ["orders", "mine"])
def test_a_table_that_is_no_snapshot_is_left_alone(shop, table):
    shop.run()
    shop.query("CREATE TABLE mine AS FROM orders")
    with pytest.raises(alluvia.Error):
        shop.adapter().execute_snapshot("SELECT 1 AS id", table, "id", "check")
    assert rows(shop, f"SELECT count(*) FROM {table}") == [(4,)]


@pytest.mark.parametrize(
    "wrong", [{"strategy": "hash"}, {"table_name": "a.b.c"}, {"table_name": ""}, {"unique_key": []}]
)
def test_a_bad_argument_is_a_usage_error(shop, wrong):
    with pytest.raises(alluvia.UsageError):
        shop.adapter().execute_snapshot(**{"sql": "SELECT 1 AS id", "table_name": "t", "unique_key": "id"} | wrong)
