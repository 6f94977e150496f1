//! A watched mirror keeps its published copy and its exports up to date.

use super::rig::{MIRROR, Rig, SyncKind};
use super::{SHOP, TRADE};
use crate::harness::{Process, wait_until};
use crate::readers::{assert_exported, on_duckdb, reader_of};

on_each_sync!(each_round_of_a_watch_is_published_whole_and_exported);

fn each_round_of_a_watch_is_published_whole_and_exported(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    let (project, reader) = (&rig.project, reader_of(&rig.project, "copy.duckdb"));
    project.edit("alluvia.yaml", "driver: duckdb", "driver: duckdb, publish: copy.duckdb");
    project.append(MIRROR, "export: out/app\n");
    project.model("total", "materialize: true\nsql: SELECT sum(amount) AS amount FROM app.orders");
    let mut watch = Process::start(&mut project.command("run --watch --interval 100ms"));
    watch.wait_for("published");

    rig.sql(TRADE);
    wait_until("the round is published", || {
        let sums =
            reader.rows("SELECT amount::int, (SELECT sum(amount)::int FROM app.orders) FROM total");
        assert!(sums == ["60|60"] || sums == ["81|81"], "{sums:?}");
        sums == ["81|81"]
    });
    watch.signal("TERM");
    watch.finish().ok();
    assert_eq!(on_duckdb(project, "FROM 'out/app/orders/*.parquet'"), ["1,11", "3,30", "4,40"]);
    assert_exported(project, "app.users");
}
