//! Matches a source's tables by patterns such as `public.audit_*`.

use std::fmt;

use alluvia_abi::{Identifier, TableName};

/// `SCHEMA.TABLE`, or `TABLE` in the connector's own schema.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TablePattern {
    text: String,
    schema: Option<Part>,
    table: Part,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    /// A name in double quotes, which matches only itself.
    Exact(String),
    /// A name that matches in any case, and in which `*` matches any text.
    Loose(String),
}

impl Part {
    /// Reads the part at the start of `text`, and gives it with the rest.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let Some(quoted) = text.strip_prefix('"') else {
            let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
            return (!name.is_empty()).then(|| (Self::Loose(name.to_owned()), rest));
        };
        let end = quoted.replace("\"\"", "__").find('"')?;
        Some((Self::Exact(quoted[..end].replace("\"\"", "\"")), &quoted[end + 1..]))
    }

    fn matches(&self, name: &Identifier) -> bool {
        let pattern = match self {
            Self::Exact(exact) => return exact == name.as_str(),
            Self::Loose(pattern) => pattern.to_lowercase(),
        };
        let (name, mut pieces) = (name.as_str().to_lowercase(), pattern.split('*'));
        let rest = pieces.next().and_then(|first| name.strip_prefix(first));
        let Some(last) = pieces.next_back() else { return rest == Some("") };
        let after = |rest: &'_ str, piece: &str| Some(rest.split_once(piece)?.1.to_owned());
        let rest = pieces.fold(rest.map(str::to_owned), |rest, piece| after(&rest?, piece));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

impl TablePattern {
    pub(crate) const FORM: &str = "SCHEMA.TABLE or TABLE, where * matches any text within a part";

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (schema, table) = match Part::parse(text.trim())? {
            (table, "") => (None, table),
            (schema, rest) => {
                (Some(schema), Part::parse(rest.strip_prefix('.')?).filter(|it| it.1.is_empty())?.0)
            }
        };
        Some(Self { text: text.trim().to_owned(), schema, table })
    }

    pub(crate) fn everything() -> Self {
        Self { text: "*".to_owned(), schema: None, table: Part::Loose("*".to_owned()) }
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.schema
            .iter()
            .chain([&self.table])
            .any(|part| matches!(part, Part::Loose(name) if name.contains('*')))
    }

    /// The one schema that it names, unless that has a wildcard.
    pub(crate) fn schema(&self, usual: &Identifier) -> Option<Identifier> {
        match &self.schema {
            None => Some(usual.clone()),
            Some(Part::Loose(name)) if name.contains('*') => None,
            Some(Part::Exact(name) | Part::Loose(name)) => Some(name.as_str().into()),
        }
    }

    pub(crate) fn matches(&self, table: &TableName, usual: &Identifier) -> bool {
        let in_schema =
            |schema| self.schema.as_ref().map_or(usual.matches(schema), |own| own.matches(schema));
        table.schema.as_ref().is_some_and(in_schema) && self.table.matches(&table.name)
    }
}

impl fmt::Display for TablePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, schema: &str, table: &str) -> bool {
        TablePattern::parse(pattern)
            .unwrap()
            .matches(&TableName::new(schema, table), &"public".into())
    }

    #[test]
    fn a_star_matches_within_one_part_and_in_any_case() {
        assert!(matches("*", "public", "orders") && !matches("*", "billing", "orders"));
        assert!(
            matches("*.ORDERS", "billing", "orders") && !matches("*.orders", "billing", "orders_2")
        );
        assert!(
            matches("public.a*b*b", "public", "abb") && !matches("public.ab*b", "public", "ab")
        );
    }

    #[test]
    fn a_quoted_part_matches_only_itself() {
        assert!(
            matches(r#""a.b"."C""*""#, "a.b", "C\"*")
                && !matches(r#""Orders""#, "public", "orders")
        );
        assert_eq!(["", "a.", ".b", "a.b.c", "\"a"].map(TablePattern::parse), [const { None }; 5]);
    }
}
