//! What follows from a model's definition about the way that its rows are stored.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::{Materialization, Model, Removal, Role, Strategy, UpdateColumns};
use crate::template::Renderer;

static WRITES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)\b(delete|insert|update|merge|truncate|call|copy)\b").ok());

impl Model {
    /// How a batch is written. The partitions of a model that is not incremental are appended.
    pub(crate) fn strategy(&self) -> &Strategy {
        self.incremental().map_or(&Strategy::Append, |incremental| &incremental.strategy)
    }

    /// Whether another model could not have this name, with its table in the default schema of this connector.
    pub(super) fn is_named_or_writes(&self, name: &str, connector: &str) -> bool {
        // Only the warehouse knows whether a schema is the default one.
        self.name.to_lowercase() == name.to_lowercase()
            || (self.output == connector && self.table.matches(&name.into()))
    }

    /// Whether it is the mirror that `alluvia copy` makes, or one of its tables.
    pub(crate) fn is_copy(&self) -> bool {
        self.mirror().is_some_and(|mirror| mirror.is_copy)
    }

    pub(crate) fn is_view(&self) -> bool {
        matches!(self.materialization, Materialization::View)
    }

    /// Whether `--start` and `--end` make it read a range again.
    pub(crate) fn takes_range(&self) -> bool {
        let is_keyed =
            self.strategy().key().is_some() && !self.is_snapshot() && self.mirror.is_none();
        self.batches.is_some() || (self.cursor().is_some() && is_keyed)
    }

    /// Whether it picks its new rows by its own state or cursor, and so cannot see what became of old ones.
    pub(crate) fn may_go_stale(&self, renderer: &Renderer) -> bool {
        let has_own_way = self.follow.is_some()
            || self.batches.is_some()
            || self.mirror.is_some()
            || self.is_snapshot();
        let filters = || {
            self.cursor().is_some()
                || self.state_query().is_some()
                || renderer.has_incremental_condition(&self.sql)
        };
        self.incremental().is_some() && !has_own_way && filters()
    }

    /// Whether its table holds a history that no rebuild could bring back.
    pub(crate) fn is_snapshot(&self) -> bool {
        self.has_version_columns() || self.role == Role::Snapshot
    }

    /// Whether its strategy adds `_valid_from` and the other columns of a snapshot.
    pub(crate) fn has_version_columns(&self) -> bool {
        matches!(self.strategy(), Strategy::Snapshot(_))
    }

    /// What `ls` and `--resource-type` call it.
    pub(crate) fn resource_type(&self) -> &'static str {
        match self.role {
            Role::Seed => "seed",
            _ if self.is_snapshot() => "snapshot",
            _ => "model",
        }
    }

    /// Whether a row whose key is gone stays in the table, with the time at which that was seen.
    pub(crate) fn marks_deletes(&self) -> bool {
        self.deletes().is_some_and(|deletes| deletes.removal == Removal::Mark)
    }

    /// Whether each row records the partition that it came from.
    pub(crate) fn marks_partitions(&self) -> bool {
        let by_marker =
            matches!(self.strategy(), Strategy::Append | Strategy::PartitionOverwrite { by: None });
        by_marker && self.partitions.is_some() && self.incremental().is_some()
    }

    /// Whether a hook may change the table's rows, in which case their number proves nothing.
    pub(crate) fn hooks_write(&self) -> bool {
        let mut on_output = self.hooks().filter(|hook| hook.connector == self.output);
        on_output.any(|hook| WRITES.as_ref().is_some_and(|writes| writes.is_match(hook.sql.text())))
    }

    /// Whether each row of a batch ends up in the table as it is.
    pub(crate) fn stores_rows_as_given(&self) -> bool {
        let is_cursor = |name| self.cursor().is_some_and(|cursor| cursor.column.matches(name));
        !self.hooks_write()
            && self.deletes().is_none()
            && match self.strategy() {
                Strategy::Merge(merge) => {
                    merge.update == UpdateColumns::All
                        && merge.delete_when.is_none()
                        && merge.latest_by.as_ref().is_none_or(is_cursor)
                }
                Strategy::Snapshot(_) => false,
                _ => true,
            }
    }
}
