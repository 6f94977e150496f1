//! Finds the resources that have files of their own, and reads their templates for their config and their references.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::config::{self, Config};
use super::descriptions::Description;
use super::package::{File, Package};
use super::{Draft, Loader, flag, object, text, texts};
use crate::project::folder::stem;
use crate::project::invalid;
use crate::template::dbt::{Dialect, Kind, Parsed, Resource, blocks};
use crate::{Location, Result, Warning};

/// A resource whose template has yet to be read.
pub(super) struct Unread {
    pub resource: Resource,
    /// The layers of its config that come before its own calls of `config`, and after them.
    pub before: Config,
    pub after: Config,
}

impl From<Resource> for Unread {
    fn from(resource: Resource) -> Self {
        Self { resource, before: Config::new(), after: Config::new() }
    }
}

/// A resource that lies in a file. Its path in the trees of `dbt_project.yml` is that of the file's folder.
pub(super) fn in_file(
    kind: Kind,
    package: &str,
    name: &str,
    file: &File,
    location: Location,
) -> Resource {
    let mut resource = Resource::new(kind, package, name, location);
    let folders = file.in_folder.parent().into_iter().flat_map(Path::iter);
    resource.fqn.splice(1..1, folders.map(|folder| folder.to_string_lossy().into_owned()));
    resource.properties = object(
        &json!({"path": file.in_folder.to_string_lossy(), "original_file_path": file.in_package.to_string_lossy()}),
    );
    resource
}

impl Loader<'_, '_> {
    pub(super) fn read_nodes(&mut self) -> Result<()> {
        let mut found = Vec::new();
        for package in self.packages.clone().iter() {
            self.find_in(package, &mut found)?;
        }
        let mut tests = Vec::new();
        for (section, kind) in [
            ("models", Kind::Model),
            ("seeds", Kind::Seed),
            ("snapshots", Kind::Snapshot),
            ("analyses", Kind::Analysis),
        ] {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (at, it) in found.iter().enumerate().filter(|(_, it)| it.resource.kind == kind) {
                by_name.entry(it.resource.name.clone()).or_default().push(at);
            }
            for (stems, description) in
                self.take_descriptions(section).into_iter().flat_map(Description::versions)
            {
                let mut meant =
                    stems.iter().find_map(|stem| by_name.get(stem)).cloned().unwrap_or_default();
                // A project may disable a package's model, and put its own in that place.
                let is_own = |at: &usize| {
                    found[*at].resource.package == description.package
                        && !self.is_switched_off(&found[*at].resource)
                };
                if meant.len() > 1 && meant.iter().any(is_own) {
                    meant.retain(|at| found[*at].resource.package == description.package);
                }
                if let Some(relation) =
                    description.entry["relation"].as_str().filter(|_| kind == Kind::Snapshot)
                {
                    let Description { package, name, file, location, .. } = &description;
                    let code = format!("select * from {{{{ {relation} }}}}");
                    meant = vec![found.len()];
                    found.push(
                        Resource { code, ..in_file(kind, package, name, file, location.clone()) }
                            .into(),
                    );
                } else if meant.is_empty() {
                    let why = format!(
                        "`{}` is described here, but is not among the {section}",
                        description.name
                    );
                    self.warnings.push(Warning::new(why, Some(description.location.clone())));
                    continue;
                }
                meant.into_iter().for_each(|at| describe(&mut found[at], &description));
                tests.extend(super::data_tests::of_model(&description, &self.dialect)?);
            }
        }
        found.extend(tests);
        self.read_templates(found);
        Ok(())
    }

    /// Whether the project files alone disable it.
    fn is_switched_off(&self, resource: &Resource) -> bool {
        let mut configured = resource.clone();
        config::apply(&mut configured, &self.packages, &[]);
        !config::is_enabled(&configured)
    }

    fn find_in(&mut self, package: &Package, found: &mut Vec<Unread>) -> Result<()> {
        let kinds: [(_, _, &[_]); 4] = [
            (Kind::Model, "models", &["sql", "py"]),
            (Kind::Seed, "seeds", &["csv"]),
            (Kind::Test, "tests", &["sql"]),
            (Kind::Analysis, "analyses", &["sql"]),
        ];
        for (kind, folder, extensions) in kinds {
            for file in package.files(self.folder, folder, extensions)? {
                if kind == Kind::Test
                    && ["generic", "fixtures"].iter().any(|it| file.in_folder.starts_with(it))
                {
                    continue;
                }
                let mut resource =
                    in_file(kind, &package.name, &stem(&file.path), &file, file.location());
                if kind != Kind::Seed {
                    resource.code = self.folder.read(&file.path)?.trim_end().to_owned();
                    let language = if file.has_extension("py") { "python" } else { "sql" };
                    resource.properties.insert("language".to_owned(), language.into());
                }
                if kind == Kind::Analysis {
                    resource.fqn.insert(1, "analysis".to_owned());
                }
                found.push(resource.into());
            }
        }
        for file in package.files(self.folder, "snapshots", &["sql"])? {
            let text = self.folder.read(&file.path)?;
            for block in
                blocks(&text, &file.location())?.iter().filter(|block| block.kind == "snapshot")
            {
                let mut resource = in_file(
                    Kind::Snapshot,
                    &package.name,
                    block.name,
                    &file,
                    block.body_location(),
                );
                resource.fqn.insert(resource.fqn.len() - 1, stem(&file.path));
                found.push(Resource { code: block.body.to_owned(), ..resource }.into());
            }
        }
        for when in ["on-run-start", "on-run-end"] {
            for (at, code) in texts(&package.settings[when]).into_iter().enumerate() {
                let name = format!("{}-{when}-{at}", package.name);
                let mut resource = Resource {
                    code,
                    ..Resource::new(Kind::Operation, &package.name, &name, package.location())
                };
                resource.fqn.insert(1, "hooks".to_owned());
                resource.properties = object(
                    &json!({"tags": [when], "path": format!("hooks/{name}.sql"), "original_file_path": "./dbt_project.yml"}),
                );
                found.push(resource.into());
            }
        }
        Ok(())
    }

    /// Reads the templates on all cores, since a large project has thousands.
    pub(super) fn read_templates(&mut self, mut unread: Vec<Unread>) {
        let (dialect, packages) = (&self.dialect, &*self.packages);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let share = unread.len().div_ceil(cores).max(32);
        let mut references = vec![Vec::new(); unread.len()];
        std::thread::scope(|scope| {
            for (some, references) in unread.chunks_mut(share).zip(references.chunks_mut(share)) {
                let work = move || {
                    some.iter_mut()
                        .zip(references)
                        .for_each(|(it, found)| *found = read(it, dialect, packages).references)
                };
                std::thread::Builder::new()
                    .stack_size(16 << 20)
                    .spawn_scoped(scope, work)
                    .expect("a thread can be started");
            }
        });
        self.drafts.extend(
            unread
                .into_iter()
                .zip(references)
                .map(|(it, references)| Draft { resource: it.resource, references }),
        );
    }
}

fn describe(unread: &mut Unread, description: &Description) {
    let resource = &mut unread.resource;
    unread.before = description.config();
    description.apply(resource);
    if let Some(version) = text(resource.property("version")) {
        resource.name.clone_from(&description.name);
        resource.own_name = format!("{}.v{version}", resource.name);
        resource.id = format!("model.{}.{}", resource.package, resource.own_name);
        resource
            .fqn
            .splice(resource.fqn.len() - 1.., [resource.name.clone(), format!("v{version}")]);
    }
}

fn read(unread: &mut Unread, dialect: &Dialect, packages: &[Package]) -> Parsed {
    let Unread { resource, before, after } = unread;
    let (target, mut parsed) = (&dialect.settings.target, Parsed::default());
    resource.place.parts =
        [text(&target["database"]), text(&target["schema"]), Some(resource.name.clone())];
    resource.place.is_quoted = dialect.quoting();
    let mut outcome = match resource.property("language") == "python" {
        true => python(resource, dialect, &mut parsed),
        false => dialect.parse(resource, &resource.code, &mut parsed),
    };
    let calls = std::mem::take(&mut parsed.configs);
    config::apply(
        resource,
        packages,
        &[vec![std::mem::take(before)], calls, vec![std::mem::take(after)]].concat(),
    );
    resource.has_incremental_condition = parsed.has_incremental_condition;
    if config::is_enabled(resource) {
        let read: Vec<_> = config::all_hooks(resource)
            .map(|script| dialect.parse(resource, script, &mut parsed))
            .collect();
        outcome =
            outcome.and(read.into_iter().collect::<Result<()>>()).and(place(resource, dialect));
    }
    let macros = parsed.macros.iter().map(|at| &dialect.macros.definitions()[*at]);
    let macros: Vec<_> = macros.map(|it| it.id()).collect();
    resource.properties.insert("depends_on".to_owned(), json!({"macros": macros}));
    resource.problem = outcome.err();
    parsed
}

/// A Python model cannot run, but the calls of `dbt.ref`, `dbt.source` and `dbt.config` on one line give it its place.
fn python(resource: &Resource, dialect: &Dialect, parsed: &mut Parsed) -> Result<()> {
    for (at, _) in resource.code.match_indices("dbt.") {
        let call =
            resource.code[at + "dbt.".len()..].split_inclusive(')').next().unwrap_or_default();
        if ["ref(", "source(", "config("].iter().any(|name| call.starts_with(name)) {
            let _ = dialect.parse(resource, &format!("{{{{ {call} }}}}"), parsed);
        }
    }
    Err(invalid(&resource.location, "a Python model is not supported")
        .with_hint("build it with dbt, and leave it out here with --exclude"))
}

/// Works out where the resource's table goes.
fn place(resource: &mut Resource, dialect: &Dialect) -> Result<()> {
    let is_stored = super::queries::stores_failures(resource, dialect);
    let parts = [
        ("database", "generate_database_name"),
        ("schema", "generate_schema_name"),
        ("alias", "generate_alias_name"),
    ];
    // Most tests have no table, and a project has many.
    for (at, (key, generator)) in parts
        .into_iter()
        .enumerate()
        .filter(|_| resource.kind != Kind::Test || is_stored)
        .collect::<Vec<_>>()
    {
        let custom = resource.config.get(key).cloned().unwrap_or_default();
        let fixed = resource
            .config
            .get(&format!("target_{key}"))
            .filter(|_| resource.kind == Kind::Snapshot);
        let name = match fixed.filter(|it| !it.is_null()) {
            Some(fixed) => fixed.clone(),
            None if custom.is_null()
                && resource.own_name == resource.name
                && !dialect.overrides(&resource.package, generator) =>
            {
                continue;
            }
            None => dialect.call(
                resource,
                generator,
                &[custom, resource.to_json(&dialect.conventions.quotes)],
            )?,
        };
        resource.place.parts[at] =
            text(&name).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
    }
    for (at, part) in ["database", "schema", "identifier"].into_iter().enumerate() {
        let chosen = resource.config.get("quoting").unwrap_or(&Json::Null).get(part).and_then(flag);
        resource.place.is_quoted[at] = chosen.unwrap_or(resource.place.is_quoted[at]);
    }
    Ok(())
}
