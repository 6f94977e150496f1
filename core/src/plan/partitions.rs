//! Gives each partition a key, and decides which partitions need to be loaded.

use alluvia_abi::{Identifier, Value};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::batch::required;
use super::built::digest;
use crate::{Result, Row, RowCounts, Rows};

/// One row of a model's partition list.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    /// A hash of the row without its watermark.
    pub key: String,
    pub values: Row,
    pub watermark: Value,
    /// A hash of the versions of the partition's files, if the store has versions. Any difference counts as a change.
    pub version: Option<String>,
    /// A hash of the sizes and modification times of the partition's files. Renaming a file does not change it.
    pub stamp: Option<String>,
    /// Whether the table has rows from this partition even though the ledger has no record of them.
    pub is_in_table: bool,
}

#[derive(Clone)]
pub(crate) struct PartitionList {
    /// The names of the columns that make up a partition's key, in lower case and sorted.
    pub columns: Vec<String>,
    pub partitions: Vec<Partition>,
    /// Whether an earlier watermark also counts as a change, as it does when a file is restored from a backup.
    pub any_change: bool,
}

/// The outcome of a partition's latest run, as the ledger stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartitionEntry {
    pub values: Vec<(Identifier, Value)>,
    pub watermark: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// A hash of the sizes and modification times of the partition's files, which identifies a renamed file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    pub run_id: String,
    pub finished_at: Value,
    /// The row counts of the partition's last successful load, if there has been one.
    pub counts: Option<RowCounts>,
    pub error: Option<String>,
    /// Set if the partition failed because it returned a `partition_by` value that belongs to another partition. It is
    /// stored so that a later run of this partition alone does not erase the other's rows.
    pub clash: Option<Clash>,
    #[serde(skip)]
    pub sequence: i64,
    /// Whether the partition's rows are missing from the table, so that it must be loaded again.
    #[serde(skip)]
    pub lost: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Clash {
    /// The `partition_by` value, as JSON.
    pub value: String,
    /// The key of the partition that returned this value first.
    pub owner: String,
}

impl PartitionList {
    /// Builds the list from a query's rows. Keys do not depend on `local_root`, so that a project's folder can move.
    pub(crate) fn new(
        rows: Rows,
        watermark: Option<&Identifier>,
        local_root: Option<&str>,
    ) -> Result<Self> {
        let watermark = watermark.map(|name| required(&rows.columns, name, "partitions_watermark"));
        let watermark = watermark.transpose()?.map(|column| column.name.clone());
        let mut identity: Vec<_> = (rows.columns.iter().enumerate())
            .filter(|(_, column)| Some(&column.name) != watermark.as_ref())
            .map(|(at, column)| (column.name.as_str().to_lowercase(), at))
            .collect();
        identity.sort();

        let mut partitions = IndexMap::<_, Partition>::new();
        for values in rows.into_named() {
            let key = digest(identity.iter().flat_map(|(name, at)| {
                let text = values.0[*at].1.to_json();
                [name.clone(), local_root.map_or(text.clone(), |root| text.replace(root, ""))]
            }));
            let mark = watermark.as_ref().and_then(|name| values.get(name.as_str()));
            let watermark = mark.cloned().unwrap_or(Value::Null);
            if partitions.get(&key).is_none_or(|first| advanced(&watermark, &first.watermark)) {
                let (version, stamp, is_in_table) = (None, None, false);
                partitions.insert(
                    key.clone(),
                    Partition { key, values, watermark, version, stamp, is_in_table },
                );
            }
        }
        let columns = identity.into_iter().map(|(name, _)| name).collect();
        Ok(Self { columns, partitions: partitions.into_values().collect(), any_change: false })
    }

    /// Whether a partition must be loaded: it is new, it failed, its rows were lost, or its watermark or version moved.
    pub(crate) fn is_due(&self, partition: &Partition, entry: Option<&PartitionEntry>) -> bool {
        entry.is_none_or(|entry| {
            // Only the source knows how its texts are ordered, so we treat any different text as a later one.
            let any_change = self.any_change || matches!(partition.watermark, Value::Text(_));
            entry.error.is_some()
                || entry.lost
                || advanced(&partition.watermark, &entry.watermark)
                || (any_change && advanced(&entry.watermark, &partition.watermark))
                || matches!((&partition.version, &entry.version), (Some(new), Some(old)) if new != old)
        })
    }
}

fn advanced(new: &Value, old: &Value) -> bool {
    !new.is_null() && new.compare(old).map_or(new.to_json() != old.to_json(), |order| order.is_gt())
}

#[cfg(test)]
mod tests {
    use alluvia_abi::{Column, SqlType};

    use super::*;

    fn list(names: [&str; 3], rows: &[[Value; 3]]) -> PartitionList {
        let columns = names.map(|name| Column::new(name, SqlType::Text)).to_vec();
        let rows = Rows { columns, values: rows.iter().map(|row| row.to_vec()).collect() };
        PartitionList::new(rows, Some(&"at".into()), None).unwrap()
    }

    #[test]
    fn a_key_ignores_the_watermark_and_the_order_and_case_of_columns() {
        let one = list(["a", "b", "at"], &[["x".into(), 1.into(), 5.into()]]);
        let other = list(["AT", "B", "A"], &[[6.into(), 1.into(), "x".into()]]);
        assert_eq!(one.partitions[0].key, other.partitions[0].key);
    }

    #[test]
    fn null_and_its_name_are_different_partitions_and_a_repeat_is_one() {
        let row = |value: Value, at: i64| [value, 1.into(), at.into()];
        let list = list(
            ["a", "b", "at"],
            &[row(Value::Null, 1), row("null".into(), 1), row(Value::Null, 2)],
        );
        let marks: Vec<_> = list.partitions.iter().map(|p| p.watermark.clone()).collect();
        assert_eq!(marks, [2.into(), 1.into()]);
    }
}
