"""W11: how far a mart is behind its source, under `run --watch` and steady writes."""

import signal
import statistics
import subprocess
import sys
import time
from bisect import bisect_left
from pathlib import Path

from rig import Rig, digest_sql
from source import Database, fresh_source

SECONDS = 300
TRANSACTIONS_A_SECOND = 100
MART = """SELECT c_custkey, count(o_orderkey) AS orders, sum(o_totalprice) AS revenue,
    max(changed_at) AS changed_at
FROM {customer} c LEFT JOIN {orders} o ON o_custkey = c_custkey GROUP BY 1"""


def writer(source: Database, seconds: float) -> str:
    """Each transaction has four inserts, four updates and two deletes, of any orders."""
    top = int(source.psql("SELECT max(o_orderkey) FROM orders"))
    others = ", ".join(source.columns["orders"][1:-1])
    # TPC-H uses the keys 1 to 7 of each 32.
    some = f"floor(random() * {top // 32})::bigint * 32 + 1 + floor(random() * 7)::int"
    return f"""DO $$ DECLARE began timestamptz := clock_timestamp();
        stamp float8; picked bigint[];
    BEGIN FOR n IN 1..{round(seconds * TRANSACTIONS_A_SECOND)} LOOP
        PERFORM pg_sleep_until(began + n * INTERVAL '1 s' / {TRANSACTIONS_A_SECOND});
        stamp := extract(epoch FROM clock_timestamp());
        picked := ARRAY(SELECT {some} FROM generate_series(1, 10));
        INSERT INTO orders SELECT {top} + 4 * n + row_number() OVER (), {others}, stamp
            FROM orders WHERE o_orderkey = ANY (picked[1:4]);
        UPDATE orders SET o_totalprice = o_totalprice + 1, changed_at = stamp
            WHERE o_orderkey = ANY (picked[5:8]);
        DELETE FROM orders WHERE o_orderkey = ANY (picked[9:10]);
        INSERT INTO commits VALUES (stamp);
        COMMIT;
    END LOOP; END $$"""


def megabytes(process: int) -> float:
    pages = Path(f"/proc/{process}/statm").read_text().split()[1]
    return int(pages) * 4096 / 1e6


def keep_up(rig: Rig) -> None:
    with fresh_source(rig) as source:
        source.psql(
            "ALTER TABLE orders ADD COLUMN changed_at float8",
            "CREATE TABLE commits (stamp float8)",
        )
        tables = {"connector": "app", "tables": ["customer", "orders"], "sync": "log"}
        inputs = {"app.customer": "c_custkey", "app.orders": "o_custkey"}
        models: dict[str, object] = {
            "app": {"mirror": tables},
            "mart": {
                "sql": MART.format(customer="app.customer", orders="app.orders"),
                "follow": {"key": "c_custkey", "inputs": inputs},
                # After each commit of the mart, this notes the newest change that it has.
                "post_exec": "INSERT INTO seen SELECT epoch(now()), max(changed_at) FROM mart",
            },
        }
        app = {"driver": "postgres", "dsn": source.dsn}
        project = rig.project("w11", models, app=app)
        project.query("CREATE TABLE seen (moment double, newest double)")
        project.run()

        seconds, memory = SECONDS * min(1, rig.scale), []
        quiet = subprocess.DEVNULL
        command = [str(project.binary), "run", "--watch"]
        script = rig.psql_command(source.dsn, writer(source, seconds))
        with subprocess.Popen(
            command, cwd=project.folder, stdout=quiet, stderr=quiet
        ) as watch:
            with subprocess.Popen(script) as writing:
                while writing.poll() is None:
                    time.sleep(0.05)
                    memory.append(megabytes(watch.pid))
            time.sleep(8)
            watch.send_signal(signal.SIGINT)

        columns = "c_custkey, orders, revenue"
        rebuilt = f"({MART.format(customer='customer', orders='orders')}) mart"
        expected = source.psql(digest_sql(rebuilt, columns, postgres=True))
        if project.query(digest_sql("mart", columns)) != expected:
            sys.exit("the mart is not that of the source")
        pairs = "string_agg(newest || ' ' || moment, ';' ORDER BY moment)"
        lines = project.query(f"SELECT {pairs} FROM seen").split(";")
        seen = [tuple(map(float, line.split())) for line in lines]
        commits = [float(it) for it in source.psql("TABLE commits").split()]
        delays = [seen[bisect_left(seen, (at - 1e-6,))][1] - at for at in commits]
        project.alluvia("drop", "app")

    rate = 10 * len(commits) / (max(commits) - min(commits))
    cuts, fifth = statistics.quantiles(delays, n=20), len(memory) // 5
    peaks = [max(memory[at * fifth : (at + 1) * fifth]) for at in range(5)]
    print(
        f"\nW11: {rate:,.0f} changes a second for {seconds:.0f} s, in {len(seen)} rounds"
    )
    print(f"  commit to mart: median {cuts[9]:.2f} s, 95% {cuts[18]:.2f} s,", end="")
    print(f" most {max(delays):.2f} s")
    print(
        f"  peak MB in each fifth: {' '.join(f'{it:.0f}' for it in peaks)}", flush=True
    )
