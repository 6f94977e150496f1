//! Postgres behind PgBouncer in transaction mode, as a source and as a destination.

use alluvia_test_servers::{Database, PgBouncer};

use super::{append_by_state, stalled_run};
use crate::harness::{Engine, Process, Project};

/// A project that reaches Postgres through a pooler with these settings.
fn pooled(input: Engine, output: Engine, settings: &str) -> (Project, PgBouncer, Database) {
    let project = Project::between(input, output);
    let (pooler, database) = project.postgres().behind_pgbouncer(settings);
    project.edit("alluvia.yaml", &project.postgres().dsn(), &database.dsn());
    (project, pooler, database)
}

#[test]
fn the_application_still_writes_on_the_connection_that_a_read_only_source_used() {
    let (project, _pooler, application) =
        pooled(Engine::Postgres, Engine::DuckDb, "default_pool_size = 1");
    project.edit("alluvia.yaml", "driver: postgres,", "driver: postgres, read_only: true,");
    append_by_state(&project, "");
    let session = "SELECT pg_backend_pid(), string_agg(setting, ',') FROM pg_settings";
    let before = application.psql(session);
    project.run();
    assert_eq!(application.psql(session), before);
    application.psql("INSERT INTO source SELECT generate_series(2, 100000)");
    project.run();
    assert_eq!(project.rows("SELECT count(*), count(DISTINCT id) FROM copy"), ["100000|100000"]);
}

#[test]
fn a_destination_is_built_merged_and_refreshed() {
    for input in [Engine::DuckDb, Engine::Postgres] {
        let (project, _pooler, _) = pooled(input, Engine::Postgres, "");
        project.source("CREATE TABLE source AS SELECT 1 AS id, 'old' AS name");
        project.model(
            "merged",
            "incremental: true\nsql: SELECT * FROM source\n\
             output: {incremental_strategy: merge, unique_key: [id]}",
        );
        project.run();
        project.source("DELETE FROM source; INSERT INTO source VALUES (1, 'new'), (2, 'two')");
        project.run();
        assert_eq!(project.table("merged"), ["1|new", "2|two"]);
        project.source("DELETE FROM source WHERE id = 1");
        project.alluvia("run --full-refresh").ok();
        assert_eq!(project.table("merged"), ["2|two"]);
        project.assert_no_stage_is_left();
    }
}

#[test]
fn a_run_through_the_pooler_keeps_out_others_on_either_address_until_it_dies() {
    let (project, _pooler, pooled) = pooled(Engine::Postgres, Engine::Postgres, "");
    append_by_state(&project, "");
    project.run();
    project.source("INSERT INTO source VALUES (2)");
    let holder = stalled_run(&project);
    let (pooled, direct) = (pooled.dsn(), project.postgres().dsn());
    for (from, to) in [(&pooled, &direct), (&direct, &pooled)] {
        project.edit("alluvia.yaml", from, to);
        let report = project.alluvia("run --json --lock-timeout 1s").exits(1).model("copy");
        assert_eq!(report["error"]["kind"], "locked", "{report}");
        let message = report["error"]["message"].as_str().unwrap();
        assert!(message.contains(&holder.id().to_string()), "{message}");
    }
    drop(holder);
    project.alluvia("run --lock-timeout 5m").ok();
    assert_eq!(project.table("copy"), ["1", "2"]);
}

#[test]
fn a_run_that_the_pooler_turns_away_is_retried() {
    let settings = "default_pool_size = 1\nquery_wait_timeout = 1";
    let (project, _pooler, application) = pooled(Engine::Postgres, Engine::DuckDb, settings);
    append_by_state(&project, "retry: {attempts: 10, delay: 0}");
    let mut application = application.client();
    let taken = application.transaction().unwrap();
    let mut run = Process::start(&mut project.command("run"));
    run.wait_for("query_wait_timeout");
    taken.commit().unwrap();
    run.finish().ok().says("attempt 2");
    assert_eq!(project.table("copy"), ["1"]);
}

#[test]
fn a_pooler_in_session_mode_still_takes_hooks_that_need_a_session() {
    let (project, _pooler, _) = pooled(Engine::Postgres, Engine::Postgres, "pool_mode = session");
    project.model(
        "m",
        "materialize: true\npre_exec: SET app.name = 'set'\npost_exec: VACUUM m\n\
         sql: SELECT current_setting('app.name') AS name",
    );
    project.run();
    assert_eq!(project.table("m"), ["set"]);
}
