//! Reads how the rows that a query gives follow from those that it reads.

use std::collections::BTreeSet;

use super::tables::source_positions;
use super::{Kind, Tokens};

pub(super) const AGGREGATES: &str = "count count_if countif count_big sum avg mean min max median mode any_value first last arbitrary \
    arg_min arg_max min_by max_by array_agg list string_agg listagg group_concat json_agg jsonb_agg collect_list collect_set \
    bool_and bool_or every logical_and logical_or bit_and bit_or bit_xor product stddev stddev_pop stddev_samp variance var_pop \
    var_samp corr quantile quantile_cont quantile_disc percentile_cont percentile_disc approx_count_distinct";

/// Whether the clause that starts here leaves rows out by their number.
fn is_limit(tokens: &Tokens<'_>, at: usize) -> bool {
    let has_number = tokens.kind(at + 1) == Some(Kind::Constant) || tokens.is(at + 1, "(");
    let is_clause = (tokens.is(at, "limit offset") && has_number)
        || (tokens.is(at, "top") && tokens.follows(at, "select distinct all") && has_number)
        || (tokens.is(at, "fetch") && tokens.is(at + 1, "first next"))
        || (tokens.is(at, "sample") && (tokens.follows(at, "using") || has_number))
        || tokens.is(at, "tablesample");
    is_clause && !tokens.follows(at, ". [")
}

/// Whether a query keeps only so many of its result's rows.
pub(crate) fn limits_result(sql: &str) -> bool {
    let tokens = Tokens::new(sql);
    let (depths, last) = (tokens.depths(), tokens.0.len().saturating_sub(1));
    // The result is often that of the CTE which the query's last words name.
    let is_result = |at: &usize| {
        tokens.follows(last, "from")
            && tokens.name(*at) == tokens.name(last)
            && tokens.is(at + 1, "as")
            && tokens.is(at + 2, "(")
    };
    let body = (0..last)
        .filter(|at| depths[*at] == 0)
        .find(is_result)
        .map_or(0..0, |at| at + 3..(at + 3..last).find(|end| depths[*end] == 0).unwrap_or(last));
    (0..depths.len())
        .any(|at| depths[at] == usize::from(body.contains(&at)) && is_limit(&tokens, at))
}

/// What keeps a query from working on one table row by row, as the object of "it has". `None` means that it does.
pub(crate) fn not_row_by_row(sql: &str) -> Option<&'static str> {
    let tokens = Tokens::new(sql);
    let depths = tokens.depths();
    // The clause that each open bracket is in, since a comma joins only in FROM.
    let mut in_from = vec![false; depths.len() + 2];
    for (at, depth) in
        depths.iter().copied().enumerate().filter(|(at, _)| !tokens.follows(*at, "."))
    {
        let (is, calls) = (|words| tokens.is(at, words), tokens.is(at + 1, "("));
        let before_brackets = (0..at).rfind(|earlier| !tokens.is(*earlier, "("));
        let is_subquery = is("select from with")
            && tokens.follows(at, "(")
            && before_brackets.is_some_and(|it| !tokens.is(it, "as materialized from"));
        let why = match () {
            () if is("join lateral apply") || (is(",") && in_from[depth]) => "a join",
            () if is("having")
                || (is("group") && tokens.is(at + 1, "by"))
                || (is(AGGREGATES) && calls) =>
            {
                "an aggregate"
            }
            () if is("over qualify") => "a window",
            () if is("distinct") && !tokens.is(at + 1, "from") => "DISTINCT",
            () if is_limit(&tokens, at) => "a limit",
            () if is("union intersect minus") || (is("except") && !tokens.follows(at, "*")) => {
                "a set operation"
            }
            () if is("pivot unpivot recursive connect match_recognize") => {
                "a clause that combines rows"
            }
            () if is_subquery => "a subquery",
            () => {
                in_from[depth] =
                    tokens.is_from(at) || (in_from[depth] && !is("select where order"));
                in_from[depth + 1] = false;
                continue;
            }
        };
        return Some(why);
    }
    (source_positions(&tokens).len() != 1).then_some("more or less than one table")
}

/// Some columns of a table or a view, among other names.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Wanted {
    /// In lower case.
    names: BTreeSet<String>,
    /// The SQL that they were found in, in lower case. Each dialect has its own ways to write a name that is not one word.
    texts: BTreeSet<String>,
    /// The names before a dot that are those of tables, and may be those of columns too.
    qualifiers: BTreeSet<String>,
    all: bool,
}

impl Wanted {
    pub(crate) fn has(&self, column: &str) -> bool {
        let name = column.to_lowercase();
        let is_one_word = Tokens::new(&name)
            .0
            .first()
            .is_some_and(|token| token.kind == Kind::Word && token.text == name);
        self.all
            || self.names.contains(&name)
            || self.qualifiers.contains(&name)
            || (!is_one_word && self.texts.iter().any(|text| text.contains(&name)))
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.names.extend(more.names);
        self.texts.extend(more.texts);
        self.qualifiers.extend(more.qualifiers);
        self.all |= more.all;
    }

    /// At least the columns that an expression reads of a table with this alias.
    pub(crate) fn by(expression: &str, alias: &str) -> Self {
        let (tokens, mut wanted) = (Tokens::new(expression), Self::default());
        wanted.add_read(&tokens, 0..tokens.0.len(), &[alias.to_lowercase()].into());
        wanted.texts.insert(expression.to_lowercase());
        wanted
    }

    /// At least the columns of its table on which a row-by-row view's filter and these of its columns depend.
    pub(crate) fn through(mut self, view: &str) -> Self {
        let tokens = Tokens::new(view);
        let depths = tokens.depths();
        let (mut items, mut always, mut relations) = (Vec::new(), Vec::new(), BTreeSet::new());
        for start in 0..depths.len() {
            let ends = |at: &usize| {
                let is_next = tokens.is_from(*at) || tokens.is(*at, "select where order");
                depths[*at] < depths[start] || (depths[*at] == depths[start] && is_next)
            };
            let clause = || Vec::from_iter((start + 1..depths.len()).take_while(|at| !ends(at)));
            if tokens.is(start, "select") {
                let clause = clause();
                let list = clause.split(|at| depths[*at] == depths[start] && tokens.is(*at, ","));
                items.extend(list.map(<[usize]>::to_vec));
            } else if tokens.is(start, "where") {
                always.extend(clause());
            } else if tokens.is_from(start) && !is_in_call(&tokens, &depths, start) {
                let own: Vec<_> =
                    clause().into_iter().filter(|at| depths[*at] == depths[start]).collect();
                // A list of names after an alias renames columns by their places.
                self.all |= own.iter().any(|at| tokens.is_name(*at) && tokens.is(at + 1, "("));
                relations.extend(
                    own.iter()
                        .filter(|at| !tokens.is(**at, "as") && !tokens.is(*at + 1, "."))
                        .map(|at| tokens.name(*at)),
                );
            }
            self.all |= tokens.is(start + 1, "(")
                && (tokens.is(start, "columns") || is_cte(&tokens, &depths, start));
        }
        // An item that spreads a struct gives columns which it does not name.
        let spreads = |at: &usize| {
            let is_star = tokens.is(at + 1, ".")
                && tokens.is(at + 2, "*")
                && !relations.contains(&tokens.name(*at));
            is_star || tokens.is(*at, "unnest inline")
        };
        always.extend(items.extract_if(.., |item| item.iter().any(spreads)).flatten());
        self.add_read(&tokens, always, &relations);
        self.texts.insert(view.to_lowercase());
        // Any name in an item may be its alias, so no dialect's way to give one needs to be known.
        loop {
            let is_wanted = |item: &Vec<usize>| {
                item.iter().any(|at| {
                    tokens.kind(*at) != Some(Kind::Symbol)
                        && self.names.contains(tokens.name(*at).trim_matches('\''))
                })
            };
            let Some(at) = items.iter().position(is_wanted) else { return self };
            self.add_read(&tokens, items.swap_remove(at), &relations);
        }
    }

    /// Adds the names among some tokens. A relation's own name, or its `*` within a call, stands for its whole row.
    fn add_read(
        &mut self,
        tokens: &Tokens<'_>,
        places: impl IntoIterator<Item = usize>,
        relations: &BTreeSet<String>,
    ) {
        for at in places {
            let (name, qualifies) = (tokens.name(at), tokens.is(at + 1, "."));
            self.all |= tokens.is(at, "*") && tokens.follows(at, "( .") && tokens.is(at + 1, ")");
            // These name a column by its place.
            self.all |= tokens.is(at, "#") || name.starts_with('$');
            if tokens.is_name(at) && !tokens.is(at, "as") && !tokens.is(at + 1, "(") {
                let is_relation =
                    relations.contains(&name) && !tokens.follows(at, ". as from join");
                self.all |= is_relation && !qualifies;
                if is_relation && qualifies {
                    self.qualifiers.insert(name);
                } else {
                    self.names.extend(
                        name.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned),
                    );
                    self.names.insert(name);
                }
            }
        }
    }
}

/// Whether the FROM at `at` belongs to a call such as `extract`.
fn is_in_call(tokens: &Tokens<'_>, depths: &[usize], at: usize) -> bool {
    let open = (0..at).rfind(|earlier| depths[*earlier] < depths[at]);
    open.is_some_and(|open| !tokens.is(open + 1, "select from with"))
}

/// Whether the name at `at` and the brackets after it are those of a CTE that lists its columns.
fn is_cte(tokens: &Tokens<'_>, depths: &[usize], at: usize) -> bool {
    let close = (at + 2..depths.len()).find(|next| depths[*next] == depths[at]);
    tokens.follows(at, "with ,")
        && close.is_some_and(|close| {
            tokens.is(close + 1, "as") && tokens.is(close + 2, "( materialized not")
        })
}
