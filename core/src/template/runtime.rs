//! What a template may ask of the run that renders it.

use std::collections::HashSet;
use std::sync::OnceLock;

use alluvia_abi::{Column, TableInfo, TableName};

use crate::{Result, Rows, RunReport};

/// The connector that a template is rendered for. One rendering has one connection, which is not that of its model.
pub(crate) trait Runtime {
    /// Sends some statements, and gives the result of the last.
    fn query(&self, script: &str) -> Result<Rows>;
    /// The columns of a query, each with the warehouse's name for its type. No row is read.
    fn columns_of(&self, query: &str) -> Result<Vec<Column>>;
    fn table(&self, name: &TableName) -> Result<Option<TableInfo>>;
    /// Shows the user a message.
    fn tell(&self, text: &str, is_warning: bool);
}

#[derive(Default)]
pub(crate) struct RunFacts {
    pub full_refresh: bool,
    /// The names of the run's models, and the ids of its tests.
    pub selected: HashSet<String>,
    /// What the run did, once only its last hooks are left.
    pub report: OnceLock<RunReport>,
}
