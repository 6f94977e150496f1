"""Measures Alluvia beside its peers, and how its cost grows."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import backlog
import batches
import first_copy
import growth
import marts
import resync
import watching
import whole_project
import workloads
from rig import Rig

PARTS = {
    "w1": workloads.full_load,
    "w2": workloads.merge_across,
    "w3": workloads.merge_within,
    "w4": workloads.idle_models,
    "w5": workloads.load_postgres,
    "w6": workloads.read_bigquery,
    "w7": first_copy.copy_schema,
    "w8": resync.sync_again,
    "w9": backlog.drain_log,
    "w10": marts.follow_inputs,
    "w11": watching.keep_up,
    "w12": batches.load_small_parts,
    "w13": whole_project.compile_and_build,
    "rows": growth.memory_by_rows,
    "values": growth.memory_by_values,
    "table": growth.larger_table,
    "partitions": growth.more_partitions,
    "reload": growth.reload_partitions,
    "verify": growth.verify_table,
    "models": growth.more_models,
    "runs": growth.more_runs,
}
SYNCS = ["scan", "log"]
ENGINES = ["duckdb", "postgres"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="TPC-H's scale")
    parser.add_argument("--keep", type=Path, help="keep the data in this folder")
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument(
        "--quick", action="store_true", help="leave out dlt in w7 and w8"
    )
    parser.add_argument(
        "--sync", choices=SYNCS, help="measure only this kind of sync in w7 and w8"
    )
    parser.add_argument(
        "--engine", choices=ENGINES, help="measure only on this engine in w10 and w12"
    )
    parser.add_argument(
        "--against", type=Path, help="also run this other build's binary in w1 and w5"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    with ExitStack() as stack:
        scratch = options.keep or stack.enter_context(tempfile.TemporaryDirectory())
        folder = Path(scratch).resolve() / f"scale-{options.scale:g}"
        folder.mkdir(parents=True, exist_ok=True)
        # Postgres runs as another user under root.
        folder.parent.chmod(0o755)
        against = options.against and options.against.resolve()
        rig = Rig(
            folder,
            options.scale,
            options.rounds,
            options.alone,
            options.quick,
            [options.sync] if options.sync else SYNCS,
            [options.engine] if options.engine else ENGINES,
            against,
            stack,
        )
        for part in options.parts or PARTS:
            PARTS[part](rig)


main()
