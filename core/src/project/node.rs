//! A node is a value from a project's file, together with its key and its line number for error messages.

use std::time::Duration;

use alluvia_abi::Identifier;
use serde_json::Value as Json;

use super::{Key, invalid, parse_duration};
use crate::template::{Language, Template};
use crate::{Error, Location, Result};

/// It has no `Debug`, because it may hold a secret.
#[derive(Clone)]
pub(super) struct Node {
    /// The key that the value appears under. A list item has the key of its list.
    pub key: String,
    pub content: Content,
    pub location: Location,
    /// Whether the value is a YAML block, whose text starts on the line after its key.
    pub block: bool,
}

#[derive(Clone)]
pub(super) enum Content {
    /// Null, a boolean, a number or a text.
    Scalar(Json),
    List(Vec<Node>),
    Map(Vec<Node>),
}

impl Node {
    pub(super) fn from_json(key: &str, value: Json, location: &Location) -> Self {
        let content = match value {
            Json::Array(items) => Content::List(
                items.into_iter().map(|v| Self::from_json(key, v, location)).collect(),
            ),
            Json::Object(map) => Content::Map(
                map.into_iter().map(|(k, v)| Self::from_json(&k, v, location)).collect(),
            ),
            scalar => Content::Scalar(scalar),
        };
        Self { key: key.to_owned(), content, location: location.clone(), block: false }
    }

    pub(super) fn to_json(&self) -> Json {
        match &self.content {
            Content::Scalar(scalar) => scalar.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.to_json())).collect()
            }
        }
    }

    pub(super) fn invalid(&self, message: impl Into<String>) -> Error {
        invalid(&self.location, message)
    }

    pub(super) fn must_be(&self, what: &str) -> Error {
        self.invalid(format!("`{}` must be {what}", self.key))
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Json::Null))
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// The entries of a map. Null has none.
    pub(super) fn entries(&self) -> Result<&[Self]> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.must_be("a map of keys and values")),
        }
    }

    /// The items of a list. Null has none, and any other value is a list of one.
    pub(super) fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The value under `key`, unless it is null.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|entry| entry.key == key && !entry.is_null())
    }

    /// The entries of the map under `key`. If there is no such key, there are none.
    pub(super) fn entries_of(&self, key: &str) -> Result<&[Self]> {
        self.get(key).map_or(Ok(&[]), Self::entries)
    }

    /// The items of the list under `key`. If there is no such key, there are none.
    pub(super) fn items_of(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub(super) fn read<T>(&self, key: &str, read: fn(&Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Self> {
        let Content::Map(entries) = &mut self.content else { return None };
        Some(entries.remove(entries.iter().position(|entry| entry.key == key)?))
    }

    /// Overrides this node with `over`. Maps are merged key by key, and any other value is replaced.
    pub(super) fn merge(&mut self, over: Self) {
        match (&mut self.content, over.content) {
            (Content::Map(own), Content::Map(entries)) => {
                let before = own.len();
                for entry in entries {
                    match own[..before].iter_mut().find(|own| own.key == entry.key) {
                        Some(own) => own.merge(entry),
                        None => own.push(entry),
                    }
                }
            }
            (_, content) => *self = Self { content, ..over },
        }
    }

    /// Removes the keys `dev`, `prod` and `targets`, and returns the blocks among them that apply to `target`.
    pub(super) fn take_overrides(&mut self, target: &str) -> Result<Vec<Self>> {
        let named = self.remove("targets");
        let named = named.as_ref().map_or(Ok(&[][..]), Self::entries)?.iter().cloned();
        let blocks = ["dev", "prod"].into_iter().filter_map(|key| self.remove(key)).chain(named);
        let blocks: Vec<_> =
            blocks.filter(|block| block.key == target && !block.is_null()).collect();
        blocks.iter().try_for_each(|block| block.entries().map(drop))?;
        Ok(blocks)
    }

    /// Applies the overrides for `target` to the rest of the node.
    pub(super) fn for_target(mut self, target: &str) -> Result<Self> {
        self.take_overrides(target)?.into_iter().for_each(|block| self.merge(block));
        Ok(self)
    }

    pub(super) fn map_texts(
        &self,
        rewrite: &dyn Fn(&Self, &str) -> Result<String>,
    ) -> Result<Self> {
        let each = |nodes: &[Self]| {
            nodes.iter().map(|node| node.map_texts(rewrite)).collect::<Result<_>>()
        };
        let content = match &self.content {
            Content::Scalar(Json::String(text)) => Content::Scalar(rewrite(self, text)?.into()),
            Content::Scalar(_) => self.content.clone(),
            Content::List(items) => Content::List(each(items)?),
            Content::Map(entries) => Content::Map(each(entries)?),
        };
        Ok(Self {
            key: self.key.clone(),
            content,
            location: self.location.clone(),
            block: self.block,
        })
    }

    pub(super) fn text(&self) -> Result<String> {
        match &self.content {
            Content::Scalar(Json::String(text)) => Ok(text.clone()),
            Content::Scalar(scalar) if !scalar.is_null() => Ok(scalar.to_string()),
            _ => Err(self.must_be("one value, such as a text")),
        }
    }

    /// Reads a string that must not be empty, and trims it.
    pub(super) fn name(&self) -> Result<String> {
        let name = self.text()?.trim().to_owned();
        if name.is_empty() || name.contains('\0') {
            Err(self.must_be("given a value"))
        } else {
            Ok(name)
        }
    }

    pub(super) fn identifier(&self) -> Result<Identifier> {
        let name = self.name()?;
        let unquoted = |quote| name.strip_prefix(quote)?.strip_suffix(quote);
        Ok(unquoted('"').or_else(|| unquoted('`')).unwrap_or(&name).into())
    }

    /// Reads names that are written as a list, or as one string with commas between them.
    pub(super) fn names(&self) -> Result<Vec<Self>> {
        if let Content::List(items) = &self.content {
            return Ok(items.clone());
        }
        let part = |part: &str| Self::from_json(&self.key, part.into(), &self.location);
        Ok(self.text()?.split(',').map(part).collect())
    }

    pub(super) fn identifiers(&self) -> Result<Vec<Identifier>> {
        self.names()?.iter().map(Self::identifier).collect()
    }

    pub(super) fn unique_key(&self) -> Result<Key> {
        Key::new(self.identifiers()?).ok_or_else(|| self.must_be("one or more distinct columns"))
    }

    pub(super) fn template(&self, usual: Language) -> Result<Template> {
        let line = self.location.line.map(|line| line + usize::from(self.block));
        Template::parse(&self.text()?, Location::new(&self.location.path, line), usual)
    }

    pub(super) fn flag(&self) -> Result<bool> {
        match self.text().unwrap_or_default().trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.must_be("true or false")),
        }
    }

    pub(super) fn count(&self) -> Result<u32> {
        self.text()?.trim().parse().map_err(|_| self.must_be("a whole number, from 0"))
    }

    pub(super) fn duration(&self) -> Result<Duration> {
        let forms = "a duration, such as 90 (seconds), 90m, 1h30m, 7d or PT90M";
        parse_duration(&self.text()?).ok_or_else(|| self.must_be(forms))
    }

    /// Reads one of the words in `choices`, ignoring case.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text()?.trim().to_lowercase();
        let words = || choices.iter().map(|(word, _)| *word);
        choices.iter().find(|(own, _)| *own == word).map(|(_, choice)| *choice).ok_or_else(|| {
            let all = words().collect::<Vec<_>>().join(", ");
            self.invalid(format!("`{}` cannot be `{word}`; it is one of: {all}", self.key))
                .suggest(&word, words())
        })
    }
}
