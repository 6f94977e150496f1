//! The log of a run, away from a terminal.

use alluvia_test_servers::free_port;
use serde_json::json;

use super::{add_orders, break_orders};
use crate::harness::{Project, after_time};

fn shop() -> Project {
    let project = Project::duckdb();
    add_orders(&project, "");
    project.model("shown", "sql: SELECT * FROM orders");
    project
}

/// Both outputs of a run, with their times.
fn logged(project: &Project) -> String {
    let output = project.command("run").output().unwrap();
    String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
}

#[test]
fn each_entry_has_its_time_and_an_idle_run_has_one() {
    let project = shop();
    let first = logged(&project);
    assert_eq!(first.lines().filter_map(after_time).count(), 5, "{first}");
    assert_eq!(first.lines().count(), 5, "{first}");

    let idle = logged(&project);
    let [line] = Vec::from_iter(idle.lines())[..] else { panic!("{idle}") };
    assert!(after_time(line).unwrap().ends_with(": 2 succeeded, nothing new (1 read)"), "{line}");

    // A view that has changed is news, and then the idle models are listed too.
    project.edit("models/shown.yaml", "*", "id");
    project.alluvia("run").ok().says("shown: view (its sql changed)").prints("ok      orders");

    break_orders(&project);
    let failed = logged(&project);
    assert!(
        failed.lines().all(|line| after_time(line).is_some() || line.starts_with(' ')),
        "{failed}"
    );
}

#[test]
fn a_level_leaves_out_what_is_below_it() {
    let project = shop();
    let quiet = project.alluvia("run --log-level warn").ok();
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("", ""));
    project.alluvia("run --log-level off").ok().prints("nothing new");
    project.alluvia("status --log-level error").ok().prints("orders");

    break_orders(&project);
    project.alluvia("run --log-level warn").exits(1).says("error: orders").prints("skipped shown");
    project
        .alluvia("run --log-level error")
        .exits(1)
        .prints("failed  orders")
        .hides("skipped shown");
}

#[test]
fn as_json_each_entry_is_one_object_on_standard_error() {
    let project = shop();
    let run = |code| {
        let output = project.alluvia("run --log-format json").exits(code);
        assert_eq!(output.stdout, "");
        let events = output.events();
        for event in &events {
            assert!(
                ["time", "level", "event", "message"].iter().all(|key| event[key].is_string()),
                "{event}"
            );
        }
        events
    };
    let first = run(0);
    let finished = first.iter().find(|it| it["event"] == "model_finished").unwrap();
    assert_eq!((&finished["model"], &finished["rows"]["inserted"]), (&json!("orders"), &json!(1)));

    let [idle] = &run(0)[..] else { panic!("an idle run has one line") };
    assert_eq!((&idle["event"], &idle["succeeded"]), (&json!("run_finished"), &json!(true)));

    break_orders(&project);
    let error = run(1).into_iter().find(|it| it["event"] == "error").unwrap();
    assert_eq!((&error["level"], &error["subject"]), (&json!("error"), &json!("orders")));
    assert!(error["error"]["statement"].as_str().unwrap().contains("FROM source"), "{error}");

    project.write("alluvia.yaml", "connectors: [");
    assert_eq!(run(2)[0]["error"]["kind"], "project");
}

#[test]
fn a_bad_connection_is_one_error_and_is_tried_by_only_one_model() {
    let project = Project::duckdb();
    let dsn = format!("postgres://app@127.0.0.1:{}/shop", free_port());
    project.append("alluvia.yaml", &format!("  app: {{driver: postgres, dsn: '{dsn}'}}\n"));
    project.model("local", "sql: SELECT 1 AS id");
    for n in 0..6 {
        let model = "connector: app\nretry: {attempts: 2, delay: 10ms}\nsql: SELECT 1 AS id";
        project.write(&format!("models/remote_{n}.yaml"), model);
    }
    let output =
        project.alluvia("run").exits(1).prints("1 succeeded, 6 failed").says("alluvia.yaml:");
    assert_eq!(output.stderr.matches("error:").count(), 1, "{output}");
    assert_eq!(output.stderr.matches("attempt 2").count(), 1, "{output}");
    assert_eq!(output.stdout.matches("no connection to \"app\"").count(), 6, "{output}");

    let output = project.alluvia("run --json --threads 1").exits(1);
    assert_eq!(output.events().iter().filter(|it| it["event"] == "retrying").count(), 1);
    assert_eq!(output.model("remote_5")["error"], output.model("remote_0")["error"]);

    project.edit("alluvia.yaml", &dsn, "${UNSET}");
    for command in ["run", "plan", "verify"] {
        let output = project.alluvia(command).exits(1);
        assert_eq!(output.stderr.matches("UNSET").count(), 1, "{output}");
    }
}
