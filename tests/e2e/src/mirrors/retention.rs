//! A watch deletes the history of old rounds, and of nothing else.

use super::SHOP;
use super::rig::{Rig, SyncKind};
use crate::harness::{Engine, Process, wait_until};

on_each_destination!(a_watch_keeps_a_thousand_rounds_of_each_outcome_and_every_other_run);

fn a_watch_keeps_a_thousand_rounds_of_each_outcome_and_every_other_run(destination: Engine) {
    let rig = Rig::to(destination, SyncKind::Scan, SHOP);
    rig.settle();
    // The oldest rows are 5 ordinary runs, then 5 failed rounds and 5 that rebuilt the table.
    rig.project.source(
        "INSERT INTO _alluvia.history (target, run_id, model, started_at, milliseconds, outcome, kind)
         SELECT target, '2024-' || n || CASE WHEN n > 5 THEN '-watch' ELSE '' END, model,
                TIMESTAMP '2024-01-01' + n * INTERVAL '1 second', 1,
                CASE WHEN n BETWEEN 6 AND 10 THEN 'failed' ELSE 'succeeded' END,
                CASE WHEN n BETWEEN 11 AND 15 THEN 'full' ELSE 'incremental' END
         FROM _alluvia.history, generate_series(1, 1700) AS numbers(n) WHERE model = 'app.orders';
         INSERT INTO _alluvia.history_details
         SELECT target, run_id, '{}', NULL FROM _alluvia.history WHERE run_id LIKE '2024-%';
         INSERT INTO _alluvia.running (target, run_id) SELECT target, run_id FROM _alluvia.history WHERE run_id LIKE '2024-%'",
    );
    let watch = Process::start(&mut rig.project.command("run --watch --interval 1h"));
    watch.first_line();
    let old = |table| {
        let numbers = "SELECT split_part(run_id, '-', 2)::int AS n";
        rig.rows(&format!(
            "SELECT count(*) FILTER (WHERE n <= 15) AS oldest, min(n) FILTER (WHERE n > 15) AS next, count(*) AS rows
             FROM ({numbers} FROM _alluvia.{table} WHERE run_id LIKE '2024-%') AS old"
        ))
    };
    // The watch's own first run is one of the thousand.
    wait_until("the history is trimmed", || old("history") == ["15|702|1014"]);
    assert_eq!([old("history_details"), old("running")], [["15|702|1014"]; 2]);
    watch.signal("TERM");
    watch.finish().ok().hides("warning");
}
