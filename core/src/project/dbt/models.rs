//! Makes a [`Model`] of each resource that has a table or a view, by the same rules as for any other format.

use std::collections::BTreeSet;

use alluvia_abi::Identifier;
use serde_json::{Map, Value as Json};

use super::{Profile, Seed, config, connector, entries, flag, items, strategy, text, texts};
use crate::project::build::{self, Context};
use crate::project::discover::Reader;
use crate::project::freshness::is_age_limit;
use crate::project::node::Node;
use crate::project::settings::{Format, Settings};
use crate::project::{
    ConnectorConfig, Files, Hook, Materialization, Model, ModelTest, Role, TestCheck, fingerprint,
    invalid,
};
use crate::template::dbt::{Binding, Dialect, Kind, Resource, quoted};
use crate::template::{Macros, Template};
use crate::{Result, Warning};

/// Alluvia's own settings, which a model may have in its config or under `meta`.
const OUR_KEYS: [&str; 12] = [
    "connector",
    "output_connector",
    "follow",
    "change_mode",
    "layout",
    "session",
    "output_session",
    "timeout",
    "retry",
    "refresh",
    "verify_ignore",
    "cursor",
];

/// Settings that decide no row, and that are not applied unless the adapter lists them in its conventions.
const NOT_APPLIED: [&str; 14] = [
    "persist_docs",
    "unlogged",
    "transient",
    "secure",
    "copy_grants",
    "query_tag",
    "snowflake_warehouse",
    "labels",
    "kms_key_name",
    "priority",
    "require_partition_filter",
    "partition_expiration_days",
    "bind",
    "file_format",
];

pub(super) fn add(
    dialect: &mut Dialect,
    profile: &Profile,
    reader: &mut Reader<'_>,
    files: &mut Files,
) -> Result<()> {
    let driver = dialect.settings.driver.clone();
    let mut own = reader.connectors.config(&driver, &reader.renderer)?;
    // A connector of that name in alluvia.yaml adds keys to the profile's.
    let added = std::mem::replace(&mut own.keys, connector::keys(profile, &mut reader.warnings));
    if own.location.replace(profile.location.clone()).is_some() {
        own.keys.extend(added.into_iter().filter(|(key, _)| key != "path"));
    }
    let mut not_applied = BTreeSet::new();
    for at in 0..dialect.catalog.resources.len() {
        let resource = &dialect.catalog.resources[at];
        if !resource.is_built() {
            continue;
        }
        let is_set = |key: &&str| {
            resource
                .config
                .get(*key)
                .is_some_and(|it| entries(it).count() > 0 || !(it.is_object() || it.is_null()))
        };
        let is_unknown = |key: &&str| !dialect.conventions.configs.iter().any(|own| own == key);
        not_applied.extend(NOT_APPLIED.into_iter().filter(is_set).filter(is_unknown));
        let maker = Maker { dialect, resource, at };
        match resource.problem.clone().map_or_else(|| maker.model(&own, reader), Err) {
            Ok(model) => files.models.push(model),
            Err(problem) => {
                let why = format!("`{}` cannot be built: {}", resource.own_name, problem.message());
                reader.warnings.push(Warning::new(why, problem.location().cloned()));
                let mut model =
                    Model::new(&resource.own_name, &driver, maker.query(), Materialization::View);
                maker.finish(&mut model);
                model.problem = Some(problem.clone());
                files.models.push(model);
                dialect.catalog.resources[at].problem = Some(problem);
            }
        }
    }
    if !not_applied.is_empty() {
        let why = format!(
            "these settings decide no row, and are not applied: {}",
            Vec::from_iter(not_applied).join(", ")
        );
        reader.warnings.push(Warning::new(why, None));
    }
    reader.connectors.given.insert(driver, own);
    Ok(())
}

pub(super) fn script(at: usize, resource: &Resource, text: &str) -> Template {
    Template::dbt(
        text,
        resource.location.clone(),
        Binding { resource: at, is_query: false, has_incremental_condition: false },
    )
}

pub(super) fn query(at: usize, resource: &Resource) -> Template {
    let has_incremental_condition = resource.has_incremental_condition;
    let text = &resource.code;
    if resource.kind == Kind::Seed {
        return Template::plain("SELECT * FROM seed", resource.location.clone());
    }
    Template::dbt(
        text,
        resource.location.clone(),
        Binding { resource: at, is_query: true, has_incremental_condition },
    )
}

struct Maker<'a> {
    dialect: &'a Dialect,
    resource: &'a Resource,
    at: usize,
}

impl Maker<'_> {
    fn query(&self) -> Template {
        query(self.at, self.resource)
    }

    fn model(&self, own: &ConnectorConfig, reader: &mut Reader<'_>) -> Result<Model> {
        let Self { dialect, resource, .. } = *self;
        let default_connector = &self.connector(own, reader)?;
        let mut header = strategy::settings(resource, dialect, &mut reader.warnings)?;
        header.extend(
            OUR_KEYS
                .into_iter()
                .filter_map(|key| Some((key.to_owned(), resource.setting(key)?.clone()))),
        );
        // Such a model cannot be a view, which it is only by default.
        let needs_table =
            ["connector", "output_connector", "follow"].iter().any(|key| header.contains_key(*key));
        if needs_table && resource.property("unrendered_config").get("materialized").is_none() {
            header.shift_remove("materialized");
        }
        if header.contains_key("follow") {
            header.retain(|key, _| OUR_KEYS.contains(&key.as_str()) || key == "materialized");
        }

        let limits = [
            resource.config.get("freshness"),
            resource.config.get("meta").and_then(|it| it.get("freshness")),
        ];
        let limit = limits.into_iter().flatten().find(|it| is_age_limit(it));
        header.extend(limit.map(|limit| ("freshness".to_owned(), limit.clone())));

        let is_view = header.get("materialized").is_some_and(|kind| kind == "view");
        let of_the_warehouse = self.warehouse_settings(default_connector, is_view)?;

        let (name, location) = (resource.own_name.clone(), resource.location.clone());
        let mut settings = Settings::new(
            name,
            location,
            &reader.renderer,
            &reader.manifest.settings.location,
            &mut reader.warnings,
        );
        settings.format = Format::Header;
        of_the_warehouse.into_iter().chain(header).for_each(|(key, value)| {
            settings.set(&key, &Node::from_json(&key, value, &resource.location))
        });
        let context = Context {
            default_connector,
            is_source: false,
            snapshots_by_time: false,
            reads_files: &|_| false,
        };
        let mut model = build::model(settings, Some(self.query()), &context)?;
        strategy::loosen(&mut model, resource, dialect)?;
        if resource.kind == Kind::Seed {
            model.seed = Some(Seed::of(resource, dialect)?.into());
        }
        self.add_hooks(&mut model);
        self.add_constraints(&mut model);
        self.finish(&mut model);
        Ok(model)
    }

    /// The `layout` and the sessions that the configs of the target's warehouse ask for, as far as the model uses its
    /// connector. The model's own settings of those names are merged over them.
    fn warehouse_settings(&self, connector: &str, is_view: bool) -> Result<Header> {
        let Self { dialect, resource, .. } = *self;
        let layout = if is_view { "alluvia_view_layout" } else { "alluvia_layout" };
        let uses = |side| resource.setting(side).is_none_or(|named| named == connector);
        let (runs_query, has_table) = (uses("connector"), uses("output_connector"));
        let mut settings = Header::new();
        for (key, name, applies) in [
            ("layout", layout, has_table),
            ("session", "alluvia_session", runs_query),
            ("output_session", "alluvia_session", has_table && !runs_query),
        ] {
            if applies {
                let asked = dialect.call(resource, name, &[resource.config.clone().into()])?;
                let set = entries(&asked).filter(|(_, it)| !it.is_null());
                settings.insert(key.to_owned(), set.map(|(key, it)| (key, it.clone())).collect());
            }
        }
        Ok(settings)
    }

    /// The name of the connector for the resource's database. One in another database gets a connector of its own.
    fn connector(&self, own: &ConnectorConfig, reader: &mut Reader<'_>) -> Result<String> {
        let (driver, usual) =
            (&self.dialect.settings.driver, text(&self.dialect.settings.target["database"]));
        let database = self.resource.place.parts[0].as_ref();
        let Some(database) = database
            .filter(|it| !usual.as_ref().is_some_and(|usual| usual.eq_ignore_ascii_case(it)))
        else {
            return Ok(driver.clone());
        };
        let key = connector::database_key(driver).ok_or_else(|| {
            invalid(&self.resource.location, format!("a table in another database than the target's, `{database}`, is not supported on {driver}"))
                .with_hint("declare a connector for it in alluvia.yaml, and name that as `output_connector`")
        })?;
        let (name, mut other) = (format!("{driver}.{database}"), own.clone());
        other.keys.insert(key.to_owned(), database.as_str().into());
        reader.connectors.given.insert(name.clone(), other);
        Ok(name)
    }

    fn add_hooks(&self, model: &mut Model) {
        let hook = |sql: &str, connector: &String| Hook {
            sql: script(self.at, self.resource, sql),
            connector: connector.clone(),
        };
        model
            .pre_hooks
            .extend(config::hooks(self.resource, "pre-hook").map(|sql| hook(sql, &model.output)));
        model
            .pre_hooks
            .extend(self.resource.configured("sql_header").map(|sql| hook(sql, &model.input)));
        if entries(&self.resource.config["grants"]).count() > 0 {
            model.post_hooks.push(hook("{{ alluvia_grants() }}", &model.output));
        }
        model
            .post_hooks
            .extend(config::hooks(self.resource, "post-hook").map(|sql| hook(sql, &model.output)));
    }

    /// A contract's constraints become tests, which run before the commit.
    fn add_constraints(&self, model: &mut Model) {
        let (resource, conventions) = (self.resource, &self.dialect.conventions);
        if !resource.has_contract() || model.is_view() {
            return;
        }
        let of_columns = entries(resource.property("columns")).flat_map(|(name, column)| {
            let name = if column["quote"] == true {
                quoted(name, &conventions.quotes)
            } else {
                name.clone()
            };
            items(&column["constraints"]).iter().map(move |it| (it, vec![name.clone()]))
        });
        let of_model =
            items(resource.property("constraints")).iter().map(|it| (it, texts(&it["columns"])));
        for (constraint, columns) in of_columns.chain(of_model) {
            let (kind, listed) =
                (constraint["type"].as_str().unwrap_or_default(), columns.join(", "));
            let (filled, sql) =
                (columns.join(" is not null and ") + " is not null", |text: String| {
                    script(self.at, resource, &text)
                });
            let is_enforced = |kinds: &[&str]| {
                kinds.contains(&kind) && conventions.constraints.iter().any(|own| own == kind)
            };
            let repeats = format!(
                "select {listed} from {{{{ this }}}} where {filled} group by {listed} having count(*) > 1"
            );
            let checks = [
                is_enforced(&["not_null", "primary_key"]).then(|| TestCheck::Assert(sql(filled))),
                is_enforced(&["unique", "primary_key"]).then(|| TestCheck::Sql(sql(repeats))),
                text(&constraint["expression"])
                    .filter(|_| is_enforced(&["check"]))
                    .map(|it| TestCheck::Assert(sql(it))),
            ];
            let name = format!("{kind} {listed}").trim().to_owned();
            model.tests.extend(checks.into_iter().flatten().map(|check| ModelTest {
                name: name.clone(),
                check,
                warn: false,
            }));
        }
    }

    /// Gives a model its table, and what else even one that cannot be built has.
    fn finish(&self, model: &mut Model) {
        let Self { dialect, resource, .. } = *self;
        let [database, schema, table] = [0, 1, 2].map(|at| {
            let name = resource.place.parts[at].as_ref()?;
            let is_folded =
                !resource.place.is_quoted[at] && dialect.conventions.folds_to_lower_case;
            Some(Identifier::from(if is_folded { name.to_lowercase() } else { name.clone() }))
        });
        // On another connector, the target's schema stands for that connector's own.
        let is_usual = resource.place.parts[1] == text(&dialect.settings.target["schema"]);
        model.schema =
            schema.filter(|_| !is_usual || resource.setting("output_connector").is_none());
        (model.database, model.table) =
            (database, table.unwrap_or_else(|| resource.name.as_str().into()));
        model.tags = resource.tags().into_iter().map(str::to_owned).collect();
        model.role = match resource.kind {
            Kind::Seed => Role::Seed,
            Kind::Snapshot => Role::Snapshot,
            _ => Role::Model,
        };
        model.is_shared = true;
        model.full_refresh = resource.config.get("full_refresh").and_then(flag);
        model.fingerprint = fingerprint::of(model, &Macros::default(), None);
    }
}

pub(super) type Header = Map<String, Json>;
