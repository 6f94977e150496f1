"""A project's calls do what the commands do."""

import dataclasses
import datetime
import json
import os
import pickle
import sys
import threading
from pathlib import Path

import duckdb
import pytest
from conftest import command, rows, write

import alluvia


def test_a_run_reads_only_what_is_new_and_sees_edits(shop):
    assert [(it.model, it.kind) for it in shop.run().models] == [("orders", "first"), ("revenue", "view")]
    with open("shop/data/orders.csv", "a") as file:
        file.write("9,Barbara,paid,1.00,2030-01-01 00:00:00\n")
    write("shop/models/added.sql", "SELECT count(*) AS n FROM {{ ref('orders') }}")
    orders, added = shop.run("+added").models
    assert (orders.kind, orders.rows.inserted, added.model) == ("incremental", 1, "added")
    assert rows(shop, "FROM added") == [(5,)]
    assert [it.kind for it in shop.run(exclude=["revenue", "added"], full_refresh=True).models] == ["full"]


def assert_same(result, printed):
    """Every key of the JSON is a field with its value, and any other field is empty."""
    if isinstance(printed, dict):
        assert set(printed) <= set(result), "`results.py` lacks a field"
        for key, value in result.items():
            if key not in printed:
                assert not value, key
            elif not key.endswith("seconds") and key not in ("run_id", "phases"):
                assert_same(value, printed[key])
    elif isinstance(printed, list):
        for own, other in zip(result, printed, strict=True):
            assert_same(own, other)
    else:
        assert result == printed


def test_results_have_the_fields_and_values_of_the_commands_json(shop):
    def printed(*arguments):
        return json.loads(command("alluvia", "--json", "-p", "shop", *arguments).stdout)

    write("shop/models/fresh.yaml", "materialize: true\nfreshness: 2h\nsql: SELECT 1 AS id\n")
    assert shop.run().models[0].phases["write"] > 0
    assert not shop.status("fresh")[0].freshness.stale
    assert_same(dataclasses.asdict(shop.build()), printed("build"))
    for result, arguments in [
        (shop.status(), ["status"]),
        (shop.plan(rows=True), ["plan", "--rows"]),
        (shop.verify(), ["verify"]),
    ]:
        assert_same([dataclasses.asdict(it) for it in result], printed(*arguments)["models"])
    assert [(it.model, it.depends_on) for it in shop.models("+revenue")] == [("orders", []), ("revenue", ["orders"])]


def test_a_failed_model_raises_with_the_report_and_the_others_commit(shop):
    write("shop/models/broken.sql", "SELECT missing FROM {{ ref('orders') }}")
    write("shop/models/below.sql", "SELECT * FROM {{ ref('broken') }}")
    with pytest.raises(alluvia.RunError, match=r"(?s)broken: models/broken.sql.*missing.*below: skipped") as raised:
        shop.run()
    for error in [raised.value, pickle.loads(pickle.dumps(raised.value))]:
        assert (type(error), str(error)) == (alluvia.RunError, str(raised.value))
        assert (error.kind, error.location.path) == ("warehouse", "models/broken.sql")
        outcomes = {it.model: it.outcome for it in error.report.models}
        assert outcomes == {"orders": "succeeded", "revenue": "succeeded", "broken": "failed", "below": "skipped"}
    assert rows(shop, "SELECT count(*) FROM orders") == [(4,)]


def test_a_failed_test_fails_a_build(shop):
    write("shop/tests/never.sql", "SELECT id FROM {{ ref('orders') }} WHERE id = 1")
    with pytest.raises(alluvia.RunError, match="never: the test failed") as raised:
        shop.build()
    assert [it.rows for it in raised.value.report.tests if it.outcome == "failed"] == [[{"id": 1}]]


def test_a_plan_writes_nothing_and_raises_if_a_model_would_fail(shop):
    (plan,) = shop.plan("orders", rows=True, statements=True)
    assert (plan.kind, plan.rows.inserted) == ("first", 4)
    assert any("read_csv" in it.sql for it in plan.statements)
    assert not shop.status("orders")[0].exists
    Path("shop/data/orders.csv").unlink()
    with pytest.raises(alluvia.PlanError, match="orders.csv") as raised:
        shop.plan("orders", rows=True)
    assert raised.value.report[0].outcome == "failed"


def test_drift_raises_until_it_is_repaired(shop):
    shop.run()
    shop.query("UPDATE orders SET amount = 0 WHERE id = 1")
    with pytest.raises(alluvia.VerifyError, match="0 missing, 1 different and 0 extra") as raised:
        shop.verify("orders")
    assert raised.value.report[0].different.samples[0]["key"] == {"id": 1}
    assert shop.verify("orders", where="id > 1")[0].verdict == "equal"
    assert shop.verify("orders", ignore_columns="amount")[0].verdict == "equal"
    assert shop.verify("orders", repair=True)[0].verdict == "repaired"
    assert shop.verify("orders")[0].verdict == "equal"


def test_a_range_may_be_given_as_dates(shop):
    shop.run()
    shop.query("UPDATE orders SET amount = 0")
    shop.run("orders", start=datetime.date(2025, 1, 7), end=datetime.datetime(2030, 1, 1, tzinfo=datetime.timezone.utc))
    assert rows(shop, "SELECT DISTINCT (amount > 0) = (updated_at >= '2025-01-07') FROM orders") == [(True,)]


def test_variables_keep_their_types_and_a_project_can_be_pickled(shop):
    write("shop/models/given.sql", "SELECT '{{ var('text') }}', {{ var('n') + 1 }}, '{{ var('days')[0] }}'")
    variables = {"text": "007 ✓😀", "n": 1, "days": [datetime.date(2024, 1, 2)]}
    pickle.loads(pickle.dumps(alluvia.Project("shop/models", vars=variables))).run("given")
    assert rows(alluvia.Project("shop", vars=variables), "FROM given") == [("007 ✓😀", 2, "2024-01-02")]


def test_a_dbt_project_builds_under_its_target_and_sees_the_flags():
    write("dbt/dbt_project.yml", "name: marts\nprofile: marts\n")
    outputs = {name: {"type": "duckdb", "path": f"{name}.duckdb"} for name in ["dev", "prod"]}
    write("profiles/profiles.yml", json.dumps({"marts": {"target": "dev", "outputs": outputs}}))
    write("dbt/models/seen.sql", "SELECT '{{ target.name }} {{ flags.WHICH }} {{ flags.FULL_REFRESH }}' AS seen")
    project = alluvia.Project("dbt", target="prod", profiles_dir="profiles")
    project.build(full_refresh=True)
    assert rows(project, "FROM seen") == [("prod build True",)]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda shop: shop.run("ordres"), alluvia.UsageError, "no model matches"),
        (lambda shop: shop.run([], full_refresh=True), alluvia.UsageError, "`select` is empty"),
        (lambda shop: shop.run(""), alluvia.UsageError, "`select` is empty"),
        (lambda shop: shop.run(threads=0), alluvia.UsageError, "at least one thread"),
        (lambda shop: shop.run(threads=-1), ValueError, "`threads`"),
        (lambda shop: shop.run(full_refresh="no"), TypeError, "`full_refresh`"),
        (lambda shop: shop.run(on_event=[]), TypeError, "`on_event`"),
        (lambda shop: shop.verify(delete_extra=True), alluvia.UsageError, "repair"),
        (lambda shop: shop.query("SELECT 1", connector="nope"), alluvia.UsageError, "the project has duckdb"),
        (lambda shop: shop.query("SELECT '\ud800'"), ValueError, "`sql`"),
        (lambda shop: alluvia.Project("absent"), alluvia.UsageError, "cannot open absent"),
        (lambda shop: alluvia.Project("shop", lock_timeout=-1), ValueError, "`lock_timeout`"),
        (lambda shop: alluvia.Project("shop", vars={"a": object()}), TypeError, "`vars`"),
        (lambda shop: alluvia.copy("a.duckdb", "b.duckdb", sync="fast"), alluvia.UsageError, "no sync"),
        (lambda shop: alluvia.copy("a.duckdb", "b.duckdb", tables=[]), alluvia.UsageError, "`tables` is empty"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_runs(shop, call, kind, message):
    with pytest.raises(kind, match=message):
        call(shop)
    assert not list(Path().rglob("*.duckdb"))


def test_a_wrong_file_raises_with_its_place(shop):
    write("shop/models/wrong.yaml", "sql: SELECT 1\nincremental: [\n")
    with pytest.raises(alluvia.ProjectError) as raised:
        alluvia.Project("shop")
    assert raised.value.location.path == "models/wrong.yaml"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no such names")
def test_a_file_whose_name_is_not_unicode_is_reported(shop):
    write(os.fsdecode(b"shop/models/\xff.sql"), "SELECT missing")
    with pytest.raises(alluvia.RunError, match="models/\ufffd.sql"):
        shop.run()
    command("alluvia", "ls", "--json", "-p", "shop")


def test_a_status_that_cannot_be_read_raises(shop):
    write("shop/warehouse.duckdb", "not a database")
    with pytest.raises(alluvia.Error, match="warehouse.duckdb"):
        shop.status()


def test_events_come_in_order_on_the_callers_thread(shop):
    heard = []
    shop.run("orders", on_event=lambda event: heard.append((event["event"], threading.get_ident())))
    names = ["run_started", "model_started", "model_planned", "model_finished"]
    assert [it for it in heard if it[0] != "progress"] == [(name, threading.get_ident()) for name in names]


def test_warnings_are_logged(shop, caplog):
    settings = Path("shop/alluvia.yaml")
    settings.write_text(settings.read_text().replace("    path:", "    colour: red\n    path:"))
    shop.run()
    assert [(it.name, it.levelname) for it in caplog.records if "colour" in it.message] == [("alluvia", "WARNING")]


def test_a_file_of_the_working_folder_is_never_read_for_the_projects(shop, monkeypatch):
    write("data/orders.csv", "id,customer,status,amount,updated_at\n7,Other,paid,1,2025-01-01 00:00:00\n")
    with pytest.raises(alluvia.RunError, match="would read data/orders.csv from the working folder"):
        shop.run()
    monkeypatch.chdir("shop")
    assert shop.run().models[0].rows.inserted == 4


def test_a_file_that_pythons_duckdb_holds_is_waited_for(shop):
    shop.run()
    held = duckdb.connect("shop/warehouse.duckdb")
    held.execute("CREATE TABLE mine AS SELECT 1")
    with pytest.raises(alluvia.RunError, match="already open in this process") as raised:
        alluvia.Project("shop", lock_timeout=0).run()
    assert raised.value.kind == "locked"
    shop.run(on_event=lambda event: event["event"] == "waiting" and held.close())
    assert rows(shop, "SELECT count(*) FROM mine, orders") == [(4,)]
