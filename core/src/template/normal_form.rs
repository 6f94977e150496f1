//! Strips a template of its comments and spacing, for the model's fingerprint.
//!
//! Ledgers store these texts: a change to what this file gives would rebuild tables.

use alluvia_abi::SpanKind;

use super::tags::{Language, Tag, TagKind};
use super::text::Body;
use super::{Template, sql};

/// Stands for a tag while the SQL around it is scanned.
const TAG: char = '\u{10FFFD}';

impl Template {
    /// The text with no comments, no final `;`, and a space only where it separates two words.
    pub(crate) fn normal_form(&self) -> String {
        let masked = self.with_tags_as(|tag| match tag.kind {
            TagKind::Comment => String::new(),
            TagKind::Print | TagKind::Control => TAG.to_string(),
        });
        let mut tags = self.tags().iter().filter(|tag| tag.kind != TagKind::Comment);
        let mut normal = Normal::default();
        for span in sql::any_dialect().spans(&masked) {
            let quoted = !matches!(span.kind, SpanKind::Code | SpanKind::Comment);
            for (at, c) in masked[span.range].char_indices() {
                match (if c == TAG { tags.next() } else { None }, span.kind) {
                    (Some(tag), _) if quoted => normal.text.push_str(&self.tag_text(tag)),
                    (Some(tag), _) if tag.kind == TagKind::Control => {
                        normal.gap = true;
                        normal.word(&self.tag_text(tag));
                        normal.gap = true;
                    }
                    (_, SpanKind::Comment) => normal.gap = true,
                    (Some(tag), _) => normal.word(&self.tag_text(tag)),
                    (None, _) if quoted && at > 0 => normal.text.push(c),
                    (None, _) => normal.code(c, quoted),
                }
            }
        }
        normal.text.trim_end_matches(';').to_owned()
    }

    /// The text of all its branches, with what `render` makes of each tag that prints. That may need values which are not known.
    pub(crate) fn every_branch(&self, render: impl Fn(&Self) -> Option<String>) -> String {
        let language =
            if matches!(self.body(), Body::Jinja) { Language::Jinja } else { Language::Go };
        self.with_tags_as(|tag| match tag.kind {
            TagKind::Print => {
                let (text, location) = (&self.text()[tag.range.clone()], self.location().clone());
                let alone = match self.body() {
                    Body::Dbt(binding) => Ok(Self::dbt(text, location, *binding)),
                    _ => Self::parse(text, location, language),
                };
                alone.ok().as_ref().and_then(&render).unwrap_or_else(|| "0".to_owned())
            }
            _ => " ".to_owned(),
        })
    }

    /// The text, with each tag replaced.
    pub(super) fn with_tags_as(&self, mut replace: impl FnMut(&Tag) -> String) -> String {
        let (mut text, mut at) = (String::with_capacity(self.text().len()), 0);
        for tag in self.tags() {
            text.push_str(&self.text()[at..tag.range.start]);
            text.push_str(&replace(tag));
            at = tag.range.end;
        }
        text + &self.text()[at..]
    }

    fn tag_text(&self, tag: &Tag) -> String {
        let mut normal = Normal::default();
        let mut end = 0;
        for range in &tag.tokens {
            let token = &self.text()[range.clone()];
            normal.gap = range.start > end;
            // In Go, `f .a` is a call and `f.a` is not.
            if token.starts_with(|c| is_word(c) || ".'\"`".contains(c)) {
                normal.word(token);
            } else {
                normal.text.push_str(token);
                normal.after_word = false;
            }
            end = range.end;
        }
        match &self.text()[tag.range.start..][..2] {
            "{%" => format!("{{%{}%}}", normal.text),
            _ => format!("{{{{{}}}}}", normal.text),
        }
    }
}

#[derive(Default)]
struct Normal {
    text: String,
    gap: bool,
    after_word: bool,
}

impl Normal {
    fn word(&mut self, word: &str) {
        if self.gap && self.after_word {
            self.text.push(' ');
        }
        self.text.push_str(word);
        (self.gap, self.after_word) = (false, true);
    }

    fn code(&mut self, c: char, opens_quote: bool) {
        if c.is_whitespace() {
            self.gap = true;
        } else if opens_quote || is_word(c) {
            self.word(c.encode_utf8(&mut [0; 4]));
        } else {
            self.text.push(c);
            self.after_word = false;
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}
