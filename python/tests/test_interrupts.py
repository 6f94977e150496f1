"""Other threads run during a call, and Ctrl-C cancels it and leaves the table right.

Each slow query would take days, so a test that ends has shown the cancel without timing it.
"""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import PATIENCE, rows, wait_until, write

ENDLESS = {
    "duckdb": "SELECT max(hash(n))::text AS v FROM range(1000000000000000) AS t(n)",
    "postgres": "SELECT pg_sleep(1000000)::text AS v",
}
SLEEPERS = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"

CHILD = """
import signal, alluvia
# Python leaves SIGINT ignored if it starts so, as it does below a shell's background job.
signal.signal(signal.SIGINT, signal.default_int_handler)
project = alluvia.Project("both")
def announce(event):
    if event["event"] == "model_planned":
        print("working", flush=True)
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", project.query("SELECT * FROM kept").num_rows)
"""


def model(connector, sql):
    write("both/models/kept.yaml", f"connector: {connector}\nmaterialize: true\nsql: {sql}\n")


def interrupt(call, is_working):
    child = subprocess.Popen([sys.executable, "-c", CHILD.format(call=call)], stdout=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: child.poll() is not None or is_working(child))
        child.send_signal(signal.SIGINT)
        assert (child.communicate(timeout=PATIENCE)[0].splitlines()[-1], child.returncode) == ("interrupted 1", 0)
    finally:
        child.kill()


def assert_untouched(project):
    assert rows(project, "FROM kept") == [("before",)]
    assert rows(project, "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'") == [("kept",)]


@pytest.mark.parametrize("connector", ["duckdb", "postgres"])
def test_ctrl_c_cancels_a_run_and_the_project_still_works(both, connector):
    def is_working(child):
        return rows(both, SLEEPERS, "postgres") if connector == "postgres" else child.stdout.readline()

    model(connector, "SELECT 'before' AS v")
    both.run()
    model(connector, ENDLESS[connector])
    interrupt("project.run(on_event=announce)", is_working)
    assert_untouched(both)
    assert both.status()[0].last_run.outcome == "interrupted"
    wait_until(lambda: not rows(both, SLEEPERS, "postgres"))
    model(connector, "SELECT 'after' AS v")
    both.run()
    assert rows(both, "FROM kept") == [("after",)]


@pytest.mark.parametrize(
    "call",
    [
        "project.query({sql!r}, connector='postgres')",
        "project.adapter('postgres').execute_snapshot({sql!r}, 'versions', 'v', 'check')",
    ],
)
def test_ctrl_c_cancels_a_query_on_its_server(both, call):
    both.query("CREATE TABLE kept AS SELECT 1")
    interrupt(call.format(sql=ENDLESS["postgres"]), lambda _: rows(both, SLEEPERS, "postgres"))
    wait_until(lambda: not rows(both, SLEEPERS, "postgres"))


def test_an_exception_of_the_callback_cancels_the_run_and_goes_on(both):
    def refuse(event):
        if event["event"] == "model_planned":
            raise LookupError("mine")

    model("duckdb", "SELECT 'before' AS v")
    both.run()
    model("duckdb", ENDLESS["duckdb"])
    with pytest.raises(LookupError, match="mine"):
        both.run(on_event=refuse)
    assert_untouched(both)


def test_a_run_can_wait_for_another_thread(both):
    both.query(
        """CREATE TABLE gate (v text);
           CREATE FUNCTION opened() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
               WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP;
               RETURN (SELECT v FROM gate);
           END $$""",
        connector="postgres",
    )
    write(
        "both/models/gated.yaml",
        "connector: postgres\noutput: {connector: postgres}\nmaterialize: true\nsql: SELECT opened()\n",
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(both.run)
        wait_until(lambda: running.done() or rows(both, SLEEPERS, "postgres"))
        both.query("INSERT INTO gate VALUES ('open')", connector="postgres")
        running.result(PATIENCE)
    assert rows(both, "SELECT * FROM gated", "postgres") == [("open",)]


def test_threads_that_run_one_model_write_its_rows_once(shop):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(shop.run, ["orders"] * 4))
    assert sorted(report.models[0].rows.inserted for report in reports) == [0, 0, 0, 4]


def test_a_process_that_was_forked_after_a_run_can_run(both):
    model("postgres", "SELECT 'before' AS v")
    both.run()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(both.run).get(PATIENCE).models[0].rows.inserted == 1
