//! `status` asks a ledger about all its models at once.

use serde_json::json;

use crate::harness::Project;
use crate::page::with_a_bad_day;

on_each_warehouse!(
    more_models_take_no_more_requests,
    a_failed_partition_counts_until_it_is_loaded_or_leaves_the_list,
);

fn more_models_take_no_more_requests(project: &Project) {
    let list = "partitions: {sql: SELECT 1 AS day UNION SELECT 2}";
    let add_and_count = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let sql = "sql: SELECT {{ .partition.day }} AS id";
            project.model(&format!("p{number}"), &format!("incremental: true\n{list}\n{sql}"));
            project.model(
                &format!("c{number}"),
                &format!("cursor: id\nsql: SELECT id FROM p{number}"),
            );
        }
        project.run();
        let status = project.alluvia("status --json --log-level debug").ok();
        let (parted, last) = (status.model("p0"), status.model("c0"));
        assert_eq!(parted["partitions"], json!({"listed": 2, "succeeded": 2, "failed": 0}));
        assert_eq!([&last["exists"], &last["watermark"]], [&json!(true), &json!(2)]);
        (status.events().len(), last["last_run"]["kind"].clone())
    };
    let [few, many] = [0..5, 5..10].map(add_and_count);
    assert_eq!([few.1, many.1], ["first", "incremental"]);
    assert!(few.0 > 0 && few.0 == many.0, "{} requests, and then {}", few.0, many.0);
}

fn a_failed_partition_counts_until_it_is_loaded_or_leaves_the_list(project: &Project) {
    with_a_bad_day(project);
    let fail_and_run_another = || {
        project.alluvia("run").exits(1);
        let keys = project.alluvia("partitions daily --json").ok().each("partitions", "key");
        project.alluvia(&format!("refresh --model daily --partition {}", keys[0])).ok();
        project.alluvia("status daily").ok().prints("daily  failed").prints("1 errored");
    };
    fail_and_run_another();
    project.source("DELETE FROM source WHERE day = 2");
    project.run();
    project.alluvia("status daily").ok().prints("daily  ok").hides("errored");
    project.source("INSERT INTO source VALUES (2, 'y')");
    fail_and_run_another();
}
