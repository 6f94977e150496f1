//! Prints only what is wrong with the models, and gives the exit code for a monitor.

use alluvia_core::ModelStatus;
use serde::Serialize;
use serde_json::json;

use super::text::{BAD, GOOD, PLAIN, STRONG, counted, first_line, paint};
use crate::console::Console;
use crate::failure::Exit;

#[derive(Serialize)]
struct Problem<'a> {
    model: &'a str,
    problem: &'static str,
    message: String,
}

pub(crate) fn show(console: &Console, models: &[ModelStatus]) -> Exit {
    let problems: Vec<_> = models.iter().flat_map(problems).collect();
    let unknown = models.iter().filter(|model| model.error.is_some()).count();
    if console.json {
        console.document(&json!({"models": models, "problems": problems}));
    } else {
        for Problem { model, problem, message } in &problems {
            let (label, why) = (paint(BAD, format!("{problem:<8}")), first_line(message));
            console.result(&format!("{label} {}: {}", paint(STRONG, model), paint(PLAIN, why)));
        }
        if unknown > 0 {
            console.result(&paint(
                BAD,
                format!("{} could not be checked", counted(unknown as u64, "model")),
            ));
        } else if problems.is_empty() {
            let models = counted(models.len() as u64, "model");
            console.result(&paint(GOOD, format!("{models}: none is failing or stale")));
        }
    }
    match (problems.is_empty(), unknown) {
        (false, _) => Exit::Failure,
        (true, 0) => Exit::Success,
        (true, _) => Exit::Unknown,
    }
}

fn problems(status: &ModelStatus) -> impl Iterator<Item = Problem<'_>> {
    let stale = status.freshness.as_ref().filter(|it| it.stale).map(ToString::to_string);
    [("failing", status.failure()), ("stale", stale)].into_iter().filter_map(
        |(problem, message)| {
            Some(Problem { model: &status.info.model, problem, message: message? })
        },
    )
}
