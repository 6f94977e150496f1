//! Webhooks, with receivers on loopback.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use alluvia_test_servers::{Reply, Scripted, free_port};
use serde_json::Value;

use super::{add_orders, break_orders, let_a_day_pass, mend_orders};
use crate::harness::{Engine, Process, Project, keys, wait_until};

const PATH: &str = "/hooks/T0Zq8vX1mK4w";

fn receiver() -> Scripted {
    Scripted::start(|_| Reply::ok("ok"))
}

fn subscribe(project: &Project, origin: &str) {
    project.append("alluvia.yaml", &format!("webhooks: [{{url: '{origin}{PATH}'}}]\n"));
}

/// Waits for this many messages, and gives the alerts of each as events and names.
#[track_caller]
fn heard(receiver: &Scripted, messages: usize) -> Vec<String> {
    wait_until("the messages arrive", || receiver.requests().len() >= messages);
    let alert = |it: &Value| ["event", "name"].map(|key| it[key].as_str().unwrap()).join(" ");
    let alerts = |body: Value| Vec::from_iter(body["alerts"].as_array().unwrap().iter().map(alert));
    receiver.requests().iter().map(|request| alerts(request.json()).join(", ")).collect()
}

#[test]
fn a_failure_is_told_when_it_starts_and_when_it_ends() {
    let (project, receiver) = (Project::duckdb(), receiver());
    subscribe(&project, &receiver.url());
    add_orders(&project, "");
    project.model("reader", "sql: SELECT * FROM orders");
    project.run();
    break_orders(&project);
    let run = project.alluvia("run --json").exits(1).json();
    project.alluvia("run").exits(1);
    project.alluvia("status --check").exits(1);
    mend_orders(&project);
    project.run();
    project.run();
    // Messages arrive in order, so one that should not have been sent would come before the last.
    break_orders(&project);
    project.alluvia("run").exits(1);
    assert_eq!(heard(&receiver, 3), ["failing orders", "recovered orders", "failing orders"]);

    let request = &receiver.requests()[0];
    assert_eq!((&*request.method, &*request.path), ("POST", PATH));
    assert_eq!(request.header("content-type"), Some("application/json"));
    let body = request.json();
    assert_eq!(keys(&body), "id time project target run_id alerts text");
    assert_eq!(keys(&body["alerts"][0]), "event resource_type name problem message");
    assert_eq!(body["run_id"], run["run_id"]);
    assert!(body["alerts"][0]["message"].as_str().unwrap().contains("amount"), "{body}");
}

#[test]
fn a_machine_that_remembers_nothing_learns_of_a_recovery_from_the_ledger() {
    let (project, receiver) = (Project::duckdb(), receiver());
    add_orders(&project, "");
    project.model("steady", "sql: SELECT 1");
    break_orders(&project);
    project.alluvia("run").exits(1);
    mend_orders(&project);
    subscribe(&project, &receiver.url());
    project.run();
    assert_eq!(heard(&receiver, 1), ["recovered orders"]);
}

#[test]
fn a_failed_test_and_a_lost_mirror_are_told_too() {
    let (project, receiver) = (Project::between(Engine::Postgres, Engine::DuckDb), receiver());
    subscribe(&project, &receiver.url());
    project.write("models/app.yaml", "mirror: {connector: postgres, tables: [orders]}");
    project.write("tests/none.sql", "SELECT 1");
    project.alluvia("build").exits(1);
    project.source("CREATE TABLE orders (id int PRIMARY KEY)");
    project.write("tests/none.sql", "SELECT 1 WHERE false");
    project.alluvia("build").ok();
    assert_eq!(heard(&receiver, 2), ["failing app, failing none", "recovered app, recovered none"]);
}

#[test]
fn a_copy_that_cannot_be_published_is_told() {
    let (project, receiver) = (Project::duckdb(), receiver());
    project.edit("alluvia.yaml", "warehouse.duckdb", "warehouse.duckdb, publish: public.duckdb");
    subscribe(&project, &receiver.url());
    add_orders(&project, "");
    project.write("public.duckdb", "someone else's file");
    project.alluvia("run").exits(1);
    std::fs::remove_file(project.path("public.duckdb")).unwrap();
    project.run();
    assert_eq!(heard(&receiver, 2), ["failing duckdb", "recovered duckdb"]);
}

#[test]
fn slack_gets_one_text_with_a_line_for_each_cause_and_no_secret() {
    let (project, receiver) = (Project::duckdb(), receiver());
    let dsn = format!("postgres://app:hunter2-Xk93@127.0.0.1:{}/shop", free_port());
    project.append("alluvia.yaml", &format!("  app: {{driver: postgres, dsn: '{dsn}'}}\n"));
    project.append("alluvia.yaml", "webhooks: {url: '${ALERTS}', format: slack}\n");
    project
        .write(".env", &format!("ALERTS={}{PATH}\nAPI_TOKEN=t0ps3cr3t-4-t3st\n", receiver.url()));
    for name in ["a", "b"] {
        let model = "connector: app\nretry: {attempts: 1}\nsql: SELECT 1";
        project.write(&format!("models/{name}.yaml"), model);
    }
    let said = "'<!channel> {{ .env.API_TOKEN }} {{ .env.ALERTS }} hunter2-Xk93'";
    project.model("loud", &format!("materialize: true\nsql: SELECT error({said})"));
    project.alluvia("run --log-level trace").exits(1).hides(PATH);

    wait_until("the message arrives", || receiver.requests().len() == 1);
    let body = receiver.requests()[0].json();
    let lines = Vec::from_iter(body["text"].as_str().unwrap().lines());
    assert_eq!(
        (keys(&body).as_str(), lines.len(), lines[0]),
        ("text mrkdwn", 3, "Alluvia, shop (dev)")
    );
    assert!(lines[1].starts_with("Failing: a, b: connector \"app\""), "{body}");
    assert!(lines[2].ends_with("&lt;!channel&gt; *** *** ***"), "{body}");
    assert!(!body.to_string().contains("hunter2"), "{body}");
}

#[test]
fn a_run_ends_while_its_receiver_hangs_and_the_message_still_arrives() {
    let gate = Arc::new(Mutex::new(()));
    let (closed, own) = (gate.lock().unwrap(), gate.clone());
    let receiver = Scripted::start(move |_| (drop(own.lock()), Reply::ok("ok")).1);
    let project = Project::duckdb();
    subscribe(&project, &receiver.url());
    add_orders(&project, "");
    break_orders(&project);
    // Reading a pipe to its end would also wait for any process that has inherited it.
    assert_eq!(project.command("run").output().unwrap().status.code(), Some(1));
    mend_orders(&project);
    project.run();
    assert!(heard(&receiver, 1).iter().all(|message| message == "failing orders"));

    drop(closed);
    wait_until("the recovery follows", || {
        project.run();
        heard(&receiver, 1).last().unwrap() == "recovered orders"
    });
}

#[test]
fn a_receiver_that_is_down_fails_no_run_and_is_told_once_it_is_back() {
    let (is_up, taken) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
    let (own_is_up, own_taken) = (is_up.clone(), taken.clone());
    let receiver = Scripted::start(move |request| {
        if !own_is_up.load(Ordering::SeqCst) {
            return Reply::status(503);
        }
        own_taken.lock().unwrap().push(request.json()["alerts"][0]["event"].clone());
        Reply::ok("ok")
    });
    let project = Project::duckdb();
    subscribe(&project, &receiver.url());
    add_orders(&project, "");
    break_orders(&project);
    project.alluvia("run").exits(1);
    mend_orders(&project);
    wait_until("a run warns", || {
        project
            .alluvia("run")
            .ok()
            .hides(PATH)
            .stderr
            .contains("the webhook was not told: it answered 503")
    });

    is_up.store(true, Ordering::SeqCst);
    wait_until("both are taken", || (project.run(), taken.lock().unwrap().len() == 2).1);
    assert_eq!(*taken.lock().unwrap(), ["failing", "recovered"]);
}

#[test]
fn a_webhook_that_cannot_work_is_a_warning_that_does_not_show_its_url() {
    let closed = format!("http://127.0.0.1:{}{PATH}", free_port());
    for (url, why) in [(&*closed, "refused"), ("${UNSET}", "UNSET"), (PATH, "is not an http")] {
        let project = Project::duckdb();
        project.append("alluvia.yaml", &format!("webhooks: ['{url}']\n"));
        project.model("broken", "sql: SELECT missing");
        project.model("fine", "sql: SELECT 1");
        project.alluvia("run").exits(1).hides(PATH);
        wait_until("a run warns", || {
            let said = project.alluvia("run fine").ok().hides(PATH).stderr;
            said.contains("alluvia.yaml:5: the webhook was not told") && said.contains(why)
        });
    }
}

#[test]
fn a_check_tells_of_a_model_that_nothing_runs_any_more() {
    let (project, receiver) = (Project::duckdb(), receiver());
    subscribe(&project, &receiver.url());
    add_orders(&project, "freshness: 2h");
    project.run();
    let_a_day_pass(&project);
    project.alluvia("status").ok();
    project.alluvia("status --check").exits(1);
    project.alluvia("status --check").exits(1);
    project.run();
    assert_eq!(heard(&receiver, 2), ["stale orders", "recovered orders"]);
}

#[test]
fn a_scheduler_notices_a_model_going_stale_between_runs() {
    let (project, receiver) = (Project::between(Engine::Postgres, Engine::Postgres), receiver());
    add_orders(&project, "freshness: 3s\nrefresh: {every: 1h}");
    project.run();
    subscribe(&project, &receiver.url());
    let schedule = Process::start(&mut project.command("schedule"));
    assert_eq!(heard(&receiver, 1), ["stale orders"]);

    project.edit("models/orders.yaml", "3s", "1h");
    assert_eq!(heard(&receiver, 2), ["stale orders", "recovered orders"]);
    schedule.signal("TERM");
    schedule.finish().ok().hides("model in");
}
