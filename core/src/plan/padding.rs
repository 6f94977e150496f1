//! Repairs a table that holds values from a `char(n)` column together with their trailing spaces.
//!
//! Adapters strip this padding when they read. A table that another tool or an earlier version filled still has it, and
//! can hold the same key with different padding (two *spellings*) if the source's column has been widened since.

use alluvia_abi::{
    Column, Condition, Expr, Identifier, Join, JoinKind, Order, Select, SqlType, TableName, Value,
};

use super::batch::{Batch, Placement, find};
use super::snapshot::{IS_CURRENT, VALID_FROM, VALID_TO, is_current};
use super::sql::{
    all, at_least, cast, choose, column, column_of, comparable, equal, filtered, limited, literal,
    named, not, select, slot, subquery, table,
};

const ROWS: &str = "padded";
const SPELLING: &str = "spelling";
const NEWEST: &str = "_alluvia_newest";
const FIRST: &str = "_alluvia_first";
const RANK: &str = "_alluvia_rank";

pub(crate) struct Padding {
    table: TableName,
    columns: Vec<Column>,
    /// Each padded column's name, and the same name quoted for the warehouse.
    padded: Vec<(Identifier, String)>,
}

/// Lists the table's text columns that are filled from a `char(n)` column in the source.
pub(crate) fn padded_columns(batch: &Batch, at_source: &[Column]) -> Vec<Identifier> {
    let pads = |column: &&Column| {
        let native = column.ty.native.as_deref().unwrap_or_default().to_lowercase();
        ["char(", "character(", "nchar(", "bpchar"].iter().any(|start| native.starts_with(start))
    };
    let stored = |source: &Column| match &find(&batch.columns, &source.name, |c| &c.incoming.name)?
        .placement
    {
        Placement::Existing(stored) if stored.ty.sql == SqlType::Text => Some(stored.name.clone()),
        _ => None,
    };
    at_source.iter().filter(pads).filter_map(stored).collect()
}

impl Padding {
    pub(crate) fn new(batch: &Batch, padded: Vec<(Identifier, String)>) -> Self {
        Self { table: batch.target.clone(), columns: batch.table_columns.clone(), padded }
    }

    pub(crate) fn any(&self) -> Select {
        let bytes = |value| comparable(value, &SqlType::Text);
        let is_padded = |(name, _): &(Identifier, String)| {
            not(Condition::Same(bytes(column(name)), bytes(self.trimmed(name))))
        };
        let filter = Condition::Any(self.padded.iter().map(is_padded).collect());
        limited(filtered(table(&self.table, ROWS), [named(literal(1), "one")], filter), 1)
    }

    /// Selects the table's rows without padding. If a key has several spellings, the newest is the one with the
    /// greatest `order`, or else the longest. The rows of the other spellings are dropped; in a snapshot they are
    /// instead closed at the time when the newest spelling first appeared.
    pub(crate) fn unpadded(
        &self,
        key: &[Identifier],
        order: Option<&Identifier>,
        snapshot: bool,
    ) -> Select {
        let values = self.columns.iter().map(|it| named(self.trimmed(&it.name), &it.name));
        let mut rows = select(table(&self.table, ROWS), values);
        if !key.iter().any(|name| self.padded.iter().any(|(padded, _)| padded == name)) {
            return rows;
        }
        let valid_from = Identifier::from(VALID_FROM);
        let newest = self.newest_spellings(key, if snapshot { Some(&valid_from) } else { order });
        let each_part = |value: &dyn Fn(&Identifier) -> Expr, first: usize| {
            let part =
                |(at, name)| Condition::Same(value(name), column_of(SPELLING, slot(first + at)));
            all(key.iter().enumerate().map(part))
        };
        let on = each_part(&|name| self.trimmed(name), key.len());
        let is_newest = each_part(&|name| self.spelt(name), 0);
        rows.joins.push(Join { kind: JoinKind::Inner, source: subquery(newest, SPELLING), on });
        if !snapshot {
            return Select { filter: Some(is_newest), ..rows };
        }
        let ends = all([is_current(ROWS), not(is_newest)]);
        for projection in &mut rows.columns {
            let is =
                |own: &str| projection.name.as_ref().is_some_and(|name| name.matches(&own.into()));
            let ended = if is(VALID_TO) {
                at_least(column_of(SPELLING, FIRST), column(VALID_FROM))
            } else if is(IS_CURRENT) {
                cast(literal(Value::Boolean(false)), SqlType::Boolean)
            } else {
                continue;
            };
            projection.expr = choose(ends.clone(), ended, projection.expr.clone());
        }
        rows
    }

    /// Selects, for each key, its newest spelling, its trimmed form, and the least `order` of that newest spelling.
    fn newest_spellings(&self, key: &[Identifier], order: Option<&Identifier>) -> Select {
        const ORDER: &str = "_alluvia_order";
        let slots = |first: usize| (first..first + key.len()).map(|at| column(slot(at)));
        let forms = key
            .iter()
            .map(|name| self.spelt(name))
            .chain(key.iter().map(|name| self.trimmed(name)));
        let forms = forms.enumerate().map(|(at, form)| named(form, slot(at)));
        let order = named(order.map_or(literal(0), column), ORDER);
        let rows = subquery(select(table(&self.table, ROWS), forms.chain([order])), "forms");

        let both = || (0..2 * key.len()).map(|at| named(column(slot(at)), slot(at)));
        let extremes = [(Expr::Max as fn(_) -> _, NEWEST), (Expr::Min, FIRST)];
        let extremes =
            extremes.map(|(extreme, name)| named(extreme(Box::new(column(ORDER))), name));
        let group_by = slots(0).chain(slots(key.len())).collect();
        let spellings = Select { group_by, ..select(rows, both().chain(extremes)) };

        let newest_first = [column(NEWEST)].into_iter().chain(slots(0));
        let newest_first = newest_first.map(|expr| Order { expr, descending: true }).collect();
        let rank = named(Expr::RowNumber(slots(key.len()).collect(), newest_first), RANK);
        let ranked = select(
            subquery(spellings, "spellings"),
            both().chain([named(column(FIRST), FIRST), rank]),
        );
        filtered(subquery(ranked, "ranked"), [], equal(column(RANK), literal(1)))
    }

    /// Reads a column. A padded one is compared by its bytes, since SQL might otherwise ignore trailing spaces.
    fn spelt(&self, name: &Identifier) -> Expr {
        match self.padded.iter().any(|(padded, _)| padded == name) {
            true => comparable(column(name), &SqlType::Text),
            false => column(name),
        }
    }

    fn trimmed(&self, name: &Identifier) -> Expr {
        match self.padded.iter().find(|(padded, _)| padded == name) {
            Some((_, quoted)) => Expr::Sql(format!("RTRIM({quoted})")),
            None => column(name),
        }
    }
}
