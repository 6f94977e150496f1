//! Exports from warehouses with leases, and with transactions of every kind.

use serde_json::json;

use super::Cloud;
use crate::readers::on_duckdb;

on_each_cloud!(only_the_partitions_that_changed_are_read);

fn only_the_partitions_that_changed_are_read(cloud: &Cloud) {
    let project = &cloud.project;
    project.source("CREATE TABLE source AS FROM (VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1)) t(id, kind, version)");
    let export = "export: {path: out, partition_by: kind}";
    project.model(
        "m",
        &format!("cursor: version\noutput: {{unique_key: id}}\n{export}\nsql: FROM source"),
    );
    assert_eq!(project.run().model("m")["export"]["written"], 3);

    // A hand's change shows which partitions are read, since no commit tells of it.
    cloud.execute("UPDATE m SET id = 30 WHERE id = 3");
    project.source(
        "DELETE FROM source WHERE id = 3; UPDATE source SET kind = 'd', version = 2 WHERE id = 1",
    );
    assert_eq!(project.run().model("m")["export"], json!({"files": 3, "written": 1, "removed": 1}));
    assert_eq!(project.run().model("m")["export"], json!({"files": 3, "written": 0, "removed": 0}));
    assert_eq!(on_duckdb(project, "SELECT id, kind FROM 'out/*/*.parquet'"), ["1,d", "2,b", "3,c"]);
}
