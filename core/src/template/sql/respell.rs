//! Writes a query as it read before a model was renamed, to find out whether anything else about it has changed.
//!
//! Only what names the model or its table is put back. A column or a string that was given the new name too stays as it
//! is, since that edit changes the rows.

use std::ops::Range;

use alluvia_abi::TableName;

use super::edits::with_ranges_replaced;
use super::{Kind, Tokens, mentions};

/// The names that a model has now, each with the one that it had.
#[derive(Clone)]
pub(crate) struct Respelling {
    pub model: [String; 2],
    pub table: [TableName; 2],
    /// The two tables in their dialect's own spelling.
    pub spelt: [String; 2],
    /// Whether a bare name is looked up in their schema.
    pub bare_is_own: bool,
}

impl Respelling {
    /// `sql` may be a template. It can name the table only if it `runs_beside` it. With `aliases`, an alias of the table and
    /// the qualifiers of its columns are put back as well.
    pub(crate) fn undo(&self, sql: &str, runs_beside: bool, aliases: bool) -> String {
        let (tokens, mut edits) = (Tokens::new(sql), Vec::<(Range<usize>, String)>::new());
        let tables = self.table.each_ref().map(|table| table.name.as_str());
        let models = self.model.each_ref().map(String::as_str);
        let swap = |at: usize, [now, then]: [&str; 2]| {
            let token = tokens.0.get(at)?;
            let inner = token.text.trim_end_matches(['\'', '"', '`', ']']).strip_suffix(now)?;
            let start = token.range.start + inner.len();
            (inner.is_empty() || inner.ends_with(['\'', '"', '`', '[', '.']))
                .then(|| (start..start + now.len(), then.to_owned()))
        };
        let (read, mut ends) = (mentions(sql), Vec::new());
        let is_meant =
            |it: &&super::Mention| it.is(&self.table[0], &self.spelt[0], self.bare_is_own);
        for places in read.iter().filter(is_meant).filter(|_| runs_beside).map(|it| &it.tokens) {
            let range = tokens.0[places.start].range.start..tokens.0[places.end - 1].range.end;
            match sql[range.clone()] == self.spelt[0] {
                true => edits.push((range, self.spelt[1].clone())),
                false => edits.extend(swap(places.end - 1, tables)),
            }
            ends.push(places.end);
        }
        for at in (0..tokens.0.len()).filter(|at| is_ref(&tokens, *at)) {
            let Some(edit) = swap(at, models) else { continue };
            edits.push(edit);
            ends.extend((at + 1..).find(|next| !tokens.is(*next, ") } -")));
        }
        let is_alias = |at: &usize| {
            let qualifies = tokens.is(at + 1, ".") && !read.iter().any(|it| it.tokens.contains(at));
            let follows = ends.iter().any(|end| *at == end + usize::from(tokens.is(*end, "as")));
            aliases && tokens.is_name(*at) && (qualifies || follows)
        };
        let named = (0..tokens.0.len()).filter(is_alias);
        edits.extend(named.filter_map(|at| swap(at, tables).or_else(|| swap(at, models))));

        with_ranges_replaced(sql, edits)
    }
}

/// Whether the token is the model's name in `ref "name"`, `ref('name')` or `ref('package', 'name')`.
fn is_ref(tokens: &Tokens<'_>, at: usize) -> bool {
    let start = if at > 2 && tokens.follows(at, ",") { at - 2 } else { at };
    matches!(tokens.kind(at), Some(Kind::Constant | Kind::QuotedName))
        && (tokens.follows(start, "ref")
            || (tokens.follows(start, "(") && tokens.follows(start - 1, "ref")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_names_the_model_is_put_back() {
        let names = ["sales", "orders"];
        let respelling = Respelling {
            model: names.map(str::to_owned),
            table: names.map(|name| TableName::new("main", name)),
            spelt: names.map(|name| format!("\"MAIN\".\"{}\"", name.to_uppercase())),
            bare_is_own: true,
        };
        // Each `?` is put back, and each `sales` stays.
        for sql in [
            "SELECT ?.id, 'sales', n AS sales FROM ? JOIN raw.sales ON true",
            "SELECT ?.id FROM{{ref('?')}}AS ?,main.\"?\",sales.other,all_sales",
            "SELECT sales FROM{{ref \"?\"}}? JOIN{{ref('shop','?')}}s",
            "WITH sales AS(SELECT 1)SELECT*FROM sales,`main.?`,[main].[?]",
        ] {
            let undone = respelling.undo(&sql.replace('?', "sales"), true, true);
            assert_eq!(undone, sql.replace('?', "orders"));
        }
        assert_eq!(
            respelling.undo("FROM \"MAIN\".\"SALES\"", true, true),
            "FROM \"MAIN\".\"ORDERS\""
        );
        assert_eq!(respelling.undo("FROM sales", false, true), "FROM sales");
    }
}
