//! Asks a mirror's source which tables it has.

use alluvia_abi::{Catalog, Description, Identifier, Request, SourceTable, TableName};

use super::listing::Listing;
use super::subscription;
use crate::connect::{Connections, Connector};
use crate::ledger::BuiltAs;
use crate::plan::sql::STAGE_PREFIX;
use crate::project::{Mirror, is_same_table};
use crate::{Error, Result};

impl Listing<'_> {
    /// The source's tables in the schemas that the mirror names, without any that Alluvia keeps for itself.
    pub(super) fn catalog(
        &self,
        mirror: &Mirror,
        input: &Connector,
        conns: &mut Connections<'_>,
    ) -> Result<Catalog> {
        let schemas = mirror.tables.iter().map(|pattern| pattern.schema(&input.profile.schema));
        let (schemas, conn) = (schemas.collect::<Option<Vec<_>>>(), conns.get(&input.name)?);
        let mut catalog = Catalog::default();
        if input.has_feature(Description::CATALOG) {
            catalog = conn.request(&Request::Catalog { schemas })?;
        } else {
            let message = || format!("the adapter of \"{}\" cannot list its schemas", input.name);
            let schemas = schemas.ok_or_else(|| {
                Error::project(message()).with_hint("name each schema, as in sales.*")
            })?;
            for schema in std::collections::BTreeSet::from_iter(schemas) {
                let table = |name| {
                    SourceTable::new(TableName::new(&schema, name), Vec::new(), String::new())
                };
                catalog.tables.extend(conn.tables(&schema, "")?.into_iter().map(table));
            }
        }
        // A model's table does not exist before its first run, which comes before the mirror's.
        let made = self.taken.iter().filter(|it| {
            it.output == input.name && it.mirror.is_none() && BuiltAs::of(it) != BuiltAs::View
        });
        for name in made.filter_map(|model| Some(input.address(model).ok()?.table)) {
            if !catalog.tables.iter().any(|table| is_same_table(&table.name, &name)) {
                catalog.tables.push(SourceTable::new(name, Vec::new(), String::new()));
            }
        }
        let is_in = |table: &SourceTable, schema: &Identifier| {
            table.name.schema.as_ref().is_some_and(|it| it.matches(schema))
        };
        let output = self.project.connector(&self.mirror.output)?;
        catalog.tables.retain(|table| {
            let ledgers = [&input.ledger.schema, &output.ledger.schema, &"_alluvia".into()];
            let name = table.name.name.as_str().to_lowercase();
            !ledgers.iter().any(|ledger| is_in(table, ledger))
                && !name.starts_with(STAGE_PREFIX)
                && !name.starts_with("_alluvia_")
        });

        let own = output.schema_of(self.mirror);
        let is_same_database = match &catalog.database {
            Some(_) if input.name != output.name => {
                subscription::database(&output, conns)? == catalog.database
            }
            _ => {
                input.name == output.name
                    || (!input.place().is_empty() && input.place() == output.place())
            }
        };
        if is_same_database {
            if mirror.tables.iter().any(|pattern| {
                pattern.schema(&input.profile.schema).is_some_and(|it| it.matches(own))
            }) {
                let message =
                    format!("the tables of the schema {own} would be copied onto themselves");
                return Err(Error::project(message).with_hint("give the copies another schema"));
            }
            catalog.tables.retain(|table| !is_in(table, own));
        }
        Ok(catalog)
    }
}
