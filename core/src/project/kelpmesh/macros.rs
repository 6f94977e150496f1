//! Expands the macros that a KelpMesh model calls as if they were SQL functions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::super::discover::Reader;
use super::super::folder::FileKind;
use super::super::node::Node;
use super::super::{Model, invalid, yaml};
use super::{builtins, is_python};
use crate::template::{Call, Template, with_calls_replaced};
use crate::{Location, Result, Warning};

static PYTHON_MACRO: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\b(?:macro|register)\(\s*["'](\w+)["']"#).ok());

enum Definition {
    Sql { parameters: Vec<String>, sql: String },
    Python(Location),
}

#[derive(Default)]
pub(super) struct BareMacros {
    /// The project's own, by their names in lower case.
    own: BTreeMap<String, Definition>,
    /// KelpMesh expands no bare macro in a project that has Jinja macros, so there a name is the warehouse's.
    are_off: bool,
}

impl BareMacros {
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (mut macros, folder) = (Self::default(), reader.manifest.folder("macros")?);
        for path in reader.folder.list_where(&folder, &[], &is_python)? {
            let text = reader.folder.read(&path).unwrap_or_default();
            for found in PYTHON_MACRO.iter().flat_map(|pattern| pattern.captures_iter(&text)) {
                macros.own.insert(
                    found[1].to_lowercase(),
                    Definition::Python(Location::new(&path, None)),
                );
            }
        }
        for path in reader.folder.list(&folder, &[])? {
            let text = reader.folder.read(&path);
            if FileKind::of(&path) == Some(FileKind::Sql) {
                macros.are_off |= text?.contains("{%");
                continue;
            }
            let file =
                text.and_then(|text| yaml::parse_leniently(&text, &Location::new(&path, None)));
            if let Err(error) = file.and_then(|file| macros.add(&file)) {
                reader.warnings.push(Warning::of("macros are left out", &error));
            }
        }
        Ok(macros)
    }

    fn add(&mut self, file: &Node) -> Result<()> {
        for item in file.get("macros").into_iter().flat_map(Node::items) {
            // An entry with no SQL only describes a Jinja macro.
            let Some((name, sql)) =
                item.read("name", Node::name)?.zip(item.read("sql", Node::text)?)
            else {
                continue;
            };
            let parameters = item.get("args").into_iter().flat_map(Node::items).map(Node::name);
            let definition =
                Definition::Sql { parameters: parameters.collect::<Result<_>>()?, sql };
            self.own.insert(name.to_lowercase(), definition);
        }
        Ok(())
    }

    pub(super) fn expand(&self, model: &mut Model, driver: &str) -> Result<()> {
        let is_wanted =
            |name: &str| !self.are_off && (self.own.contains_key(name) || builtins::exists(name));
        let (mut used, mut problem) = (BTreeSet::new(), None);
        let mut expand = |Call { name, arguments, has_clause }: &Call| match self.own.get(name) {
            Some(Definition::Python(file)) => {
                let why =
                    format!("the macro `{name}` is in Python ({file}), which is not supported");
                let hint = "define it in a YAML file there, with its `name`, `args` and `sql`";
                problem = Some(invalid(&model.location, why).with_hint(hint));
                None
            }
            Some(Definition::Sql { parameters, sql }) => {
                let normal = Template::plain(sql, model.location.clone()).normal_form();
                used.insert(format!("{name}({}) {normal}", parameters.join(",")));
                builtins::fill(sql, |wanted| {
                    arguments.get(parameters.iter().position(|own| own == wanted)?)
                })
            }
            None if *has_clause && name == "median" => None,
            None => builtins::expand(name, arguments, driver)
                .inspect(|_| used.extend((name == builtins::REDEFINED).then(|| name.clone()))),
        };
        model.sql =
            model.sql.with_sql_edited(|sql| with_calls_replaced(sql, &is_wanted, &mut expand))?;
        if !used.is_empty() {
            let part = model.fingerprint.entry("macros".to_owned()).or_default();
            part.extend(used.into_iter().map(|definition| definition + "\n"));
        }
        problem.map_or(Ok(()), Err)
    }
}
