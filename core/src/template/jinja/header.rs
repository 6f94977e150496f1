//! Reads the `{{ config(…) }}` header of a SQL model.

use minijinja::Value;
use minijinja::value::ValueKind;
use serde_json::Value as Json;

use super::evaluate;
use crate::template::tags::{Language, Tag, TagKind};
use crate::template::text::{Template, error_at, line_in, line_of};
use crate::template::{MAX_NESTING, NoTables, Renderer, Scope, invalid};
use crate::{Location, Result};

/// A SQL file, split into its settings and its query.
pub(crate) struct Header {
    /// Each setting, with its value and its place.
    pub settings: Vec<(String, Json, Location)>,
    /// The rest of the file, in which each line keeps its number.
    pub body: String,
}

impl Renderer {
    /// Takes `config` out of a file and works out its arguments.
    pub(crate) fn header(&self, text: &str, file: &Location) -> Result<Header> {
        let mut header = Header { settings: Vec::new(), body: String::new() };
        let mut openings = text.split("{{").skip(1);
        let has_config =
            openings.any(|tag| tag.trim_start_matches('-').trim_start().starts_with("config"));
        let tags = if has_config { Language::Jinja.tags(text) } else { Ok(Vec::new()) };
        let tags = tags.map_err(|error| error_at(text, file, error))?;
        let is_config = |tag: &&Tag| {
            tag.kind == TagKind::Print && [0, 1].map(|at| tag.token(text, at)) == ["config", "("]
        };
        let mut configs = tags.iter().filter(is_config);
        let Some(tag) = configs.next() else {
            return Ok(Header { body: text.to_owned(), ..header });
        };
        let earlier = &tags[..tags.partition_point(|other| other.range.start < tag.range.start)];
        let in_block = Language::Jinja.check_blocks(text, earlier).is_err();
        if let Some(stray) = configs.next().or(in_block.then_some(tag)) {
            let why = "a model has one `config`, outside any block; \
                       choose its values with `a if condition else b`";
            return Err(error_at(text, file, (stray.range.start, why.to_owned())));
        }

        let written = &text[tag.range.clone()];
        let before = &text[..tag.range.start];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let commented = before[line_start..].trim() == "--";
        let call: String = written
            .split_inclusive('\n')
            .map(|line| line.trim_start().strip_prefix("--").filter(|_| commented).unwrap_or(line))
            .collect();
        let location = line_in(file, line_of(text, tag.range.start));
        let source = assignments(text, earlier, tag) + &call;
        let template = Template::scan(&source, location.clone(), Language::Jinja)?;
        let (_, effects) = evaluate(self, &template, &Scope::bare(&NoTables)).map_err(|error| {
            let hint = "in a hook, write tags inside the string: post_hook=\"ANALYZE {{ this }}\"";
            let names_table = error.message().contains("not in a setting");
            if names_table { error.with_hint(hint) } else { error }.at(location.clone())
        })?;

        for map in effects.config {
            let Some(Json::Object(map)) = map else {
                let why = "`config` takes defined values by name, such as materialized=\"table\"";
                return Err(invalid(why).at(location));
            };
            for (key, value) in map {
                let named = tag.tokens.iter().find(|range| text[(*range).clone()] == key);
                let line = named.map_or(1, |range| line_of(written, range.start - tag.range.start));
                header.settings.push((key, value, line_in(&location, line)));
            }
        }
        let lead = if commented { &before[..line_start] } else { before };
        let newlines = "\n".repeat(written.matches('\n').count());
        let dashes = if commented { "--" } else { "" };
        header.body = format!("{lead}{newlines}{dashes}{}", &text[tag.range.end..]);
        Ok(header)
    }
}

/// The `{% set name = … %}` tags before `config` whose names it uses, on one line.
fn assignments(text: &str, tags: &[Tag], config: &Tag) -> String {
    let uses = |name| (0..config.tokens.len()).any(|at| config.token(text, at) == name);
    tags.iter()
        .filter(|tag| matches!([0, 1, 2].map(|at| tag.token(text, at)), ["set", name, "="] if uses(name)))
        .map(|tag| {
            let tokens: Vec<_> = (0..tag.tokens.len()).map(|at| tag.token(text, at)).collect();
            format!("{{% {} %}}", tokens.join(" ").replace(" . ", "."))
        })
        .collect()
}

pub(super) fn to_json(value: &Value, depth: usize) -> Option<Json> {
    let inner = |value: &Value| to_json(value, depth + 1);
    Some(match value.kind() {
        _ if depth > MAX_NESTING => return None,
        ValueKind::Undefined | ValueKind::Invalid | ValueKind::Plain => return None,
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => Json::Number(value.to_string().parse().ok()?),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter().ok()?.map(|item| inner(&item)).collect::<Option<_>>()?
        }
        ValueKind::Map => {
            let entry = |key: Value| Some((key.to_string(), inner(&value.get_item(&key).ok()?)?));
            Json::Object(value.try_iter().ok()?.map(entry).collect::<Option<_>>()?)
        }
        _ => value.to_string().into(),
    })
}
