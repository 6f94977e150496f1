//! Finds the resources that dbt's selectors mean.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use globset::{Glob, GlobSet};
use serde_json::Value as Json;

use super::selector::{Criterion, Selector};
use super::{Dbt, flag, items, text};
use crate::project::{Files, Graph, Picked};
use crate::template::dbt::{Kind, Resource};
use crate::{Error, Listed, Result, Selection, Warning};

type Set = BTreeSet<usize>;

struct Search<'a> {
    dbt: &'a Dbt,
    files: &'a Files,
    selection: &'a Selection,
    /// The tests that came in only through a parent, and only if all their parents come too.
    doubtful: Set,
    /// The tests that stay whatever their parents do.
    certain: Set,
    warnings: Vec<Warning>,
}

impl Dbt {
    fn resources(&self) -> &[Resource] {
        &self.dialect.catalog.resources
    }

    pub(in crate::project) fn pick(
        &self,
        files: &Files,
        graph: &Graph,
        selection: &Selection,
    ) -> Result<Picked> {
        let (chosen, warnings) = self.choose(files, selection)?;
        let chosen = Vec::from_iter(chosen.into_iter().map(|at| &self.resources()[at]));
        let names: HashSet<_> =
            chosen.iter().filter(|it| it.is_built()).map(|it| it.own_name.as_str()).collect();
        let ids: HashSet<_> = chosen.iter().map(|it| Some(it.id.as_str())).collect();
        // A mirror is chosen by its name, or as the writer of a source that is chosen.
        let named = |words: &[String]| {
            BTreeSet::from_iter(words.iter().flat_map(|it| {
                graph.select(files, std::slice::from_ref(it), &[]).unwrap_or_default()
            }))
        };
        let (wanted, unwanted) = if files.mirrors.is_empty() {
            Default::default()
        } else {
            (named(&selection.select), named(&selection.exclude))
        };
        let takes_all = selection.select.is_empty() && selection.selector.is_none();
        let is_chosen = |at: &usize| {
            let model = &files.models[*at];
            let writes = |it: &&Resource| {
                let [_, schema, table] =
                    it.place.parts.clone().map(|it| it.unwrap_or_default().into());
                it.kind == Kind::Source
                    && model.schema.as_ref().is_some_and(|own| own.matches(&schema))
                    && (model.is_whole_mirror() || model.table.matches(&table))
            };
            match model.mirror {
                None => names.contains(model.name.as_str()),
                Some(_) => {
                    !unwanted.contains(at)
                        && (takes_all || wanted.contains(at) || chosen.iter().any(writes))
                }
            }
        };
        Ok(Picked {
            models: graph.order().iter().copied().filter(is_chosen).collect(),
            tests: (0..files.query_tests.len())
                .filter(|at| ids.contains(&files.query_tests[*at].id.as_deref()))
                .collect(),
            sources: (0..files.freshness.len())
                .filter(|at| ids.contains(&files.freshness[*at].id.as_deref()))
                .collect(),
            warnings,
        })
    }

    /// What `ls` shows, in the order of the ids.
    pub(in crate::project) fn list(
        &self,
        files: &Files,
        selection: &Selection,
    ) -> Result<Vec<Listed>> {
        let chosen = self.choose(files, selection)?.0.into_iter().map(|at| &self.resources()[at]);
        let is_shown = |it: &&Resource| {
            it.kind != Kind::Operation
                && (it.kind != Kind::Analysis || !selection.resource_types.is_empty())
                && selection.takes(it.kind.name())
        };
        let mut listed = Vec::from_iter(chosen.filter(is_shown).map(|it| Listed {
            name: if it.kind == Kind::Source { it.own_name.clone() } else { it.name.clone() },
            resource_type: it.kind.name().to_owned(),
            unique_id: it.id.clone(),
            selector: match it.kind.section() {
                "nodes" => it.fqn.join("."),
                _ => format!("{}:{}.{}", it.kind.name(), it.package, it.own_name),
            },
            path: text(it.property("original_file_path")).unwrap_or_default().into(),
            tags: it.tags().into_iter().map(str::to_owned).collect(),
            depends_on: it.parents.iter().map(|at| self.resources()[*at].id.clone()).collect(),
        }));
        listed.sort_by(|a, b| a.unique_id.cmp(&b.unique_id));
        Ok(listed)
    }

    fn choose(&self, files: &Files, selection: &Selection) -> Result<(Set, Vec<Warning>)> {
        let is_plain = selection.select.is_empty()
            && selection.exclude.is_empty()
            && selection.models.is_empty();
        let usual = self
            .selectors
            .iter()
            .find(|it| is_plain && flag(&it["default"]) == Some(true))
            .and_then(|it| it["name"].as_str());
        let selector = match selection.selector.as_deref().or(usual) {
            Some(name) => Selector::named(name, &self.selectors, 0)?,
            None if selection.select.is_empty() => Selector::All,
            None => Selector::of_words(&selection.select),
        };
        let mut search = Search {
            dbt: self,
            files,
            selection,
            doubtful: Set::new(),
            certain: Set::new(),
            warnings: Vec::new(),
        };
        let mut chosen =
            search.find(&selector.without(Selector::of_words(&selection.exclude)), false)?;
        let whole = chosen.clone();
        let (doubtful, certain) = (&search.doubtful, &search.certain);
        chosen.retain(|at| {
            !doubtful.contains(at)
                || certain.contains(at)
                || self.resources()[*at].parents.iter().all(|it| whole.contains(it))
        });
        Ok((chosen, search.warnings))
    }
}

impl Search<'_> {
    fn find(&mut self, selector: &Selector, is_excluded: bool) -> Result<Set> {
        let mut each = |all: &[Selector]| {
            all.iter().map(|it| self.find(it, is_excluded)).collect::<Result<Vec<_>>>()
        };
        Ok(match selector {
            Selector::All => (0..self.dbt.resources().len()).collect(),
            Selector::Union(all) => each(all)?.into_iter().flatten().collect(),
            Selector::Intersection(all) => {
                each(all)?.into_iter().reduce(|a, b| &a & &b).unwrap_or_default()
            }
            Selector::Difference(kept, dropped) => {
                &self.find(kept, is_excluded)? - &self.find(dropped, true)?
            }
            Selector::Criterion(criterion) => self.with_relatives(criterion, is_excluded)?,
        })
    }

    fn with_relatives(&mut self, criterion: &Criterion, is_excluded: bool) -> Result<Set> {
        let all = self.dbt.resources();
        let matched = self.matching(criterion)?;
        if matched.is_empty()
            && !self
                .files
                .mirrors
                .iter()
                .any(|it| criterion.value.split('.').next() == Some(&it.name))
        {
            self.warnings.push(Warning::new(
                format!("`{}` matches nothing that is enabled", criterion.written),
                None,
            ));
        }
        let up = |from: &Set, depth| relatives(from, depth, |at| &all[at].parents);
        let down = |from: &Set, depth| relatives(from, depth, |at| &self.dbt.children[at]);
        let mut found = match criterion.childrens_parents {
            true => up(&down(&matched, usize::MAX), usize::MAX),
            false => &up(&matched, criterion.parents) | &down(&matched, criterion.children),
        };
        let tests =
            down(&found, 1).into_iter().filter(|at| all[*at].kind.is_test() && !found.contains(at));
        let asked =
            criterion.indirect_selection.as_ref().or(self.selection.indirect_selection.as_ref());
        let mode = asked.map(String::as_str).or(self
            .dbt
            .dialect
            .settings
            .flags
            .get("indirect_selection")
            .and_then(Json::as_str));
        let tests: Set = match mode.filter(|_| !is_excluded).unwrap_or("eager") {
            "eager" => tests.collect(),
            "empty" => Set::new(),
            "buildable" => {
                let buildable = up(&found, usize::MAX);
                tests
                    .filter(|at| {
                        all[*at]
                            .parents
                            .iter()
                            .all(|it| buildable.contains(it) || all[*it].kind == Kind::Source)
                    })
                    .collect()
            }
            "cautious" => {
                let tests = Set::from_iter(tests);
                self.certain.extend(&found);
                self.doubtful.extend(&tests);
                return Ok(&found | &tests);
            }
            other => {
                return Err(Error::usage(format!(
                    "indirect selection cannot be `{other}`; it is one of: eager, cautious, buildable, empty"
                )));
            }
        };
        found.extend(tests);
        self.certain.extend(&found);
        Ok(found)
    }

    fn matching(&self, Criterion { method, value, .. }: &Criterion) -> Result<Set> {
        let (all, root) = (self.dbt.resources(), &self.dbt.dialect.settings.root);
        let those = |test: &dyn Fn(&Resource) -> bool| {
            Ok((0..all.len()).filter(|at| test(&all[*at])).collect())
        };
        let (pattern, parts) =
            (Pattern::new(value), Vec::from_iter(value.split('.').map(Pattern::new)));
        let path_of = |it: &Resource| it.location.path.clone();
        let ends_with_names = |it: &Resource| {
            let names = it.id.split('.').skip(1).collect::<Vec<_>>();
            let names =
                if it.kind == Kind::UnitTest { vec![it.package.as_str(), &it.name] } else { names };
            // A source's name alone means all its tables.
            let names =
                &names[..names.len() - usize::from(it.kind == Kind::Source && parts.len() == 1)];
            names.len() >= parts.len()
                && names.iter().rev().zip(parts.iter().rev()).all(|(name, part)| part.matches(name))
        };
        let is_generic = |it: &Resource| !it.property("test_metadata").is_null();
        match method.split_once('.').unwrap_or((method, "")) {
            ("fqn", _) => {
                let fqn = Fqn::new(value);
                those(&|it| it.kind != Kind::Source && (it.own_name == *value || fqn.matches(it)))
            }
            ("tag", _) => those(&|it| it.tags().iter().any(|tag| pattern.matches(tag))),
            ("package", _) => those(&|it| {
                pattern.matches(&it.package) || (value == "this" && it.package == *root)
            }),
            ("path", _) => {
                let pattern = Pattern::new(value.trim_start_matches("./").trim_end_matches('/'));
                let described = |it: &Resource| {
                    Some(
                        it.property("patch_path")
                            .as_str()?
                            .strip_prefix(&format!("{root}://"))?
                            .to_owned(),
                    )
                };
                those(&|it| {
                    path_of(it).ancestors().any(|it| pattern.matches(&it.to_string_lossy()))
                        || described(it).is_some_and(|it| pattern.matches(&it))
                })
            }
            ("file", _) => those(&|it| {
                [Path::file_name, Path::file_stem]
                    .iter()
                    .filter_map(|part| part(&it.location.path))
                    .any(|it| pattern.matches(&it.to_string_lossy()))
            }),
            ("resource_type", _) if Kind::NAMED.iter().any(|(name, _)| name == value) => {
                those(&|it| it.kind.name() == value)
            }
            (
                "source" | "exposure" | "metric" | "semantic_model" | "saved_query" | "unit_test",
                _,
            ) => those(&|it| it.kind.name() == method && ends_with_names(it)),
            ("config", keys) => those(&|it| {
                let mut keys = keys.split('.');
                let found = it
                    .config
                    .get(keys.next().unwrap_or_default())
                    .map(|top| keys.fold(top, |inner, key| &inner[key]));
                found.map_or(&[][..], items).iter().filter_map(text).any(|own| {
                    let ignores_case =
                        method == "config.severity" || own == "true" || own == "false";
                    own == *value || (ignores_case && own.eq_ignore_ascii_case(value))
                })
            }),
            ("group" | "access", _) => those(&|it| {
                it.configured(method)
                    .or((method == "access" && it.kind == Kind::Model).then_some("protected"))
                    == Some(value)
            }),
            ("test_name", _) => those(&|it| {
                it.property("test_metadata")["name"]
                    .as_str()
                    .is_some_and(|name| pattern.matches(name))
            }),
            ("test_type", _) => match value.as_str() {
                "generic" | "schema" => those(&is_generic),
                "singular" => those(&|it| it.kind == Kind::Test && !is_generic(it)),
                "data" => those(&|it| it.kind == Kind::Test),
                "unit" => those(&|it| it.kind == Kind::UnitTest),
                _ => Err(Error::usage(format!(
                    "`test_type` cannot be `{value}`; it is one of: generic, singular, data, unit"
                ))),
            },
            ("version", _) => those(&|it| {
                let [own, latest] = ["version", "latest_version"]
                    .map(|key| text(it.property(key)).and_then(|it| it.parse::<f64>().ok()));
                let standing = own.zip(latest).map(|(own, latest)| {
                    ["old", "latest", "prerelease"][(own.total_cmp(&latest) as i8 + 1) as usize]
                });
                it.kind == Kind::Model && standing.unwrap_or("none") == value
            }),
            ("state" | "result", _) => {
                let hint = "pass --state with the `target` folder of an earlier run";
                let folder = self.selection.state.clone().or_else(|| {
                    self.dbt.dialect.settings.environment.get("DBT_STATE").map(Into::into)
                });
                let folder = folder.ok_or_else(|| {
                    Error::usage(format!("`{method}:` needs an earlier state")).with_hint(hint)
                })?;
                those(&*self.dbt.compared_with(&self.files.root, &folder, method, value)?)
            }
            _ => Err(Error::usage(format!("the selector `{method}:{value}` is not supported"))),
        }
    }
}

/// These resources, and those that lie within `depth` steps of them.
fn relatives<'a>(from: &Set, depth: usize, next: impl Fn(usize) -> &'a Vec<usize>) -> Set {
    let (mut found, mut newest) = (from.clone(), Vec::from_iter(from.iter().copied()));
    for _ in 0..depth {
        newest = newest
            .iter()
            .flat_map(|at| next(*at))
            .copied()
            .filter(|at| found.insert(*at))
            .collect();
        if newest.is_empty() {
            break;
        }
    }
    found
}

/// A name that may have wildcards.
struct Pattern(String, Option<GlobSet>);

impl Pattern {
    fn new(text: &str) -> Self {
        let glob = (text.contains(['*', '?', '[']) && text.len() < 1024)
            .then(|| Glob::new(text).ok())
            .flatten();
        Self(text.to_owned(), glob.and_then(|glob| GlobSet::builder().add(glob).build().ok()))
    }

    fn matches(&self, name: &str) -> bool {
        self.1.as_ref().map_or(self.0 == name, |glob| glob.is_match(name))
    }
}

/// A resource's name, or the start of its dotted path, with or without its package. Only a path may have wildcards.
struct Fqn(Pattern);

impl Fqn {
    fn new(text: &str) -> Self {
        Self(Pattern::new(text))
    }

    fn matches(&self, resource: &Resource) -> bool {
        let starts = |path: &[String]| {
            let path = path.join(".");
            self.0.matches(&path)
                || path.strip_prefix(&self.0.0).is_some_and(|rest| rest.starts_with('.'))
        };
        self.0.0 == resource.name
            || resource.own_name.replace(".v", "_v") == self.0.0
            || starts(&resource.fqn)
            || starts(&resource.fqn[1..])
    }
}
