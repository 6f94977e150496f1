//! The phases and the failed statements that `history` keeps.

use super::{add_orders, break_orders};
use crate::harness::{Output, Project, keys};

on_each_warehouse!(
    history_keeps_the_phases_and_the_statement_that_failed,
    a_ledger_without_details_gets_them_from_its_next_run,
);

fn history_keeps_the_phases_and_the_statement_that_failed(project: &Project) {
    add_orders(project, "pre_exec: SELECT 1");
    let report = project.run().model("orders");
    assert_eq!(keys(&report["phases"]), "wait plan hooks read check write finish");
    let phases = report["phases"].as_object().unwrap().values().map(|it| it.as_f64().unwrap());
    assert!(phases.sum::<f64>() <= report["seconds"].as_f64().unwrap() + 0.004, "{report}");

    break_orders(project);
    project.edit(
        "models/orders.yaml",
        "FROM source",
        "FROM source WHERE '{{ .env.API_TOKEN }}' <> ''",
    );
    let run =
        Output::of(project.command("run --json").env("API_TOKEN", "t0ps3cr3t-4-t3st")).exits(1);
    let history = project.alluvia("history --json").ok().hides("t0ps3cr3t").json();
    let [failed, first] = &history["history"].as_array().unwrap()[..] else { panic!("{history}") };
    assert_eq!((&first["phases"], first.get("statement")), (&report["phases"], None));
    assert_eq!(failed["statement"], run.model("orders")["error"]["statement"]);
    assert!(failed["statement"].as_str().unwrap().contains("FROM source WHERE '***'"), "{failed}");
    assert!(!project.table("_alluvia.history_details").concat().contains("t0ps3cr3t"));

    project
        .alluvia("history --details")
        .ok()
        .prints("phases      wait ")
        .prints("FROM source WHERE");
}

fn a_ledger_without_details_gets_them_from_its_next_run(project: &Project) {
    add_orders(project, "");
    project.run();
    project.rows("DROP TABLE _alluvia.history_details");
    project.alluvia("history --details").ok().prints("succeeded").hides("phases");

    project.alluvia("run").ok().hides("warning");
    let history = project.alluvia("history --json").ok().json();
    assert_eq!([0, 1].map(|at| history["history"][at].get("phases").is_some()), [true, false]);
}
