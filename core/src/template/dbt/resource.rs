//! The things that a dbt project defines, as far as templates can see them.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use crate::{Error, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Model,
    Seed,
    Snapshot,
    Source,
    Test,
    UnitTest,
    Analysis,
    /// A hook at the start or the end of a run.
    Operation,
    Exposure,
    Metric,
    SemanticModel,
    SavedQuery,
}

impl Kind {
    pub(crate) const NAMED: [(&'static str, Self); 12] = [
        ("model", Self::Model),
        ("seed", Self::Seed),
        ("snapshot", Self::Snapshot),
        ("source", Self::Source),
        ("test", Self::Test),
        ("unit_test", Self::UnitTest),
        ("analysis", Self::Analysis),
        ("operation", Self::Operation),
        ("exposure", Self::Exposure),
        ("metric", Self::Metric),
        ("semantic_model", Self::SemanticModel),
        ("saved_query", Self::SavedQuery),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// Whether `ref` can name it.
    pub(crate) fn is_referable(self) -> bool {
        matches!(self, Self::Model | Self::Seed | Self::Snapshot)
    }

    pub(crate) fn is_test(self) -> bool {
        matches!(self, Self::Test | Self::UnitTest)
    }

    /// The part of `graph`, and of a manifest, that lists it.
    pub(crate) fn section(self) -> &'static str {
        match self {
            Self::Source => "sources",
            Self::UnitTest => "unit_tests",
            Self::Exposure => "exposures",
            Self::Metric => "metrics",
            Self::SemanticModel => "semantic_models",
            Self::SavedQuery => "saved_queries",
            _ => "nodes",
        }
    }
}

/// A call of `ref` or `source`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    Ref { package: Option<String>, name: String, version: Option<String> },
    Source { source: String, table: String },
}

impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Source { source, table } => write!(f, "source('{source}', '{table}')"),
            Self::Ref { package, name, version } => {
                let package = package.as_ref().map(|it| format!("'{it}', ")).unwrap_or_default();
                let version = version.as_ref().map(|it| format!(", v={it}")).unwrap_or_default();
                write!(f, "ref({package}'{name}'{version})")
            }
        }
    }
}

/// Where a table is, and how its name is written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    /// The database, the schema and the table's own name.
    pub parts: [Option<String>; 3],
    pub is_quoted: [bool; 3],
    /// SQL that stands for it instead, such as a call that reads a file.
    pub sql: Option<String>,
}

impl Place {
    pub(crate) fn spelt(&self, quotes: &[String; 2]) -> String {
        let parts = self.parts.iter().zip(self.is_quoted).filter_map(|(part, is_quoted)| {
            part.as_ref().map(|part| if is_quoted { quoted(part, quotes) } else { part.clone() })
        });
        self.sql.clone().unwrap_or_else(|| Vec::from_iter(parts).join("."))
    }
}

pub(crate) fn quoted(name: &str, [open, close]: &[String; 2]) -> String {
    format!("{open}{}{close}", name.replace(close, &close.repeat(2)))
}

#[derive(Clone)]
pub(crate) struct Resource {
    pub kind: Kind,
    /// dbt's `unique_id`.
    pub id: String,
    pub package: String,
    pub name: String,
    pub fqn: Vec<String>,
    /// Its template.
    pub code: String,
    pub location: Location,
    pub config: Map<String, Json>,
    /// The other fields of its entry in `graph`.
    pub properties: Map<String, Json>,
    pub place: Place,
    /// What it refers to, by their places in the [`Catalog`].
    pub parents: Vec<usize>,
    /// The name of the model or the test that it becomes.
    pub own_name: String,
    pub has_incremental_condition: bool,
    /// Why it cannot be built. That fails it alone.
    pub problem: Option<Error>,
}

impl Resource {
    pub(crate) fn new(kind: Kind, package: &str, name: &str, location: Location) -> Self {
        Self {
            kind,
            id: format!("{}.{package}.{name}", kind.name()),
            package: package.to_owned(),
            name: name.to_owned(),
            fqn: vec![package.to_owned(), name.to_owned()],
            code: String::new(),
            location,
            config: Map::new(),
            properties: Map::new(),
            place: Place::default(),
            parents: Vec::new(),
            own_name: name.to_owned(),
            has_incremental_condition: false,
            problem: None,
        }
    }

    /// A setting that is not null. dbt tolerates unknown ones only under `meta`, so that is searched too.
    pub(crate) fn setting(&self, key: &str) -> Option<&Json> {
        let own = self.config.get(key).filter(|value| !value.is_null());
        own.or_else(|| self.config.get("meta")?.get(key).filter(|value| !value.is_null()))
    }

    pub(crate) fn configured(&self, key: &str) -> Option<&str> {
        self.config.get(key)?.as_str()
    }

    pub(crate) fn property(&self, key: &str) -> &Json {
        self.properties.get(key).unwrap_or(&Json::Null)
    }

    pub(crate) fn is_ephemeral(&self) -> bool {
        self.kind == Kind::Model && self.configured("materialized") == Some("ephemeral")
    }

    pub(crate) fn has_contract(&self) -> bool {
        self.config.get("contract").is_some_and(|contract| contract["enforced"] == true)
    }

    /// Whether it has a table or a view.
    pub(crate) fn is_built(&self) -> bool {
        self.kind.is_referable() && !self.is_ephemeral()
    }

    pub(crate) fn tags(&self) -> Vec<&str> {
        let lists = [self.config.get("tags"), self.properties.get("tags")];
        let tags = lists.into_iter().flatten().filter_map(Json::as_array).flatten();
        indexmap::IndexSet::<&str>::from_iter(tags.filter_map(Json::as_str)).into_iter().collect()
    }

    pub(crate) fn to_json(&self, quotes: &[String; 2]) -> Json {
        let [database, schema, table] = &self.place.parts;
        let is_a_table = self.is_built() || self.kind == Kind::Source;
        let mut entry = json!({
            "unique_id": self.id,
            "resource_type": self.kind.name(),
            "package_name": self.package,
            "name": self.name,
            "fqn": self.fqn,
            "database": database,
            "schema": schema,
            "relation_name": is_a_table.then(|| self.place.spelt(quotes)),
            "config": self.config,
            "description": "",
            "meta": self.config.get("meta").cloned().unwrap_or_else(|| json!({})),
            "group": self.config.get("group"),
        });
        entry[if self.kind == Kind::Source { "identifier" } else { "alias" }] = json!(table);
        if self.kind.section() == "nodes" {
            (entry["raw_code"], entry["columns"]) = (json!(self.code), json!({}));
            (entry["patch_path"], entry["metrics"]) = (Json::Null, json!([]));
            entry["docs"] = json!(self.config.get("docs"));
        }
        if self.kind == Kind::Model {
            entry["access"] = self.configured("access").unwrap_or("protected").into();
            (entry["constraints"], entry["contract"]) =
                (json!([]), json!(self.config.get("contract")));
            ["version", "latest_version", "deprecation_date", "time_spine"]
                .into_iter()
                .for_each(|key| entry[key] = Json::Null);
        }
        self.properties.iter().for_each(|(key, value)| entry[key] = value.clone());
        entry["tags"] = json!(self.tags());
        entry
    }
}

/// The resources that are enabled.
#[derive(Default)]
pub(crate) struct Catalog {
    pub resources: Vec<Resource>,
    by_name: HashMap<String, Vec<usize>>,
}

impl Catalog {
    pub(crate) fn new(resources: Vec<Resource>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (at, resource) in resources.iter().enumerate() {
            by_name.entry(resource.name.clone()).or_default().push(at);
        }
        Self { resources, by_name }
    }

    /// Finds what a call means in a `package`. The `root` project comes first, so that it can replace a package's model.
    pub(crate) fn find(&self, reference: &Reference, root: &str, package: &str) -> Option<usize> {
        let (Reference::Ref { name, .. } | Reference::Source { table: name, .. }) = reference;
        let is_meant = |it: &Resource| match reference {
            Reference::Source { source, .. } => {
                it.kind == Kind::Source && it.property("source_name") == source
            }
            Reference::Ref { package, version, .. } => {
                let own = it.property("version");
                let is_version = match version {
                    Some(version) => {
                        own.as_str().map_or(own.to_string(), str::to_owned) == *version
                    }
                    None => own == it.property("latest_version"),
                };
                it.kind.is_referable()
                    && is_version
                    && package.as_ref().is_none_or(|own| *own == it.package)
            }
        };
        let found =
            self.by_name.get(name)?.iter().copied().filter(|at| is_meant(&self.resources[*at]));
        found.min_by_key(|at| [root, package].map(|own| self.resources[*at].package != own))
    }

    /// What a resource refers to, with the parents of each ephemeral model in its place.
    pub(crate) fn inputs(&self, resource: &Resource) -> Vec<usize> {
        let (mut seen, mut unread) = (std::collections::BTreeSet::new(), resource.parents.clone());
        while let Some(next) = unread.pop() {
            if seen.insert(next) && self.resources[next].is_ephemeral() {
                unread.extend(&self.resources[next].parents);
            }
        }
        seen.into_iter().filter(|at| !self.resources[*at].is_ephemeral()).collect()
    }
}
