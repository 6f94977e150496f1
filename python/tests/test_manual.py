"""The manual's Python, and its guide to orchestrators, work as they are written."""

import doctest
import os
import shutil
from pathlib import Path

import pytest
from conftest import CHECKOUT, blocks, command, rows, write

import alluvia

GUIDE = "guides/orchestrators.md"


def test_the_examples_print_what_they_show(shop, both, dsn):
    both.query("CREATE TABLE orders AS SELECT 1 AS id", connector="postgres")
    text = "\n".join(blocks("python.md", "pycon")).replace("postgres://app@db.internal/shop", dsn)
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert (failed, attempted > 10) == (0, True)


@pytest.fixture
def srv(tmp_path):
    """Stands for /srv, with the example shop and the environment that has the wheel. Gives a text with its paths."""
    shutil.copytree(CHECKOUT / "examples/shop", "shop", ignore=shutil.ignore_patterns("*.duckdb*"))
    command("alluvia", "query", "-p", "shop", "-c", "app", "--file", "shop/source/seed.sql")
    Path("venv").symlink_to(Path(shutil.which("alluvia")).parents[1])
    return lambda text: text.replace("/srv/", f"{tmp_path}/")


def assert_succeeds_and_then_fails(orchestrate):
    orchestrate(0)
    assert rows(alluvia.Project("shop"), "SELECT count(*) > 0 FROM daily_revenue") == [(True,)]
    write("shop/models/broken.sql", "SELECT no_such_column FROM {{ ref('stg_orders') }}")
    said = orchestrate(1)
    assert "no_such_column" in said
    return said


def test_the_line_for_cron_is_silent_unless_the_run_fails(srv):
    def cron(code):
        line = srv(blocks(GUIDE, "text")[0]).splitlines()[-1].split(maxsplit=5)[5]
        done = command("/bin/sh", "-c", line, code=code, env={"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"})
        assert code or not done.stdout + done.stderr
        return done.stdout + done.stderr

    assert_succeeds_and_then_fails(cron)


def test_the_dag_runs_in_airflow(srv, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "false")
    write("home/airflow/dags/shop.py", srv(blocks(GUIDE, "python")[0]))
    command(os.environ["TEST_AIRFLOW"], "db", "migrate")

    def airflow(code):
        done = command(os.environ["TEST_AIRFLOW"], "dags", "test", "shop", code=code)
        return done.stdout + done.stderr

    assert_succeeds_and_then_fails(airflow)


def test_the_assets_materialize_in_dagster(srv, monkeypatch):
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    write("definitions.py", srv(blocks(GUIDE, "python")[1]))

    def dagster(code, select="*"):
        arguments = ["asset", "materialize", "-f", "definitions.py", "--select", select]
        return command(os.environ["TEST_DAGSTER"], *arguments, code=code).stderr

    assert "Materialized value app orders" in assert_succeeds_and_then_fails(dagster)
    assert dagster(0, "daily_revenue").count("Materialized value") == 1
