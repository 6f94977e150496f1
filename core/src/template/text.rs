//! Parses a template once, and keeps its text and its place.

use std::sync::Arc;

use gotmpl::parse::ListNode;

use super::dbt::Binding;
use super::tags::{Language, ScanError, Tag};
use super::{data, go, invalid, jinja};
use crate::{Error, Location, Result};

/// A text in one of the two template languages, and where it was written.
#[derive(Clone, Debug)]
pub(crate) struct Template(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    text: String,
    location: Location,
    tags: Vec<Tag>,
    body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    Plain,
    Go(ListNode),
    Jinja,
    Dbt(Binding),
}

impl Template {
    /// A text that is used as it is.
    pub(crate) fn plain(text: &str, location: Location) -> Self {
        Self(Arc::new(Parsed { text: text.into(), location, tags: Vec::new(), body: Body::Plain }))
    }

    /// A template of a dbt project. Its errors are left for when it is rendered, so that they fail only its resource.
    pub(crate) fn dbt(text: &str, location: Location, binding: Binding) -> Self {
        let tags = Language::Jinja.tags(text).unwrap_or_default();
        Self(Arc::new(Parsed { text: text.into(), location, tags, body: Body::Dbt(binding) }))
    }

    /// Parses `text`, which starts at `location`, as `usual` unless it is plainly in the other language.
    pub(crate) fn parse(text: &str, location: Location, usual: Language) -> Result<Self> {
        let template = Self::scan(text, location, usual.of(text))?;
        if matches!(template.body(), Body::Jinja) {
            jinja::check(&template)?;
        }
        Ok(template)
    }

    /// Works as `parse`, but does not check Jinja's syntax.
    pub(super) fn scan(text: &str, location: Location, language: Language) -> Result<Self> {
        let fail = |error| error_at(text, &location, error);
        let tags = language.tags(text).map_err(fail)?;
        if tags.is_empty() {
            return Ok(Self::plain(text, location));
        }
        language.check_blocks(text, &tags).map_err(fail)?;
        if let Some(at) = text.find(data::is_mark) {
            let why = "a template cannot hold the private characters from U+100000 on";
            return Err(fail((at, why.to_owned())));
        }
        let body = match language {
            Language::Go => Body::Go(go::parse(text, &location)?),
            Language::Jinja => Body::Jinja,
        };
        Ok(Self(Arc::new(Parsed { text: text.into(), location, tags, body })))
    }

    pub(crate) fn location(&self) -> &Location {
        &self.0.location
    }

    pub(crate) fn text(&self) -> &str {
        &self.0.text
    }

    pub(super) fn tags(&self) -> &[Tag] {
        &self.0.tags
    }

    pub(super) fn body(&self) -> &Body {
        &self.0.body
    }

    /// The tokens of every tag.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.tags().iter().flat_map(|tag| &tag.tokens).map(|range| &self.text()[range.clone()])
    }
}

/// The place of a text's `line`, counted from 1, given the place of its first.
pub(super) fn line_in(first: &Location, line: usize) -> Location {
    Location::new(&first.path, Some(first.line.unwrap_or(1) + line.saturating_sub(1)))
}

pub(super) fn line_of(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

pub(super) fn error_at(text: &str, first: &Location, (offset, why): ScanError) -> Error {
    invalid(why).at(line_in(first, line_of(text, offset)))
}
