//! Reads the project file: `alluvia.yaml`, `rill.yaml` or `kelpmesh.yml`. A dbt project needs none.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::folder::Folder;
use super::node::{Content, Node};
use super::{dbt, drivers, keys, yaml};
use crate::template::Language;
use crate::{Error, Location, Result, Warning};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Alluvia,
    Rill,
    KelpMesh,
}

/// If a folder has several of these files, the first in this list is used.
const FILES: [(&str, Kind); 6] = [
    ("alluvia.yaml", Kind::Alluvia),
    ("alluvia.yml", Kind::Alluvia),
    ("rill.yaml", Kind::Rill),
    ("rill.yml", Kind::Rill),
    ("kelpmesh.yml", Kind::KelpMesh),
    ("kelpmesh.yaml", Kind::KelpMesh),
];

impl Kind {
    /// Returns the language to assume for a template whose syntax fits both.
    pub(super) fn language(self) -> Language {
        if self == Self::Rill { Language::Go } else { Language::Jinja }
    }

    pub(super) fn keys(self) -> &'static str {
        match self {
            Self::Alluvia => {
                "name description default_connector connectors vars models mirrors dbt webhooks"
            }
            Self::Rill => {
                "olap_connector connectors env vars variables models sources ignore_paths compiler \
                 name title display_name description ai_connector ai_instructions theme features \
                 mock_users public_paths metrics_views explores canvases dashboards migrations \
                 rill_version webhooks"
            }
            Self::KelpMesh => {
                "name description version warehouse connectors vars target models_path tests_path \
                 macros_path target_path seeds_path snapshots_path analyses_path webhooks"
            }
        }
    }
}

fn project_file(folder: &Path) -> Option<(&'static str, Kind)> {
    FILES.into_iter().find(|(name, _)| folder.join(name).is_file())
}

fn no_project(place: String) -> Error {
    let message = format!("no alluvia.yaml, dbt_project.yml, rill.yaml or kelpmesh.yml {place}");
    Error::project(message)
        .with_hint("name a project with --project-dir, or make one with `alluvia init`")
}

/// The nearest folder at or above `start` that has a project file, or failing that, dbt's.
pub(crate) fn find_root(start: &Path) -> Result<PathBuf> {
    let start = start
        .canonicalize()
        .map_err(|error| Error::usage(format!("cannot open {}: {error}", start.display())))?;
    let root = start.ancestors().find(|folder| project_file(folder).is_some());
    let root =
        root.or_else(|| start.ancestors().find(|folder| folder.join(dbt::PROJECT_FILE).is_file()));
    root.map(Path::to_owned).ok_or_else(|| no_project(format!("in or above {}", start.display())))
}

/// The project file, with its target's overrides applied.
pub(super) struct Manifest {
    pub kind: Kind,
    pub target: String,
    pub settings: Node,
}

impl Manifest {
    /// Reads the file as it is written, for no target yet.
    pub(super) fn read(folder: &mut Folder<'_>) -> Result<Self> {
        let (text, file, kind) = match project_file(folder.root) {
            Some((file, kind)) => (folder.read(file.as_ref())?, file, kind),
            None if folder.root.join(dbt::PROJECT_FILE).is_file() => {
                ("dbt: true".to_owned(), FILES[0].0, Kind::Alluvia)
            }
            None => return Err(no_project(format!("in {}", folder.root.display()))),
        };
        let settings = yaml::parse(&text, &Location::new(file, None))?;
        settings.entries()?;
        Ok(Self { kind, target: String::new(), settings })
    }

    /// Whether the models are those of the `dbt_project.yml` beside it.
    pub(super) fn is_dbt(&self) -> Result<bool> {
        Ok(self.kind == Kind::Alluvia && self.settings.read("dbt", Node::flag)? == Some(true))
    }

    pub(super) fn for_target(
        self,
        target: Option<&str>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let (is_dbt, Self { kind, mut settings, .. }) = (self.is_dbt()?, self);
        let written = settings.read("target", Node::name)?.filter(|_| kind == Kind::KelpMesh);
        let target = target.or(written.as_deref()).unwrap_or("dev").to_owned();
        if !is_dbt {
            check_target(&settings, kind, &target)?;
        }

        for mut block in settings.take_overrides(&target)? {
            if kind == Kind::KelpMesh {
                block = as_warehouse_override(block, &mut settings)?;
            }
            settings.merge(block);
        }
        keys::check_all(&settings, kind.keys(), warnings)?;
        for node in ["default_connector", "vars", "models"]
            .into_iter()
            .filter_map(|key| settings.get(key))
            .filter(|_| is_dbt)
        {
            let why = format!(
                "`{}` does not reach the models of a dbt project, which has its own",
                node.key
            );
            warnings.push(Warning::new(why, Some(node.location.clone())));
        }
        Ok(Self { kind, target, settings })
    }

    /// Returns the folder that a KelpMesh key such as `models_path` names, or else the default, `usual`.
    pub(super) fn folder(&self, usual: &str) -> Result<PathBuf> {
        let named = self.settings.read(&format!("{usual}_path"), Node::name)?;
        let named = named.filter(|_| self.kind == Kind::KelpMesh);
        let parts = Path::new(named.as_deref().unwrap_or(usual)).components();
        Ok(parts.filter(|part| *part != Component::CurDir).collect())
    }

    /// Returns the entries of `vars`, which Rill also calls `variables` and `env`.
    pub(super) fn variables(&self) -> Result<Vec<&Node>> {
        let names =
            if self.kind == Kind::Rill { &["variables", "vars", "env"][..] } else { &["vars"] };
        let maps = names.iter().filter_map(|name| self.settings.get(name)).map(Node::entries);
        Ok(maps.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

fn check_target(settings: &Node, kind: Kind, target: &str) -> Result<()> {
    let named = settings.entries_of("targets")?;
    let mut known: BTreeSet<_> = named.iter().map(|block| block.key.as_str()).collect();
    // Each KelpMesh target is a warehouse, so a `prod` that is not listed must not fall back to that of `dev`.
    if kind != Kind::KelpMesh || known.is_empty() {
        known.extend(["dev", "prod"]);
    } else if settings.get("warehouse").is_some() {
        known.insert("dev");
    }
    if known.contains(target) {
        return Ok(());
    }
    let hint = format!("the targets are: {}", Vec::from_iter(known.clone()).join(", "));
    let error = Error::usage(format!("the project has no target `{target}`")).with_hint(hint);
    Err(error.suggest(target, known.into_iter()))
}

/// Turns a KelpMesh target into an override of `warehouse`. One of another type inherits none of the project's keys.
fn as_warehouse_override(mut block: Node, settings: &mut Node) -> Result<Node> {
    if block.get("warehouse").is_none_or(|warehouse| !warehouse.is_map()) {
        let warehouse = Node { key: "warehouse".to_owned(), ..block.clone() };
        block.content = Content::Map(vec![warehouse]);
    }
    let type_in =
        |node: &Node| node.get("warehouse").map_or(Ok(None), |w| w.read("type", Node::name));
    let usual = type_in(settings)?.unwrap_or_else(|| drivers::IMPLICIT_CONNECTOR.to_owned());
    if type_in(&block)?.is_some_and(|own| !own.eq_ignore_ascii_case(&usual)) {
        settings.remove("warehouse");
    }
    Ok(block)
}
