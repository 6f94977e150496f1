//! Loads a whole project from disk.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::connectors::{ConnectorConfig, Connectors, declared_name, resolve};
use super::dbt::{self, Dbt};
use super::discover::Reader;
use super::folder::{FileKind, Folder, stem};
use super::freshness::Freshness;
use super::manifest::{Kind, Manifest};
use super::node::Node;
use super::{
    LoadOptions, Model, QueryTest, Webhook, dotenv, kelpmesh, process_environment, seeds, webhooks,
};
use crate::template::{Macros, Renderer, Sources, Template, Variables, looks_secret};
use crate::{Error, ErrorKind, Location, Result, Warning};

/// The variable that chooses the target, unless the command does.
const TARGET_VARIABLE: &str = "ALLUVIA_TARGET";

/// A script that runs before all the models of a run, or after them.
#[derive(Clone)]
pub(crate) struct RunHook {
    pub name: String,
    pub sql: Template,
    pub is_first: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Files {
    pub root: PathBuf,
    pub name: String,
    /// The `name` in the project file, if any. The folder's name cannot identify a project: checkouts differ.
    pub declared_name: Option<String>,
    pub target: String,
    pub default_connector: String,
    /// The enabled models, sorted by name.
    pub models: Vec<Model>,
    /// The model of each whole mirror, which stays here when its tables take its place among the `models`.
    pub mirrors: Vec<Model>,
    pub query_tests: Vec<QueryTest>,
    pub freshness: Vec<Freshness>,
    pub run_hooks: Vec<RunHook>,
    pub webhooks: Vec<Webhook>,
    /// How many models run at once, unless the command says.
    pub threads: Option<usize>,
    pub(super) dbt: Option<Arc<Dbt>>,
    pub warnings: Vec<Warning>,
    pub renderer: Renderer,
    pub(super) disabled: Vec<String>,
    pub(super) connectors: Connectors,
    /// The lower-case names of the environment variables that look secret but that no project file mentions.
    unmentioned: BTreeSet<String>,
}

impl Files {
    /// Reads the project in `root`. It reads the process's environment, and never changes it.
    pub(crate) fn load(root: &Path, options: &LoadOptions) -> Result<Self> {
        Self::load_with(root, options, process_environment())
    }

    pub(super) fn load_with(
        root: &Path,
        options: &LoadOptions,
        mut environment: BTreeMap<String, String>,
    ) -> Result<Self> {
        let secret = environment.keys().filter(|name| looks_secret(name));
        let mut folder =
            Folder { root, unmentioned: secret.map(|name| name.to_lowercase()).collect() };
        let mut warnings = Vec::new();
        let written = Manifest::read(&mut folder)?;
        // A folder called `.env` is often a Python environment, so we check that this is a file.
        if root.join(dotenv::FILE).is_file() {
            environment = dotenv::parse(&folder.read(dotenv::FILE.as_ref())?, &environment)?;
        }
        let variable = environment.get(TARGET_VARIABLE).map(|name| name.trim().to_owned());
        let variable = variable.filter(|name| !name.is_empty() && options.target.is_none());
        let options =
            &LoadOptions { target: options.target.clone().or(variable.clone()), ..options.clone() };
        let blame = |error: Error| match variable.is_some() && error.kind() == ErrorKind::Usage {
            true => error.context(TARGET_VARIABLE),
            false => error,
        };
        let profile = written
            .is_dbt()?
            .then(|| dbt::Profile::read(&mut folder, options, &environment))
            .transpose()
            .map_err(blame)?;
        let target = profile.as_ref().map(|it| &it.target).or(options.target.as_ref());
        let manifest =
            written.for_target(target.map(String::as_str), &mut warnings).map_err(blame)?;
        let renderer = renderer(&mut folder, &manifest, options, environment)?;
        let (connectors, default_connector) = Connectors::of(&manifest, &renderer)?;

        let name = manifest.settings.read("name", Node::name)?;
        let mut files = Self {
            root: root.to_owned(),
            name: name.clone().unwrap_or_else(|| folder_name(root)),
            declared_name: name,
            target: manifest.target.clone(),
            default_connector,
            webhooks: webhooks::read(&manifest, &renderer, &mut warnings)?,
            ..Self::default()
        };
        let mut reader = Reader { folder, manifest: &manifest, renderer, connectors, warnings };
        match profile {
            Some(profile) => dbt::load(&mut reader, profile, options, &mut files)?,
            None => files.read_own(&mut reader)?,
        }
        for mirror in manifest.settings.entries_of("mirrors")? {
            files.models.extend(reader.mirror(mirror.clone(), &files.default_connector)?);
        }
        files.models.sort_by(|a, b| a.name.cmp(&b.name));
        files.mirrors =
            files.models.iter().filter(|model| model.is_whole_mirror()).cloned().collect();
        (files.warnings, files.renderer) = (reader.warnings, reader.renderer);
        (files.connectors, files.unmentioned) = (reader.connectors, reader.folder.unmentioned);
        files.check_conflicts()?;
        // A typo in the project's defaults produces the same warning once for each model.
        let mut seen = HashSet::new();
        files.warnings.retain(|warning| seen.insert(warning.to_string()));
        Ok(files)
    }

    /// Reads the models, seeds and tests of a project that is not dbt's.
    fn read_own(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        let mut found = reader.find()?;
        reader.renderer.sources = Arc::new(Sources(found.sources));
        for (path, files) in found.models {
            match reader.model(&path, files, &self.default_connector)? {
                (_, Some(model)) => self.models.push(model),
                (name, None) => self.disabled.push(name),
            }
        }
        self.query_tests = query_tests(reader)?;
        if reader.manifest.kind == Kind::KelpMesh {
            kelpmesh::adapt_project(reader, self)?;
        }
        if reader.manifest.kind != Kind::Rill {
            found.descriptions.add_others(reader)?;
            seeds::add(reader, &found.descriptions.entries("seeds"), self);
        }
        found.descriptions.add_checks(reader, self);
        Ok(())
    }

    /// Makes this a project of one mirror, with further connectors.
    pub(crate) fn reduce_to(&mut self, mirror: Model, given: BTreeMap<String, ConnectorConfig>) {
        (self.name, self.default_connector) = (mirror.name.clone(), mirror.output.clone());
        (self.models, self.mirrors) = (vec![mirror.clone()], vec![mirror]);
        self.connectors.given.extend(given);
        (self.dbt, self.run_hooks, self.freshness) = Default::default();
        (self.query_tests, self.warnings, self.declared_name) = Default::default();
    }

    pub(crate) fn connector_names(&self) -> Vec<String> {
        let used = self.models.iter().flat_map(Model::connectors);
        let names = self.connectors.names().chain(used).chain([self.default_connector.as_str()]);
        BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect()
    }

    /// Resolves a connector's settings. A name that is not declared is taken as the name of a driver.
    pub(crate) fn connector(&self, name: &str) -> Result<ConnectorConfig> {
        self.connectors.config(name, &self.renderer)
    }

    /// Why this target may not write to a connector, if the connector's `targets` leaves it out.
    pub(crate) fn write_refusal(&self, name: &str, config: &ConnectorConfig) -> Option<Error> {
        let (writers, location) =
            config.writers.clone().filter(|(all, _)| !all.contains(&self.target))?;
        let (name, target) = (declared_name(name), &self.target);
        let message = format!(
            "the target \"{target}\" may not write to the connector \"{name}\", which has `targets: [{}]`",
            writers.join(", ")
        );
        let own = format!("give \"{target}\" a connector of its own");
        let hint = match writers.first() {
            Some(first) => {
                format!(
                    "to write there, pass `--target {first}` or set {TARGET_VARIABLE}; or {own}"
                )
            }
            None => format!("add the target to that list, or {own}"),
        };
        Some(Error::refused(message).with_hint(hint).at(location))
    }

    /// Returns a connector's driver. This can succeed even if the connector's other values cannot be resolved.
    pub(crate) fn driver(&self, name: &str) -> Option<String> {
        self.connectors.driver(name, &self.renderer).ok()
    }

    /// Whether another tool builds the tables of all its models too.
    pub(crate) fn is_shared(&self) -> bool {
        self.dbt.is_some()
    }

    pub(crate) fn is_disabled(&self, model: &str) -> bool {
        self.disabled.iter().any(|name| name.to_lowercase() == model.to_lowercase())
    }

    /// The files in the project's folder that could define a model, whether or not they were read, by their stems in lower case.
    pub(crate) fn possible_models(&self) -> Result<BTreeMap<String, PathBuf>> {
        let folder = Folder { root: &self.root, unmentioned: BTreeSet::new() };
        let is_possible = |path: &Path| {
            FileKind::of(path).is_some() || path.extension().is_some_and(|it| it == "py")
        };
        let starts = self.models.iter().filter_map(|model| model.location.path.iter().next());
        let starts = BTreeSet::from_iter(starts.chain(["models", "sources"].map(AsRef::as_ref)));
        let lists =
            starts.into_iter().map(|start| folder.list_where(start.as_ref(), &[], &is_possible));
        let paths = lists.collect::<Result<Vec<_>>>()?.concat();
        Ok(paths.into_iter().map(|path| (stem(&path).to_lowercase(), path)).collect())
    }

    pub(crate) fn reads_files(&self, name: &str) -> bool {
        self.connectors.reads_files(name, &self.renderer)
    }

    /// Lists the secrets that templates could put into SQL, which must be masked in all output.
    pub(crate) fn secret_values(&self) -> Vec<String> {
        let variables = &self.renderer.variables;
        let mut secrets =
            variables.secrets(|name| !self.unmentioned.contains(&name.to_lowercase()));
        secrets.extend(self.webhooks.iter().filter_map(|webhook| webhook.url.clone().ok()));
        secrets
    }
}

fn folder_name(root: &Path) -> String {
    root.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn renderer(
    folder: &mut Folder<'_>,
    manifest: &Manifest,
    options: &LoadOptions,
    environment: BTreeMap<String, String>,
) -> Result<Renderer> {
    let (given, declared) = (options.vars.clone(), BTreeMap::new());
    let mut renderer = Renderer {
        target: manifest.target.clone(),
        variables: Variables { given, environment, declared }.into(),
        zoned_timestamps: manifest.kind == Kind::Rill,
        ..Renderer::default()
    };
    let declare = |node: &Node| {
        let value = resolve(node, &renderer).map(|value| value.to_json());
        (node.key.clone(), value.map_err(|error| error.to_string()))
    };
    let mut declared: BTreeMap<_, _> = manifest.variables()?.into_iter().map(declare).collect();
    declared.extend(options.typed_vars()?.into_iter().map(|(name, value)| (name, Ok(value))));
    Arc::make_mut(&mut renderer.variables).declared = declared;

    let mut macros = Macros::default();
    let own = if manifest.is_dbt()? {
        Vec::new()
    } else {
        sql_files(folder, &manifest.folder("macros")?)?
    };
    for path in own {
        macros.add_file(&folder.read(&path)?, &Location::new(path, None))?;
    }
    Ok(Renderer { macros: macros.into(), ..renderer })
}

fn query_tests(reader: &mut Reader<'_>) -> Result<Vec<QueryTest>> {
    let mut tests = Vec::new();
    for path in sql_files(&reader.folder, &reader.manifest.folder("tests")?)? {
        let location = Location::new(&path, None);
        let text = reader.folder.read(&path)?;
        let sql = Template::parse(&text, location, reader.manifest.kind.language())?;
        tests.push(QueryTest::new(&stem(&path), sql));
    }
    Ok(tests)
}

fn sql_files(folder: &Folder<'_>, start: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = folder.list(start, &[])?;
    paths.retain(|path| FileKind::of(path) == Some(FileKind::Sql));
    Ok(paths)
}
