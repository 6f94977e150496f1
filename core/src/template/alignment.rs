//! Traces a part of a statement back to the template that it was rendered from.
//!
//! Rendering keeps no record of where its output came from, and a run wraps the output in SQL of its own. So the words of
//! the two texts are aligned afterwards, which costs nothing until a statement fails.

use std::ops::{Range, RangeInclusive};

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::Template;

/// Aligning takes quadratic time at worst, so longer texts are not traced.
const MOST_WORDS: usize = 10_000;

/// The runs of letters and digits in a text, and each other mark alone, with their offsets.
fn words(text: &str) -> Vec<(usize, &str)> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let (mut found, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let length = match is_letter(first) {
            true => rest.find(|c| !is_letter(c)).unwrap_or(rest.len()),
            false => first.len_utf8(),
        };
        found.push((text.len() - rest.len(), &rest[..length]));
        rest = rest[length..].trim_start();
    }
    found
}

impl Template {
    /// The offsets in this text of the first and the last word of `part` of a statement. If a tag wrote all of that
    /// part, both are the tag's. It gives `None` if the statement was not rendered from this template.
    pub(crate) fn origin_of(
        &self,
        statement: &str,
        part: Range<usize>,
    ) -> Option<RangeInclusive<usize>> {
        let (mut own, sent) = (words(self.text()), words(statement));
        if own.len().max(sent.len()) > MOST_WORDS {
            return None;
        }
        // A tag counts as one empty word, which matches nothing.
        own.retain_mut(|(at, word)| {
            let tag = self.tags().iter().find(|tag| tag.range.contains(at));
            *word = if tag.is_some() { "" } else { word };
            tag.is_none_or(|tag| tag.range.start == *at)
        });
        let [own_words, sent_words] =
            [&own, &sent].map(|all| Vec::from_iter(all.iter().map(|(_, word)| *word)));
        let ops = capture_diff_slices(Algorithm::Myers, &own_words, &sent_words);
        let alike = ops.iter().filter(|op| op.tag() == DiffTag::Equal);
        let pairs = Vec::from_iter(alike.flat_map(|op| op.old_range().zip(op.new_range())));

        // Only a block or a tag can leave words out, so a plain text must be there nearly whole.
        let written = own_words.iter().filter(|word| !word.is_empty()).count();
        let least = if self.tags().is_empty() { written * 3 / 4 } else { written / 2 };
        if pairs.len() <= least {
            return None;
        }
        let mut inside = pairs.iter().filter(|(_, at)| part.contains(&sent[*at].0));
        if let Some(first) = inside.next() {
            return Some(own[first.0].0..=own[inside.next_back().unwrap_or(first).0].0);
        }
        let before = pairs.iter().rfind(|(_, at)| sent[*at].0 < part.start);
        let (tag, _) =
            own.get(before.map_or(0, |(at, _)| at + 1)).filter(|(_, word)| word.is_empty())?;
        Some(*tag..=*tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Location;
    use crate::template::Language;

    /// The line of the template from which `word` of the statement came.
    fn origin<'t>(text: &'t str, statement: &str, word: &str) -> Option<&'t str> {
        let template = Template::parse(text, Location::new("m", None), Language::Go).unwrap();
        let at = statement.rfind(word).unwrap();
        let start = *template.origin_of(statement, at..at + word.len())?.start();
        text.lines().nth(text[..start].matches('\n').count())
    }

    #[test]
    fn a_word_is_traced_past_a_wrapper_and_a_block_that_was_left_out() {
        let text = "SELECT a,\n{{ if incremental }}\nb,\n{{ end }}\nnope AS c\nFROM t";
        let statement = "SELECT * FROM (SELECT a,\n\nnope AS c\nFROM t) AS query LIMIT 0";
        assert_eq!(origin(text, statement, "nope"), Some("nope AS c"));
        assert_eq!(origin(text, statement, "LIMIT"), None);
    }

    #[test]
    fn what_a_tag_wrote_is_traced_to_the_tag() {
        let text = "SELECT a\nFROM\n{{ .env.TABLE }}\nWHERE a";
        let statement = "SELECT a\nFROM\nnope\nWHERE a";
        assert_eq!(origin(text, statement, "nope"), Some("{{ .env.TABLE }}"));
    }

    #[test]
    fn a_statement_of_the_runs_own_is_not_traced() {
        let statement = "INSERT INTO t SELECT \"id\" FROM stage";
        assert_eq!(origin("SELECT id FROM source", statement, "id"), None);
    }
}
