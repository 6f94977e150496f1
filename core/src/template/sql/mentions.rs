//! Finds each place where a query names what it reads, and puts something else in those places.

use std::ops::Range;

use alluvia_abi::{Identifier, TableName};

use super::edits::with_ranges_replaced;
use super::tables::{name_at, source_positions};
use super::{Kind, Tokens};

/// The words that may follow a table which has no alias.
const NOT_ALIASES: &str = "where group order having qualify window limit offset fetch for union except intersect minus \
    join inner left right full cross natural outer asof positional semi anti lateral on using select with \
    pivot unpivot tablesample option";

/// The table functions that give nothing but what their arguments hold.
const PURE: &str = "unnest generate_series generate_subscripts range generator sequence table flatten explode explode_outer \
    posexplode inline stack split_to_table strtok_split_to_table string_split string_to_table regexp_split_to_table \
    regexp_matches openjson json_table json_each json_each_text json_tree json_array_elements json_array_elements_text \
    json_to_record json_to_recordset json_object_keys jsonb_each jsonb_each_text jsonb_array_elements \
    jsonb_array_elements_text jsonb_to_record jsonb_to_recordset jsonb_object_keys jsonb_path_query values";

/// A table, a file or a function that may read either, where a query names it.
#[derive(Clone, Debug)]
pub(crate) struct Mention {
    /// The parts of its name. A file's path is one part.
    pub parts: Vec<String>,
    pub is_table: bool,
    pub(super) tokens: Range<usize>,
}

impl Mention {
    pub(super) fn at(tokens: &Tokens<'_>, at: usize) -> Self {
        let (parts, end) = name_at(tokens, at);
        match tokens.kind(at) {
            Some(Kind::Constant) => {
                let path = tokens.0[at].text.trim_matches('\'').to_owned();
                Self { parts: vec![path], is_table: false, tokens: at..at + 1 }
            }
            _ => {
                Self { parts, is_table: !tokens.is(end, "("), tokens: at..end.min(tokens.0.len()) }
            }
        }
    }

    /// Whether it is `table`, by a bare or a schema-qualified name, or as `spelt`, which is the dialect's own spelling
    /// and may name the database too. `bare_is_own` says whether a bare name would be looked up in the table's schema.
    pub(crate) fn is(&self, table: &TableName, spelt: &str, bare_is_own: bool) -> bool {
        let same = |part: &str, name: &Identifier| name.matches(&part.into());
        let is_spelt = || {
            let full = name_at(&Tokens::new(spelt), 0).0;
            full.len() == self.parts.len()
                && self.parts.iter().zip(&full).all(|(part, own)| same(part, &own.as_str().into()))
        };
        let is_named = match &self.parts[..] {
            [name] => bare_is_own && same(name, &table.name),
            [schema, name] => {
                same(name, &table.name)
                    && table.schema.as_ref().is_some_and(|own| same(schema, own))
            }
            _ => false,
        };
        self.is_table && (is_named || is_spelt())
    }

    /// The mention without its first part, if that is this database.
    pub(crate) fn within(&self, database: Option<&Identifier>) -> Self {
        let is_qualified = self.parts.len() == 3
            && database.is_some_and(|own| own.matches(&self.parts[0].as_str().into()));
        Self { parts: self.parts[is_qualified.into()..].to_vec(), ..self.clone() }
    }

    /// Whether a user who writes `name` means this: its whole name, or the last parts of that.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let [own, name] = [self.parts.join("."), name.replace(['"', '`'], "")]
            .map(|it| format!(".{}", it.to_lowercase()));
        own.ends_with(&name)
    }
}

/// What a query reads, in the order of its text. CTEs and functions that read nothing are left out.
pub(crate) fn mentions(sql: &str) -> Vec<Mention> {
    let tokens = Tokens::new(sql);
    let all = source_positions(&tokens).into_iter().map(|at| Mention::at(&tokens, at));
    all.filter(|it| it.is_table || !tokens.is(it.tokens.end - 1, PURE)).collect()
}

/// Puts a subquery in the place of each table for which `rows` gives one. The query goes on calling it by the table's name.
pub(crate) fn with_tables_replaced(
    sql: &str,
    mut rows: impl FnMut(&Mention) -> Option<String>,
) -> String {
    let (tokens, mut edits) = (Tokens::new(sql), Vec::new());
    let text = |places: &Range<usize>| {
        tokens.0[places.start].range.start..tokens.0[places.end - 1].range.end
    };
    for mention in mentions(sql) {
        let Some(rows) = rows(&mention) else { continue };
        let end = mention.tokens.end;
        if tokens.is_name(end) && !tokens.is(end, NOT_ALIASES) {
            edits.push((text(&mention.tokens), format!("({rows})")));
            continue;
        }
        // One pair of backticks may hold a whole path.
        let last = tokens.0[end - 1].text;
        let alias = match last.starts_with('`') {
            true => format!("`{}`", mention.parts.last().map_or("", String::as_str)),
            false => last.to_owned(),
        };
        edits.push((text(&mention.tokens), format!("({rows}) AS {alias}")));

        // A column that is qualified by the table's whole name must now go by the alias.
        let length = mention.tokens.len();
        let is_prefix = |at: &usize| {
            let is_same = (0..length)
                .all(|part| tokens.name(at + part) == tokens.name(mention.tokens.start + part));
            is_same && tokens.is(at + length, ".") && !tokens.follows(*at, ".")
        };
        edits.extend(
            (0..tokens.0.len())
                .filter(is_prefix)
                .map(|at| (text(&(at..at + length)), alias.clone())),
        );
    }
    with_ranges_replaced(sql, edits)
}
