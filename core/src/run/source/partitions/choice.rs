//! Finds the partitions that a user picks, by their keys or by their values.

use std::collections::HashSet;

use alluvia_abi::Value;

use crate::plan::partitions::{Partition, PartitionList};
use crate::run::Task;
use crate::run::listing::identity::plain;
use crate::{Error, Result};

/// The keys of the partitions that any `--partition` means. Each must mean at least one.
pub(super) fn chosen<'l>(task: &Task<'_>, list: &'l PartitionList) -> Result<HashSet<&'l str>> {
    let (mut keys, shows) = (HashSet::new(), task.commands().partitions());
    let values = list.partitions.iter().take(1).flat_map(|partition| &partition.values.0);
    let names = Vec::from_iter(values.map(|(name, _)| name.as_str()));
    for choice in &task.options.partitions {
        let pairs = pairs(choice, &names);
        let is_meant = |partition: &&Partition| match &pairs[..] {
            [] => partition.key == *choice,
            pairs => pairs.iter().all(|(name, text)| {
                partition.values.get(name).is_some_and(|value| is_spelt(value, text))
            }),
        };
        let mut found = list.partitions.iter().filter(is_meant).peekable();
        if found.peek().is_some() {
            keys.extend(found.map(|partition| partition.key.as_str()));
            continue;
        }
        let is_unknown = |name: &&str| !names.is_empty() && !is_among(name, &names);
        let (message, hint) = match pairs.first().map(|(name, _)| *name) {
            None => (
                format!("no listed partition has the key \"{choice}\""),
                format!("`{shows}` shows the keys; to pick by value, write NAME=VALUE"),
            ),
            Some(name) if is_unknown(&name) => (
                format!("the partitions have no value named \"{name}\""),
                format!("they have {}", names.join(", ")),
            ),
            Some(_) => (
                format!("no listed partition has {choice}"),
                format!("`{shows}` shows their values"),
            ),
        };
        return Err(Error::usage(message).with_hint(hint));
    }
    Ok(keys)
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|own| own.to_lowercase() == name.to_lowercase())
}

/// Reads `NAME=VALUE,NAME=VALUE`. A comma belongs to its value unless one of the `names` and a `=` follow it.
fn pairs<'c>(choice: &'c str, names: &[&str]) -> Vec<(&'c str, &'c str)> {
    let begins_pair = |at: &usize| {
        choice[at + 1..].split_once('=').is_some_and(|(name, _)| is_among(name.trim(), names))
    };
    let commas = choice.match_indices(',').map(|(at, _)| at).filter(begins_pair);
    let mut start = 0;
    let pair = |end: usize| {
        let (name, text) = choice[std::mem::replace(&mut start, end + 1)..end]
            .split_once('=')
            .unwrap_or((choice, ""));
        (name.trim(), text)
    };
    if choice.contains('=') { commas.chain([choice.len()]).map(pair).collect() } else { Vec::new() }
}

/// A text must be given to the letter, and any other value in any spelling, as a date for its midnight.
fn is_spelt(value: &Value, text: &str) -> bool {
    match value {
        Value::Text(own) => own == text,
        Value::Null => text.eq_ignore_ascii_case("null"),
        _ => plain(value) == plain(&text.into()),
    }
}
