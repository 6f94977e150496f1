//! Finds the blocks at the top of a file: macros, generic tests, snapshots, docs and materializations.

use crate::template::tags::{Language, Tag, TagKind};
use crate::template::text::{error_at, line_in};
use crate::{Location, Result};

const KINDS: [&str; 5] = ["macro", "test", "data_test", "snapshot", "materialization"];

pub(crate) struct Block<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// Each parameter, with the expression of its default.
    pub(super) parameters: Vec<(&'a str, Option<&'a str>)>,
    /// The text between its tags, less the spaces that they trim.
    pub body: &'a str,
    /// How many lines after the block's start that text begins.
    pub(super) offset: usize,
    /// The text with its tags.
    pub(super) whole: &'a str,
    pub location: Location,
}

impl Block<'_> {
    pub(crate) fn body_location(&self) -> Location {
        line_in(&self.location, self.offset + 1)
    }
}

/// The blocks of a SQL file. Any text between them is ignored.
pub(crate) fn blocks<'a>(text: &'a str, file: &Location) -> Result<Vec<Block<'a>>> {
    let tags = Language::Jinja.tags(text).map_err(|error| error_at(text, file, error))?;
    let (mut found, mut open) = (Vec::new(), Vec::<&Tag>::new());
    let (mut line, mut counted) = (1, 0);
    for tag in tags.iter().filter(|tag| tag.kind == TagKind::Control) {
        let word = tag.token(text, 0);
        if KINDS.contains(&word) {
            open.push(tag);
        } else if word.strip_prefix("end").is_some_and(|kind| KINDS.contains(&kind))
            && let Some(first) = open.pop()
            && open.is_empty()
        {
            line += text[counted..first.range.start].matches('\n').count();
            counted = first.range.start;
            found.push(block(text, first, tag, line_in(file, line)));
        }
    }
    open.first().map_or(Ok(found), |tag| {
        let why = format!("this block has no `end{}`", tag.token(text, 0));
        Err(error_at(text, file, (tag.range.start, why)))
    })
}

fn block<'a>(text: &'a str, first: &Tag, last: &Tag, location: Location) -> Block<'a> {
    let mut body = &text[first.range.end..last.range.start];
    if text[first.range.clone()].ends_with("-%}") {
        body = body.trim_start();
    }
    let offset = text[first.range.start..last.range.start - body.len()].matches('\n').count();
    if text[last.range.clone()].starts_with("{%-") {
        body = body.trim_end();
    }
    let (mut parameters, mut depth, mut start) = (Vec::new(), 0, 3);
    for at in 2..first.tokens.len() {
        let token = first.token(text, at);
        if depth == 1 && matches!(token, "," | ")") {
            let default = (at > start + 2)
                .then(|| &text[first.tokens[start + 2].start..first.tokens[at - 1].end]);
            parameters.extend((at > start).then(|| (first.token(text, start), default)));
            start = at + 1;
        }
        depth += i32::from(matches!(token, "(" | "[" | "{"))
            - i32::from(matches!(token, ")" | "]" | "}"));
    }
    let (kind, name) = (first.token(text, 0), first.token(text, 1));
    let whole = &text[first.range.start..last.range.end];
    Block { kind, name, parameters, body, offset, whole, location }
}

/// The name and the text of each `docs` block of a Markdown file, whose other text need not be Jinja.
pub(crate) fn docs(text: &str) -> Vec<(&str, &str)> {
    let (mut found, mut open) = (Vec::new(), None);
    for (at, _) in text.match_indices("{%") {
        let Some((inside, _)) = text[at + 2..].split_once("%}") else { break };
        match inside.trim_matches('-').split_whitespace().collect::<Vec<_>>()[..] {
            ["docs", name] => open = Some((name, at + inside.len() + 4)),
            ["enddocs"] => found.extend(
                open.take().and_then(|(name, start)| Some((name, text.get(start..at)?.trim()))),
            ),
            _ => {}
        }
    }
    found
}
