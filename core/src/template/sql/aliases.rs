//! Finds which of a query's columns are those of its source, perhaps under another name.

use alluvia_abi::Identifier;

use super::Tokens;

/// Each alias, with the column that it renames if it does no more than that.
pub(crate) struct Aliases(Vec<(Identifier, Option<Identifier>)>);

impl Aliases {
    pub(crate) fn of(sql: &str) -> Self {
        let tokens = Tokens::new(sql);
        let name = |at: usize| tokens.0[at].text.trim_matches('"').replace("\"\"", "\"").into();
        // Within a cast, it is a type that follows `AS`.
        let (mut casts, mut aliases) = (Vec::new(), Vec::new());
        for at in 0..tokens.0.len() {
            if tokens.is(at, "(") {
                casts.push(tokens.follows(at, "cast try_cast"));
            } else if tokens.is(at, ")") {
                casts.pop();
            } else if tokens.is_name(at) && casts.last() != Some(&true) {
                // `AS` may be left out.
                let is_bare = tokens.is(at + 1, ", from")
                    && !tokens.follows(at, "select distinct all not from as by on and or is like")
                    && at > 0
                    && tokens.is_name(at - 1);
                let back = match () {
                    () if tokens.follows(at, "as") => 2,
                    () if is_bare || (tokens.follows(at, ")") && tokens.is(at + 1, ", from")) => 1,
                    () => continue,
                };
                let renamed = at.checked_sub(back).filter(|column| tokens.is_name(*column)).filter(
                    |column| {
                        let start = if tokens.follows(*column, ".") {
                            column.saturating_sub(2)
                        } else {
                            *column
                        };
                        tokens.follows(start, "select distinct , (")
                    },
                );
                aliases.push((name(at), renamed.map(name)));
            }
        }
        Self(aliases)
    }

    /// The source's column behind a column of the result, or `None` if the query computes it.
    pub(crate) fn source_of(&self, column: &Identifier) -> Option<Identifier> {
        let named = |name: &Identifier| {
            self.0.iter().filter(|(alias, _)| alias.matches(name)).collect::<Vec<_>>()
        };
        let is_computed =
            |name: &Identifier| named(name).iter().any(|(_, renamed)| renamed.is_none());
        let source = named(column).first().map_or(Some(column), |(_, renamed)| renamed.as_ref())?;
        (!is_computed(column) && !is_computed(source)).then(|| source.clone())
    }
}
