//! Time batches leave no gap and no overlap, whatever the clocks, the calendar of runs or a kill does.
//!
//! The failpoint `now` gives a run its time. The source has an event every half hour, and each batch sums up its own.

use crate::faults::crashes::{STEPS, kill};
use crate::harness::{Output, Project};

on_every_route!(
    days_are_whole_across_both_changes_of_the_clocks,
    a_kill_at_any_step_leaves_each_batch_once
);
on_each_warehouse!(
    days_that_were_missed_are_made_whole,
    hours_are_whole_where_the_clocks_go_back,
    a_killed_full_refresh_goes_on_and_swaps_once,
    a_table_that_lost_its_rows_does_every_batch_again,
);

fn events(project: &Project, batches: &str) {
    project.source(
        "CREATE TABLE source AS SELECT n, TIMESTAMPTZ '2024-01-01 00:00:00+00' + n * INTERVAL '30 minutes' AS ts
         FROM generate_series(0, 17567) AS numbers(n)",
    );
    let sql = "SELECT min(ts) AS ts, count(*) AS events FROM source WHERE ts >= '{{ .batch.start }}' AND ts < '{{ .batch.end }}'";
    project.model("sums", &format!("batches: {{column: ts, {batches}}}\nsql: {sql}"));
}

fn at(time: &str) -> String {
    format!("now=return({time})")
}

#[track_caller]
fn run_at(project: &Project, time: &str, arguments: &str) -> Output {
    Output::of(project.command(arguments).env("FAILPOINTS", at(time))).ok()
}

/// How many batches have each number of events.
#[track_caller]
fn sizes(project: &Project) -> Vec<String> {
    project.rows("SELECT events, count(*) AS batches FROM sums GROUP BY events")
}

fn days_are_whole_across_both_changes_of_the_clocks(project: &Project) {
    events(project, "size: day, begin: 2024-03-09, time_zone: America/New_York");
    run_at(project, "2024-03-10T12:00:00Z", "run");
    run_at(project, "2024-11-05T04:59:00Z", "run");
    assert_eq!(sizes(project), ["46|1", "48|239", "50|1"]);
    // The batch of 4 November was still open, a minute before midnight in New York.
    assert_eq!(
        run_at(project, "2024-11-05T05:00:00Z", "run --json").model("sums")["batches"]["succeeded"],
        2
    );
}

fn hours_are_whole_where_the_clocks_go_back(project: &Project) {
    events(project, "size: hour, begin: 2024-10-27, time_zone: Europe/Paris");
    for time in ["2024-10-27T00:30:00Z", "2024-10-27T01:10:00Z", "2024-10-27T22:30:00Z"] {
        run_at(project, time, "run");
    }
    assert_eq!(sizes(project), ["2|25"]);
}

fn days_that_were_missed_are_made_whole(project: &Project) {
    events(project, "size: day, begin: 2024-06-01");
    project.source("CREATE TABLE later AS SELECT * FROM source WHERE ts >= '2024-06-01 12:00:00+00'; DELETE FROM source WHERE ts >= '2024-06-01 12:00:00+00'");
    run_at(project, "2024-06-01T12:00:00Z", "run");
    assert_eq!(sizes(project), ["24|1"]);
    project.source("INSERT INTO source SELECT * FROM later WHERE ts < '2024-06-05 06:00:00+00'");
    run_at(project, "2024-06-05T06:00:00Z", "status")
        .prints("days: 1 open, 4 missing")
        .prints("the column ts");
    run_at(project, "2024-06-05T06:00:00Z", "plan").prints("5 batches (4 missing, 1 open)");
    run_at(project, "2024-06-05T06:00:00Z", "run").prints("5 batches");
    assert_eq!(sizes(project), ["12|1", "48|4"]);
    run_at(project, "2024-06-05T06:00:00Z", "status").prints("days: 4 done, 1 open");
}

/// A hook that needs the batch gives each its own commit.
fn one_commit_each(project: &Project) {
    events(project, "size: day, begin: 2024-06-01");
    project.append("models/sums.yaml", "pre_exec: SELECT '{{ .batch.start }}'\n");
}

fn a_kill_at_any_step_leaves_each_batch_once(project: &Project) {
    one_commit_each(project);
    for (round, step) in (1..).zip(STEPS.into_iter().rev()) {
        let time = format!("2024-06-{:02}T12:00:00Z", 3 * round);
        // The lock is taken once for all batches; the other steps strike in the middle.
        let skip = if step == "after_lock" { "" } else { "2*off->" };
        kill(project, "run", &format!("{};{step}={skip}return(abort)", at(&time)));
        run_at(project, &time, "run");
        assert_eq!(sizes(project), [format!("48|{}", 3 * round)], "{step}");
    }
    project.assert_no_stage_is_left();
}

fn a_killed_full_refresh_goes_on_and_swaps_once(project: &Project) {
    one_commit_each(project);
    let time = "2024-06-04T12:00:00Z";
    run_at(project, time, "run");
    project.source("DELETE FROM source WHERE n % 2 = 0");
    // The first commit records the refresh, and the next two land batches.
    kill(project, "run --full-refresh", &format!("{};after_commit=2*off->return(abort)", at(time)));
    assert_eq!(sizes(project), ["48|4"]);
    let report = run_at(project, time, "run --json").model("sums");
    assert_eq!((&report["kind"], &report["batches"]["succeeded"]), (&"full".into(), &2.into()));
    assert_eq!(sizes(project), ["24|4"]);
    project.assert_no_stage_is_left();
}

fn a_table_that_lost_its_rows_does_every_batch_again(project: &Project) {
    events(project, "size: day, begin: 2024-06-01");
    run_at(project, "2024-06-04T12:00:00Z", "run");
    project.source("DELETE FROM sums WHERE ts >= '2024-06-02 00:00:00+00'");
    run_at(project, "2024-06-04T12:00:00Z", "run").says("all its batches are done again");
    assert_eq!(sizes(project), ["48|4"]);
}

#[test]
fn a_query_that_always_fails_is_given_up_after_ten_batches() {
    let project = Project::duckdb();
    events(&project, "size: day, begin: 2024-01-01, independent: true");
    project.edit("models/sums.yaml", "count(*)", "sum(CAST('x' || n AS int))");
    let output =
        Output::of(project.command("run").env("FAILPOINTS", at("2024-12-31T00:00:00Z"))).exits(1);
    output.says("10 of 366 batches failed, and 356 were not tried");
}

#[test]
fn a_range_or_a_column_that_cannot_work_is_refused() {
    let project = Project::duckdb();
    events(&project, "size: hour, begin: 2024-06-01");
    project.alluvia("run --start yesterday").exits(2).says("is not a date or a time");
    project
        .alluvia("run --start 2024-06-02 --end 2024-06-02")
        .exits(2)
        .says("`--end` must be after `--start`");
    project.edit("models/sums.yaml", "min(ts)", "min(ts)::date");
    project.alluvia("run").exits(1).says("is a date, which has no hours");
    project.edit("models/sums.yaml", "::date", "::text");
    project.alluvia("run").exits(1).says("cast it to a date or a timestamp");
    project.edit("models/sums.yaml", "2024-06-01", "1900-01-01");
    project.alluvia("run").exits(1).says("over 200000 batches");
    project.model("sums", "sql: SELECT 1");
    project.alluvia("run --start 2024-06-02").exits(2).says("no selected model has `batches`");
}

#[test]
fn a_refresh_is_not_resumed_under_other_variables() {
    let project = Project::duckdb();
    one_commit_each(&project);
    project.edit("models/sums.yaml", "count(*)", "count(*) * {{ .env.factor }}");
    let time = "2024-06-04T12:00:00Z";
    run_at(&project, time, "run --var factor=1");
    kill(
        &project,
        "run --full-refresh --var factor=2",
        &format!("{};after_commit=2*off->return(abort)", at(time)),
    );
    run_at(&project, time, "run --var factor=1").prints("nothing new");
    assert_eq!(sizes(&project), ["48|4"]);
    project.assert_no_stage_is_left();
}
