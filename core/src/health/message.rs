//! Writes the body of a webhook's message, in Slack's shape or as plain JSON.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::{Concern, Findings};
use crate::project::{Webhook, WebhookFormat};
use crate::{Problem, Project, clock};

const LONGEST_REASON: usize = 500;
/// The text is for people, so it stops after this many causes, and this many names for each.
const MOST_LINES: usize = 20;
const MOST_NAMES: usize = 10;

#[derive(Serialize)]
struct Alert<'a> {
    event: &'static str,
    #[serde(flatten)]
    concern: &'a Concern,
    message: Option<String>,
}

pub(super) fn write(
    project: &Project,
    webhook: &Webhook,
    findings: &Findings,
    news: &[&(Concern, Option<String>)],
) -> String {
    project.know_every_secret();
    // The later lines of a warehouse's error quote the statement, which is not for a chat.
    let reason = |why: &String| {
        let why = project.secrets.hide_known(why);
        why.lines().next().unwrap_or_default().chars().take(LONGEST_REASON).collect()
    };
    let mut alerts = Vec::new();
    for (concern, why) in news {
        let event = match (why, concern.problem) {
            (None, _) => "recovered",
            (Some(_), Problem::Failing) => "failing",
            (Some(_), Problem::Stale) => "stale",
        };
        alerts.push(Alert { event, concern, message: why.as_ref().map(reason) });
    }
    let text = text(project, &alerts);
    let is_slacks =
        webhook.url.as_ref().is_ok_and(|url| url.starts_with("https://hooks.slack.com/"));
    let body = match webhook.format.map_or(is_slacks, |format| format == WebhookFormat::Slack) {
        // Slack takes these three for the marks of mentions and links.
        true => json!({
            "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            "mrkdwn": false,
        }),
        false => json!({
            "id": clock::token(),
            "time": jiff::Timestamp::now(),
            "project": project.name(),
            "target": project.target(),
            "run_id": findings.run_id,
            "alerts": alerts,
            "text": text,
        }),
    };
    body.to_string()
}

/// A heading, and a line for each cause with all that share it.
fn text(project: &Project, alerts: &[Alert<'_>]) -> String {
    let mut causes = IndexMap::<_, Vec<String>>::new();
    for Alert { concern, message, .. } in alerts {
        let label = match (concern.problem, message) {
            (Problem::Failing, Some(_)) => "Failing",
            (Problem::Failing, None) => "Recovered",
            (Problem::Stale, Some(_)) => "Stale",
            (Problem::Stale, None) => "Fresh again",
        };
        causes.entry((label, message)).or_default().push(match concern.resource_type.as_str() {
            "model" => concern.name.clone(),
            other => format!("the {other} {}", concern.name),
        });
    }
    let line = |((label, why), names): ((&str, &Option<String>), Vec<String>)| {
        let why = why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("{label}: {}{why}", at_most(MOST_NAMES, names, ", "))
    };
    let lines = at_most(MOST_LINES, causes.into_iter().map(line).collect(), "\n");
    format!("Alluvia, {} ({})\n{lines}", project.name(), project.target())
}

fn at_most(most: usize, mut items: Vec<String>, between: &str) -> String {
    if items.len() > most {
        let more = items.split_off(most).len();
        items.push(format!("and {more} more"));
    }
    items.join(between)
}
