//! Reads the header of a `.sql` model: `config(…)`, `-- key: value` or Rill's `-- @key: value`.

use std::path::Path;

use super::freshness::is_age_limit;
use super::keys::{ADDED_LATER, is_among, near_miss};
use super::node::{Content, Node};
use super::settings::HEADER;
use super::yaml;
use crate::template::{Language, Renderer, Template};
use crate::{Location, Result};

/// These keys count only in `config(…)`. In a comment they are more likely prose, as in `-- state: draft`.
const ONLY_IN_CONFIG: &str = "state tests refresh description meta docs";

pub(super) struct SqlFile {
    pub sql: Template,
    /// The settings from `config(…)` and from `-- key: value` comments.
    pub header: Vec<Node>,
    /// Rill's annotations, each converted to a YAML model with one key.
    pub annotations: Vec<Node>,
}

impl SqlFile {
    pub(super) fn parse(
        text: &str,
        path: &Path,
        usual: Language,
        renderer: &Renderer,
    ) -> Result<Self> {
        let (mut header, mut annotations) = (Vec::new(), Vec::new());
        let start = Location::new(path, Some(1));
        let config = renderer.header(text, &start)?;
        let lines =
            (1..).zip(config.body.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
        for (number, line) in lines {
            let Some(comment) = line.strip_prefix("--") else { break };
            let Some((key, value)) = comment.split_once(':') else { continue };
            let (key, value, location) =
                (key.trim(), value.trim(), Location::new(path, Some(number)));
            if key.contains(char::is_whitespace) || value.is_empty() {
                continue;
            }
            if let Some(key) = key.strip_prefix('@') {
                annotations.push(annotation(key, value, &location)?);
            } else if is_among(key, "on_bad_rows max_bad_rows")
                || (is_among(key, "columns follow batches") && value.starts_with('{'))
                || (key, value) == ("follow", "true")
                || (key == "freshness"
                    && (value.contains("max_age") || is_age_limit(&value.into())))
            {
                header.push(line_value(key, value, &location)?);
            } else if let Some(key) = header_key(key) {
                header.push(line_value(&key, value, &location)?);
            }
        }
        let usual = if config.settings.is_empty() { usual } else { Language::Jinja };
        let settings = config.settings.into_iter();
        header
            .extend(settings.map(|(key, value, location)| Node::from_json(&key, value, &location)));
        Ok(Self { sql: Template::parse(&config.body, start, usual)?, header, annotations })
    }
}

/// Returns the key that a comment sets, or `None` if the comment looks like prose, as `-- Schema: see below` does.
fn header_key(written: &str) -> Option<String> {
    let key = written.to_lowercase();
    let is_no_plain_word = key.contains('_') || key.starts_with("materiali");
    let settings = HEADER
        .split(' ')
        .filter(|key| !is_among(key, ONLY_IN_CONFIG) && !is_among(key, ADDED_LATER));
    (near_miss(&key, settings).is_some() && (key == written || is_no_plain_word)).then_some(key)
}

/// Parses a list or a map as YAML. Any other value is plain text, since it may be SQL with a colon in it.
fn line_value(key: &str, value: &str, location: &Location) -> Result<Node> {
    let structured = value.starts_with(['[', '{']) && !value.starts_with("{{");
    let quoted = ['"', '\''].iter().any(|q| value.starts_with(*q) && value.ends_with(*q));
    let as_text = || Node::from_json(key, value.into(), location);
    Ok(match (structured || quoted).then(|| yaml::parse(value, location)) {
        Some(Ok(node)) => Node::from_json(key, node.to_json(), location),
        Some(Err(error)) if structured => return Err(error),
        _ => as_text(),
    })
}

/// Converts an annotation such as `output.table: t` to the YAML model `{output: {table: t}}`.
fn annotation(key: &str, value: &str, location: &Location) -> Result<Node> {
    let mut keys = key.rsplitn(4, '.');
    let innermost = line_value(keys.next().unwrap_or(key), value, location)?;
    Ok(keys.chain(["the file"]).fold(innermost, |inner, key| Node {
        key: key.to_owned(),
        content: Content::Map(vec![inner]),
        location: location.clone(),
        block: false,
    }))
}
