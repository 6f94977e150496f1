//! Reads `.env` files, and expands `${VAR}` in a project's values.
//!
//! An unquoted value is taken literally except for `${…}`, so a password that contains a `$`, a backslash or a space is
//! never changed. Error messages never quote a value.

use std::collections::BTreeMap;

use super::folder::MAX_FILE;
use super::invalid;
use crate::{Location, Result};

pub(super) const FILE: &str = ".env";

/// Parses a `.env` file and adds its variables to `environment`. A variable that is already set keeps its value.
pub(super) fn parse(
    text: &str,
    environment: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let mut all = environment.clone();
    let (mut rest, mut size) = (text.trim_start(), 0);
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let fail = |why: &str| {
            invalid(&Location::new(FILE, Some(text[..start].matches('\n').count() + 1)), why)
        };
        let (line, mut after) = rest.split_once('\n').unwrap_or((rest, ""));
        if !line.starts_with('#') {
            let (name, value) = line.split_once('=').ok_or_else(|| fail("expected NAME=value"))?;
            let from = &rest[name.len() + 1 + value.len() - value.trim_start().len()..];
            let name = name.strip_prefix("export ").unwrap_or(name).trim();
            if !is_name(name) {
                return Err(fail("a name has only letters, digits, `_`, `-` and `.`"));
            }
            let mut value = value.split(" #").next().unwrap_or(value).trim().to_owned();
            if from.starts_with(['\'', '"']) {
                let tail;
                (value, tail) = quoted(from).ok_or_else(|| fail("this quote is never closed"))?;
                let (tail, next) = tail.split_once('\n').unwrap_or((tail, ""));
                if !(tail.trim().is_empty() || tail.trim_start().starts_with('#')) {
                    return Err(fail("only a comment may follow the closing quote"));
                }
                after = next;
            }
            if !from.starts_with('\'') {
                // If a variable is not set, the value stays as written, since `${…}` may be part of a password.
                value = expand(&value, &mut |name| all.get(name).cloned()).unwrap_or(value);
            }
            size += value.len();
            if size > MAX_FILE {
                return Err(fail("the values grow too large"));
            }
            if !environment.contains_key(name) {
                all.insert(name.to_owned(), value);
            }
        }
        rest = after.trim_start();
    }
    Ok(all)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

/// Reads the quoted string at the start of `from`, and returns its contents and the text after it.
fn quoted(from: &str) -> Option<(String, &str)> {
    let mut chars = from.chars();
    let (quote, mut value) = (chars.next()?, String::new());
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

/// Expands `${NAME}` and `${NAME:-fallback}`, and turns `$${` into `${`. The error names the variable that is not set.
pub(super) fn expand(
    text: &str,
    find: &mut dyn FnMut(&str) -> Option<String>,
) -> Result<String, String> {
    let mut pieces = text.split("${");
    let mut before = pieces.next().unwrap_or_default();
    let mut expanded = before.to_owned();
    for piece in pieces {
        let (inside, after) = piece.split_once('}').unwrap_or_default();
        let (name, fallback) =
            inside.split_once(":-").map_or((inside, None), |(n, f)| (n, Some(f)));
        if before.ends_with('$') {
            expanded.extend(["{", piece]);
        } else if is_name(name) {
            let value = find(name).filter(|value| !value.is_empty() || fallback.is_none());
            let unset = || format!("the variable `{name}` is not set");
            expanded.extend([value.as_deref().or(fallback).ok_or_else(unset)?, after]);
        } else {
            expanded.extend(["${", piece]);
        }
        if expanded.len() > MAX_FILE {
            return Err("the value grows too large".to_owned());
        }
        before = piece;
    }
    Ok(expanded)
}
