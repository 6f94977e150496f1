//! Reads what a command's JSON says of a mirror.

use serde_json::Value;

use crate::harness::Output;

/// The sorted names of the report's models.
#[track_caller]
pub(super) fn models(report: &Output) -> Vec<String> {
    let mut names = report.each("models", "model");
    names.sort();
    names
}

/// The sorted names of the models that failed.
#[track_caller]
pub(super) fn failed(report: &Output) -> Vec<String> {
    let outcomes = report.each("models", "model").into_iter().zip(report.each("models", "outcome"));
    let mut names: Vec<_> =
        outcomes.filter(|(_, outcome)| outcome == "failed").map(|(name, _)| name).collect();
    names.sort();
    names
}

/// How many rows a model inserted, updated and deleted.
#[track_caller]
pub(super) fn written(report: &Output, model: &str) -> [u64; 3] {
    let rows = &report.model(model)["rows"];
    ["inserted", "updated", "deleted"]
        .map(|key| rows[key].as_u64().unwrap_or_else(|| panic!("no {key} for {model}\n{report}")))
}

/// Whether a warning has this word, be it one of a model or an event of its own.
#[track_caller]
pub(super) fn warns_of(report: &Output, word: &str) -> bool {
    let (json, events) = (report.json(), report.events());
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let of_models = list(&json["models"]).into_iter().flat_map(|model| list(&model["warnings"]));
    let mut warnings = of_models.chain(events.iter().map(|event| event["warning"].clone()));
    warnings.any(|warning| warning["message"].as_str().is_some_and(|text| text.contains(word)))
}

/// How a plan would sync the model, without the reason that follows.
#[track_caller]
pub(super) fn method(plan: &Output, model: &str) -> &'static str {
    let planned = plan.model(model);
    let text = planned["method"].as_str().unwrap_or_default();
    let found = ["log", "row versions", "cursor", "all rows"]
        .into_iter()
        .find(|method| text.starts_with(method));
    found.unwrap_or_else(|| panic!("{model} has no method\n{plan}"))
}

/// The error of a run in which the mirror failed as a whole.
#[track_caller]
pub(super) fn mirror_error(report: Output) -> Value {
    let report = report.exits(1);
    assert_eq!(failed(&report), ["app"], "{report}");
    report.model("app")["error"].clone()
}

/// The command was refused, before or while it ran.
#[track_caller]
pub(super) fn refused(output: Output) -> Output {
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output}");
    output
}
