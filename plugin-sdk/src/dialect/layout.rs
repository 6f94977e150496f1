//! Checks a model's `layout` against the options that a warehouse has.

use serde_json::Value as Json;

use crate::{Error, ErrorKind, Layout, Result};

/// A `layout` that has only known options. Each method returns `None` for an absent option.
///
/// ```
/// # use alluvia_plugin_sdk::{dialect::LayoutOptions, *};
/// let layout = Layout::from_iter([("sort".to_owned(), "day, id".into())]);
/// let options = LayoutOptions::new(&layout, "Acme", &["sort", "dist"])?;
/// assert_eq!(options.names("sort")?, Some(vec!["day", "id"]));
/// assert_eq!(options.list("sort")?, Some(vec!["day, id"]));
/// assert_eq!(options.text("dist", "a column's name")?, None);
/// # Ok::<(), Error>(())
/// ```
pub struct LayoutOptions<'a>(&'a Layout);

impl<'a> LayoutOptions<'a> {
    /// Refuses an option that is not `known`. The error names the `warehouse` and its options.
    pub fn new(layout: &'a Layout, warehouse: &str, known: &[&str]) -> Result<Self> {
        let Some(key) = layout.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(Self(layout));
        };
        let error =
            Error::new(ErrorKind::Config, format!("{warehouse} has no layout option `{key}`"));
        Err(match known {
            [] => error.with_hint("remove it from the model's `layout`"),
            _ => error.with_hint(format!("it has `{}`", known.join("`, `"))),
        })
    }

    /// An option that is one text, trimmed and not blank. The error says what is `expected`.
    pub fn text(&self, key: &str, expected: &str) -> Result<Option<&'a str>> {
        let text = |value: &'a Json| value.as_str().map(str::trim).filter(|text| !text.is_empty());
        self.0.get(key).map(|v| text(v).ok_or_else(|| Self::invalid(key, expected))).transpose()
    }

    /// An option that is one text or a list of them, as written. The list may be empty, but no
    /// text may be blank.
    pub fn list(&self, key: &str) -> Result<Option<Vec<&'a str>>> {
        let Some(value) = self.0.get(key) else { return Ok(None) };
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts = items.iter().map(|item| item.as_str().filter(|text| !text.trim().is_empty()));
        let texts: Option<_> = texts.collect();
        texts.map(Some).ok_or_else(|| Self::invalid(key, "a text, or a list of texts"))
    }

    /// An option that names at least one column: as a list, or as one text with commas between.
    pub fn names(&self, key: &str) -> Result<Option<Vec<&'a str>>> {
        let names = match self.0.get(key) {
            None => return Ok(None),
            Some(Json::String(names)) => names.split(',').map(str::trim).collect(),
            Some(_) => self.list(key).ok().flatten().unwrap_or_default(),
        };
        if names.is_empty() || names.contains(&"") {
            return Err(Self::invalid(key, "a column's name, or a list of names"));
        }
        Ok(Some(names))
    }

    /// The error for an option whose value is not what is `expected`.
    pub fn invalid(key: &str, expected: &str) -> Error {
        Error::new(ErrorKind::Config, format!("`layout.{key}` must be {expected}"))
            .with_hint(format!("correct `{key}` in the model's `layout`, or remove it"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_option_or_a_value_of_the_wrong_shape_is_refused_by_its_key() {
        for value in [json!(" "), json!("a,"), json!([]), json!(["a", 1]), json!(null)] {
            let layout = Layout::from_iter([("sort".to_owned(), value)]);
            let error = LayoutOptions::new(&layout, "Acme", &["sort"]).unwrap().names("sort");
            assert!(error.unwrap_err().message.starts_with("`layout.sort` must be"));
            let error = LayoutOptions::new(&layout, "Acme", &["dist"]).err().unwrap();
            assert_eq!(error.message, "Acme has no layout option `sort`");
            assert_eq!(error.hint.unwrap(), "it has `dist`");
        }
    }
}
