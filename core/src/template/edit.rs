//! Rewrites the SQL of a Jinja template, and leaves its tags as they are.

use super::data::FIRST_MARK;
use super::tags::{Language, TagKind};
use super::text::Body;
use super::{Template, data};
use crate::Result;

/// Each tag is hidden as one mark.
const MOST_MARKS: usize = 0xFFFD;

/// Stands on both sides of a tag that prints nothing, so that it does not join the word beside it.
const FENCE: char = '\u{1}';

impl Template {
    /// The template with its SQL changed by `edit`, which may add tags. A Go template is left as it is.
    pub(crate) fn with_sql_edited(
        &self,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<Self> {
        let (text, tags) = (self.text(), self.tags());
        let is_jinja = matches!(self.body(), Body::Jinja | Body::Plain);
        if !is_jinja || tags.len() > MOST_MARKS || text.contains(|c| c == FENCE || data::is_mark(c))
        {
            return Ok(self.clone());
        }
        let mut marks = (FIRST_MARK..).filter_map(char::from_u32);
        let hidden = self.with_tags_as(|tag| match (marks.next().unwrap_or(FENCE), tag.kind) {
            (mark, TagKind::Print) => mark.to_string(),
            (mark, _) => format!("{FENCE}{mark}{FENCE}"),
        });
        let edited = edit(&hidden).map_err(|error| error.at(self.location().clone()))?;
        if edited == hidden {
            return Ok(self.clone());
        }
        let mut shown = String::with_capacity(edited.len());
        for c in edited.chars().filter(|c| *c != FENCE) {
            match u32::from(c).checked_sub(FIRST_MARK).and_then(|at| tags.get(at as usize)) {
                Some(tag) => shown.push_str(&text[tag.range.clone()]),
                None => shown.push(c),
            }
        }
        Self::parse(&shown, self.location().clone(), Language::Jinja)
    }
}

/// Jinja that prints `text` as it is, whatever tags it seems to have.
pub(crate) fn verbatim(text: &str) -> String {
    text.replace('{', "{{ '{' }}")
}

/// `text` as a string in a Jinja tag.
pub(crate) fn jinja_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
