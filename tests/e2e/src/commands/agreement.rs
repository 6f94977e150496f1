//! `compile`, `plan`, `run` and `verify` agree, on generated projects through random edits.
//!
//! Each model's query and hooks spell out what their templates saw, and the hooks write that to a
//! table. So what a run really sent can be compared with what the other commands said it would.

use fastrand::Rng;
use serde_json::Value;

use crate::harness::Project;

const MODELS: usize = 4;
const ROUNDS: usize = 5;

struct Model {
    name: String,
    reads: String,
    /// The keys that make it a table, or say how it finds what is new.
    kind: &'static str,
    is_partitioned: bool,
    /// How often its SQL has been edited.
    edits: u32,
}

const TABLE: &str = "materialize: true";
const BY_STATE: &str = "incremental: true\nstate: {sql: SELECT max(version) AS top}";
const BY_CURSOR: &str = "cursor: version";
const BY_PARTITION: &str = "incremental: true";

impl Model {
    fn generate(random: &mut Rng, at: usize) -> Self {
        let is_partitioned = random.u8(0..3) == 0;
        let kinds =
            if is_partitioned { &[TABLE, BY_PARTITION][..] } else { &[TABLE, BY_STATE, BY_CURSOR] };
        let reads =
            random.usize(0..=at).checked_sub(1).map_or("source".into(), |it| format!("m{it}"));
        let kind = kinds[random.usize(0..kinds.len())];
        Self { name: format!("m{at}"), reads, kind, is_partitioned, edits: 0 }
    }

    fn write(&self, project: &Project) {
        let Self { name, reads, kind, edits, .. } = self;
        let (state, filter) = match *kind {
            BY_STATE => (
                " from {{ .state.top }}",
                "{{ if incremental }}AND version > {{ .state.top }}{{ end }}",
            ),
            _ if self.is_partitioned => ("", "AND day = {{ .partition.day }}"),
            _ => ("", ""),
        };
        let (list, day) = match self.is_partitioned {
            true => (
                "partitions: {sql: 'SELECT day, max(version) AS at FROM source GROUP BY 1 ORDER BY 1'}\n\
                 partitions_watermark: at",
                " of {{ .partition.day }}",
            ),
            false => ("", ""),
        };
        let saw = format!(
            "<{name} {{{{ if incremental }}}}incremental{state}{{{{ else }}}}full{{{{ end }}}}{day}>"
        );
        let hook = |side| format!("INSERT INTO sent VALUES (nextval('turn'), '{side} {saw}')");
        let output = match *kind {
            TABLE => "",
            _ => "output: {unique_key: id, on_schema_change: rebuild}",
        };
        // The input's other columns come along, so that a new one reaches every model.
        let sql = format!("SELECT * FROM {reads} WHERE {edits} >= 0 AND '{saw}' <> '' {filter}");
        let (pre, post) = (hook("before"), hook("after"));
        let keys = format!("{kind}\n{list}\n{output}\npre_exec: \"{pre}\"\npost_exec: \"{post}\"");
        project.model(name, &format!("{keys}\nsql: \"{sql}\""));
    }
}

/// What the template of a query or a hook saw.
fn seen(sql: &str) -> Option<String> {
    let (before, rest) = sql.split_once("<m")?;
    let side = ["before ", "after "].into_iter().find(|side| before.ends_with(side));
    Some(format!("{}<m{}>", side.unwrap_or(""), rest.split_once('>')?.0))
}

fn change(project: &Project, models: &mut [Model], random: &mut Rng, round: usize) {
    let (id, day) = (10 + round, random.u8(1..5));
    match random.u8(0..6) {
        0 => {}
        1 => project.source(&format!(
            "ALTER TABLE source ADD c{round} int; UPDATE source SET version = {round}"
        )),
        2 | 3 => {
            let model = &mut models[random.usize(0..MODELS)];
            model.edits += 1;
            model.write(project);
        }
        _ => project.source(&format!(
            "INSERT INTO source (id, day, version) VALUES ({id}, {day}, {round})"
        )),
    }
}

/// Gives the reason of each run, so that the test can tell which cases it has met.
fn commands_agree(seed: u64) -> Vec<String> {
    let mut reasons = Vec::new();
    let (project, mut random) = (Project::duckdb(), Rng::with_seed(seed));
    project.source(
        "CREATE SEQUENCE turn; CREATE TABLE sent (turn int, text text);
         CREATE TABLE source AS FROM (VALUES (1, 1, 0), (2, 2, 0)) t(id, day, version)",
    );
    let mut models: Vec<_> = (0..MODELS).map(|at| Model::generate(&mut random, at)).collect();
    models.iter().for_each(|model| model.write(&project));
    for round in 1..=ROUNDS {
        let flags = if random.u8(0..8) == 0 { "--json --full-refresh" } else { "--json" };
        let [compiled, planned, tried, ran] = ["compile", "plan", "plan --rows --verbose", "run"]
            .map(|command| project.alluvia(&format!("{command} {flags}")).ok());
        let sent = project.rows("SELECT string_agg(text, '|' ORDER BY turn) FROM sent").remove(0);
        for Model { name, is_partitioned, .. } in &models {
            let [compiled, planned, tried, ran] =
                [&compiled, &planned, &tried, &ran].map(|it| it.model(name));
            let at = format!(
                "seed {seed}, round {round}:\n{}",
                project.read(&format!("models/{name}.yaml"))
            );
            let sent: Vec<_> =
                sent.split('|').filter(|text| text.contains(&format!("<{name} "))).collect();

            reasons.push(ran["reason"].to_string());
            // Only the query itself shows that its columns changed, and neither of these runs it.
            if ran["reason"] == "its columns changed" {
                assert_eq!(planned["kind"], "incremental", "{at}");
            } else {
                assert_eq!(
                    [&planned["kind"], &planned["reason"]],
                    [&ran["kind"], &ran["reason"]],
                    "{at}"
                );
            }
            assert_eq!(compiled["incremental"], planned["kind"] == "incremental", "{at}");
            if let Some(first) = sent.first() {
                let compiled = compiled["sql"].as_str().and_then(seen).unwrap();
                assert_eq!(format!("before {compiled}"), *first, "{at}");
            }

            // A plan reads a model's parents as they stand, and says so if the run changes them.
            let is_exact = |caveat: &Value| caveat.as_str().unwrap().starts_with("a hook");
            if tried["caveats"].as_array().unwrap().iter().all(is_exact) {
                let outcome = |of: &Value| ["kind", "reason", "rows"].map(|key| of[key].clone());
                assert_eq!(outcome(&tried), outcome(&ran), "{at}");
                let statements = tried["statements"].as_array().unwrap().iter();
                let shown = statements.filter_map(|statement| seen(statement["sql"].as_str()?));
                let hooks: Vec<_> = shown.filter(|text| !text.starts_with('<')).collect();
                // Of several partitions, a plan shows the first.
                let compared =
                    if *is_partitioned { sent.len().min(hooks.len().max(2)) } else { sent.len() };
                assert_eq!(hooks, sent[..compared], "{at}");
            }
        }
        project.alluvia("verify").ok().hides("drifted");
        project.source("DELETE FROM sent");
        change(&project, &mut models, &mut random, round);
    }
    reasons
}

#[test]
fn compile_plan_run_and_verify_agree_on_generated_projects() {
    let reasons: String = (0..5).flat_map(commands_agree).collect();
    for case in
        ["table exists", "sql changed", "which it reads", "columns changed", "was asked for"]
    {
        assert!(reasons.contains(case), "no run had {case:?} in its reason");
    }
}

#[test]
fn compile_shows_the_full_build_of_a_model_whose_parent_was_edited() {
    let project = Project::duckdb();
    project.model("parent", "materialize: true\nsql: SELECT 1 AS id");
    let child = "SELECT id FROM parent {{ if incremental }}WHERE id > 1{{ end }}";
    project.model("child", &format!("incremental: true\nsql: {child}"));
    project.run();
    project.alluvia("compile").ok().prints("WHERE id > 1");
    project.edit("models/parent.yaml", "SELECT 1", "SELECT 2");
    project.alluvia("compile").ok().hides("WHERE");
    project.alluvia("compile child").ok().prints("WHERE id > 1");
    assert_eq!(project.run().model("child")["kind"], "full");
}

#[test]
fn a_plan_shows_the_hooks_that_a_rebuild_for_new_columns_sends() {
    let project = Project::duckdb();
    project.source("CREATE TABLE source AS SELECT 1 AS id");
    let hook = |side| {
        format!(
            "\"SELECT '{side} {{{{ if incremental }}}}going on{{{{ else }}}}afresh{{{{ end }}}}'\""
        )
    };
    let hooks = format!("pre_exec: {}\npost_exec: {}", hook("before"), hook("after"));
    let keys = "incremental: true\noutput: {unique_key: id, on_schema_change: rebuild}";
    project.model("copy", &format!("{keys}\n{hooks}\nsql: SELECT * FROM source"));
    project.run();
    project.source("ALTER TABLE source ADD fresh int");
    let plan = project.alluvia("plan --verbose").ok().prints("its columns changed");
    plan.prints("before going on")
        .hides("before afresh")
        .prints("after afresh")
        .hides("after going on");
}
