//! Evaluates Jinja as a dbt project means it.
//!
//! Like dbt, we evaluate each template twice. When the project is read, `execute` is false, no query is sent, and only the
//! calls of `ref`, `source` and `config` count. When its SQL is needed, it may ask the warehouse.

mod adapter;
mod blocks;
mod column;
mod context;
mod globals;
mod macros;
mod python;
mod query;
mod references;
mod relation;
mod resource;
mod results;
mod rewrite;
mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

pub(crate) use self::blocks::{blocks, docs};
use self::context::{Evaluation, Phase};
pub(crate) use self::globals::{DBT_VERSION, md5_of};
pub(crate) use self::macros::Macros;
pub(crate) use self::python::dumps;
use self::python::{Arguments, from_json, to_json};
pub(crate) use self::query::TEST_ARGUMENTS;
pub(crate) use self::resource::{Catalog, Kind, Place, Reference, Resource, quoted};
use super::{Reads, Scope};
use crate::{Location, Result};

/// How many steps one template or macro may take.
const FUEL: u64 = 20_000_000;

/// Says whose a template is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    /// The resource's place in the catalog.
    pub resource: usize,
    /// Whether it is that resource's query, and not a hook or an expression.
    pub is_query: bool,
    pub has_incremental_condition: bool,
}

/// What a project tells its templates.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// The name of the root project.
    pub root: String,
    pub driver: String,
    pub target: Map<String, Json>,
    /// The options of the command, by their names in lower case.
    pub flags: Map<String, Json>,
    /// The variables from the command line.
    pub given: Map<String, Json>,
    /// The variables that each package sees, besides those.
    pub variables: HashMap<String, Map<String, Json>>,
    pub environment: BTreeMap<String, String>,
    pub search_orders: HashMap<String, Vec<String>>,
    pub docs: HashMap<String, String>,
    /// Which parts of a model's name are quoted, where the project says so.
    pub quoting: [Option<bool>; 3],
}

/// How dbt works on one warehouse. An adapter gives it as the result of its macro `DRIVER__conventions`.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub(crate) struct Conventions {
    /// The drivers whose macros serve where a package has none for this one.
    pub parents: Vec<String>,
    pub quotes: [String; 2],
    /// Whether names are quoted, unless the project says otherwise.
    pub quoting: bool,
    /// The strategy of an incremental model that names none.
    pub strategy: String,
    /// The warehouse's types for the labels of `api.Column.translate_type`, which are in upper case.
    pub types: HashMap<String, String>,
    /// Its types for a seed's `text`, `integer`, `float`, `boolean`, `date` and `timestamp`.
    pub seed_types: HashMap<String, String>,
    /// Whether a seed's values are cast as they are written, though they are blank or say `null`.
    pub keeps_seed_text: bool,
    /// Whether a column's `dtype` includes its size.
    pub sizes_in_dtype: bool,
    /// Whether `microbatch` merges each batch by the `unique_key`, and so deletes no row.
    pub merges_batches: bool,
    pub subqueries_need_alias: bool,
    /// Whether a name with no quotes is stored in lower case.
    pub folds_to_lower_case: bool,
    /// Whether a source's `external_location` stands for its table.
    pub reads_external_locations: bool,
    /// The types of a contract's constraints that are enforced.
    pub constraints: Vec<String>,
    /// The configs that the adapter's macros turn into a `layout` or a `session`, of those that only some warehouses have.
    pub configs: Vec<String>,
}

impl Default for Conventions {
    fn default() -> Self {
        Self {
            parents: Vec::new(),
            quotes: ["\""; 2].map(str::to_owned),
            quoting: true,
            strategy: "delete+insert".to_owned(),
            types: [("STRING".to_owned(), "TEXT".to_owned())].into(),
            seed_types: HashMap::new(),
            keeps_seed_text: false,
            sizes_in_dtype: false,
            merges_batches: false,
            subqueries_need_alias: false,
            folds_to_lower_case: false,
            reads_external_locations: false,
            constraints: vec!["not_null".to_owned()],
            configs: Vec::new(),
        }
    }
}

/// What reading a template has shown.
#[derive(Default)]
pub(crate) struct Parsed {
    pub references: Vec<Reference>,
    /// The arguments of each call of `config`.
    pub configs: Vec<Map<String, Json>>,
    /// The macros that were called, by their places among the definitions.
    pub macros: BTreeSet<usize>,
    pub has_incremental_condition: bool,
}

/// All that the templates of one dbt project share.
pub(crate) struct Dialect {
    pub settings: Settings,
    pub conventions: Conventions,
    pub macros: Arc<Macros>,
    /// It is empty until the whole project has been read.
    pub catalog: Catalog,
    pub started: Timestamp,
    pub invocation_id: String,
    /// For reading, and for rendering.
    environments: [Environment<'static>; 2],
    graph: OnceLock<Value>,
}

impl Dialect {
    pub(crate) fn new(settings: Settings, macros: Macros) -> Result<Self> {
        let macros = Arc::new(macros);
        let mut dialect = Self {
            settings,
            conventions: Conventions::default(),
            environments: [true, false].map(|is_reading| environment(macros.clone(), is_reading)),
            macros,
            catalog: Catalog::default(),
            started: Timestamp::now(),
            invocation_id: uuid::Uuid::new_v4().to_string(),
            graph: OnceLock::new(),
        };
        let name = format!("{}__conventions", dialect.settings.driver);
        if dialect.macros.find(macros::BUILT_IN, &name).is_some() {
            let found = dialect.call(&dialect.stand_in(macros::BUILT_IN), &name, &[])?;
            dialect.conventions = serde_json::from_value(found).map_err(|why| {
                crate::Error::adapter(format!("the macro `{name}` is wrong: {why}"))
            })?;
        }
        Ok(dialect)
    }

    /// A resource for a template that belongs to a package as a whole.
    fn stand_in(&self, package: &str) -> Resource {
        Resource::new(Kind::Operation, package, "", Location::nowhere())
    }

    /// Whether each part of a model's name is quoted.
    pub(crate) fn quoting(&self) -> [bool; 3] {
        self.settings.quoting.map(|chosen| chosen.unwrap_or(self.conventions.quoting))
    }

    /// The value of a text in a YAML file of a `package`. With none, it sees only the command's variables.
    pub(crate) fn setting(
        &self,
        text: &str,
        location: &Location,
        package: Option<&str>,
    ) -> Result<Json> {
        if !context::has_tags(text) {
            return Ok(text.into());
        }
        let resource = self.stand_in(package.unwrap_or_default());
        let evaluation = Evaluation::new(self, &resource, Phase::Setting);
        evaluation.run(|it| it.typed(text, location).map(|value| to_json(&value)))
    }

    /// Reads one of a resource's templates, and adds what that shows to `parsed`, even if it fails halfway.
    pub(crate) fn parse(&self, resource: &Resource, text: &str, parsed: &mut Parsed) -> Result<()> {
        if !context::has_tags(text) {
            return Ok(());
        }
        let evaluation = Evaluation::new(self, resource, Phase::Reading);
        evaluation.effects.borrow_mut().parsed = std::mem::take(parsed);
        let outcome = evaluation.run(|it| query::text_of(it, text));
        *parsed = evaluation.effects.into_inner().parsed;
        outcome.map(drop)
    }

    /// Calls the macro that a bare name means to a resource, while the project is read.
    pub(crate) fn call(&self, resource: &Resource, name: &str, arguments: &[Json]) -> Result<Json> {
        Evaluation::new(self, resource, Phase::Reading).run(|_| {
            let given: Vec<_> = arguments.iter().map(from_json).collect();
            call_macro(name, &given).map(|value| to_json(&value))
        })
    }

    /// Whether the project or a package has a macro of its own in place of a built-in one.
    pub(crate) fn overrides(&self, package: &str, name: &str) -> bool {
        let names = [
            name.to_owned(),
            format!("default__{name}"),
            format!("{}__{name}", self.settings.driver),
        ];
        let has = |package| names.iter().any(|name| self.macros.find(package, name).is_some());
        has(package)
            || has(&self.settings.root)
            || self.settings.search_orders.contains_key(macros::BUILT_IN)
    }

    pub(super) fn render(&self, binding: Binding, text: &str, scope: &Scope<'_>) -> Result<String> {
        let resource = &self.catalog.resources[binding.resource];
        resource.problem.clone().map_or(Ok(()), Err)?;
        let evaluation = Evaluation::new(self, resource, Phase::Rendering(scope));
        if binding.is_query {
            return evaluation.run(query::of);
        }
        let script = evaluation.run(|it| it.text(text, &resource.location))?;
        Ok(adapter::without_stray_transactions(&script, scope.syntax))
    }

    /// What a query reads is what it referred to when the project was read.
    pub(super) fn reads(&self, binding: Binding) -> Reads {
        let (mut reads, all) = (Reads::default(), &self.catalog.resources);
        let Binding { resource: at, is_query: true, .. } = binding else { return reads };
        for input in self.catalog.inputs(&all[at]).into_iter().map(|input| &all[input]) {
            if input.is_built() {
                reads.refs.insert(input.own_name.clone(), all[at].location.clone());
            } else if let [_, Some(schema), Some(table)] = &input.place.parts {
                reads.sources.insert(vec![schema.clone(), table.clone()]);
            }
        }
        reads
    }
}

/// A value as Python's `repr` prints it.
pub(crate) fn python_repr(value: &Json) -> String {
    format!("{:?}", from_json(value))
}

fn call_macro(name: &str, given: &[Value]) -> python::Outcome {
    let found =
        macros::visible(name).ok_or_else(|| python::fail(format!("there is no macro `{name}`")))?;
    macros::Macro(found).invoke(Arguments::new(given))
}

fn environment(macros: Arc<Macros>, is_reading: bool) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    // `return` is an error, and these details of one take long to gather.
    environment.set_debug(false);
    environment.remove_global("debug");
    python::add_to(&mut environment);
    environment.add_function("_printed", context::printed);
    environment.set_unknown_method_callback(move |state, value, name, given| match value {
        // What a query would give is not known while the project is read, and neither is anything made from that.
        _ if is_reading && (value.is_undefined() || value.is_none()) => Ok(Value::UNDEFINED),
        _ => python::method(state, value, name, given),
    });
    if is_reading {
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    }
    environment.set_loader(move |name| {
        let definition = name.parse().ok().and_then(|at: usize| macros.definitions.get(at));
        let source = definition.map(|it| rewrite::for_python(&it.template, false));
        source.transpose().map_err(|(_, why)| python::fail(why))
    });
    environment
}
