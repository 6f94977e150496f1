//! Chooses models with selectors such as `m`, `+m`, `m+`, `tag:x`, `stg_*` or a folder.

use std::collections::BTreeSet;
use std::path::Path;

use globset::GlobBuilder;

use super::graph::reachable;
use super::{Files, Graph, Model, nearest};
use crate::{Error, Listed, Location, Result, Selection, Warning};

/// What a selection means, each by its place in its list of [`Files`].
#[derive(Default)]
pub(crate) struct Picked {
    /// Each comes after those that it reads.
    pub models: Vec<usize>,
    pub tests: Vec<usize>,
    /// The freshness checks.
    pub sources: Vec<usize>,
    pub warnings: Vec<Warning>,
}

impl Graph {
    pub(crate) fn pick(&self, files: &Files, selection: &Selection) -> Result<Picked> {
        let mut picked = match &files.dbt {
            Some(dbt) => dbt.pick(files, self, selection)?,
            None => self.pick_own(files, selection)?,
        };
        picked.models.retain(|at| selection.takes(files.models[*at].resource_type()));
        picked.tests.retain(|at| selection.takes(files.query_tests[*at].resource_type()));
        Ok(picked)
    }

    /// A test goes with any model that it reads. One that reads none, and a freshness check, go with the whole project.
    fn pick_own(&self, files: &Files, selection: &Selection) -> Result<Picked> {
        if selection.selector.is_some() || selection.state.is_some() {
            return Err(Error::usage("`--selector` and `--state` work only in a dbt project"));
        }
        let split = |words: &[String]| {
            words.iter().cloned().partition::<Vec<_>, _>(|it| it.starts_with("source:"))
        };
        let ((sources, select), (not_sources, exclude)) =
            (split(&selection.select), split(&selection.exclude));
        let models = if select.is_empty() && !sources.is_empty() {
            Vec::new()
        } else {
            self.select(files, &select, &exclude)?
        };
        let everything = selection.select.is_empty() && selection.models.is_empty();
        let is_among = |name: &str, words: &[String]| {
            words.iter().any(|word| {
                format!("source:{name}.").starts_with(&format!("{}.", word.trim_end_matches(".*")))
            })
        };
        if let Some(stray) = sources.iter().find(|word| {
            !files.freshness.iter().any(|it| is_among(&it.name, std::slice::from_ref(word)))
        }) {
            return Err(Error::usage(format!("no source with `freshness` matches `{stray}`")));
        }
        let is_checked =
            |name: &str| (everything || is_among(name, &sources)) && !is_among(name, &not_sources);
        Ok(Picked {
            tests: self.tests_of(files, &models, everything),
            sources: (0..files.freshness.len())
                .filter(|at| is_checked(&files.freshness[*at].name))
                .collect(),
            models,
            warnings: Vec::new(),
        })
    }

    /// The tests that read one of these models, and with `everything`, those that read none.
    pub(crate) fn tests_of(&self, files: &Files, models: &[usize], everything: bool) -> Vec<usize> {
        let is_wanted = |at: &usize| match self.test_parents(*at) {
            [] => everything,
            reads => reads.iter().any(|model| models.contains(model)),
        };
        (0..files.query_tests.len()).filter(is_wanted).collect()
    }

    /// What `ls` shows.
    pub(crate) fn list(&self, files: &Files, selection: &Selection) -> Result<Vec<Listed>> {
        let picked = self.pick(files, selection)?;
        let id = |at: &usize| {
            format!(
                "{}.{}.{}",
                files.models[*at].resource_type(),
                files.name,
                files.models[*at].name
            )
        };
        let listed =
            |name: &String, resource_type: &str, location: &Location, parents: &[usize]| Listed {
                name: name.clone(),
                resource_type: resource_type.to_owned(),
                unique_id: format!("{resource_type}.{}.{name}", files.name),
                selector: name.clone(),
                path: location.path.clone(),
                tags: Vec::new(),
                depends_on: parents.iter().map(id).collect(),
            };
        let own = picked
            .models
            .iter()
            .map(|at| (*at, &files.models[*at]))
            .filter(|(_, it)| files.dbt.is_none() || it.mirror.is_some());
        let own = own.map(|(at, it)| Listed {
            tags: it.tags.clone(),
            ..listed(&it.name, it.resource_type(), &it.location, self.parents(at))
        });
        let others = match &files.dbt {
            Some(dbt) => dbt.list(files, selection)?,
            None => (picked.tests.iter().map(|at| (*at, &files.query_tests[*at])))
                .map(|(at, it)| {
                    listed(&it.name, it.resource_type(), &it.location, self.test_parents(at))
                })
                .collect(),
        };
        Ok(own.chain(others).collect())
    }

    /// Returns the selected models in dependency order. An empty `select` means all models. As in dbt, a space between
    /// selectors means their union and a comma means their intersection.
    pub(crate) fn select(
        &self,
        files: &Files,
        select: &[String],
        exclude: &[String],
    ) -> Result<Vec<usize>> {
        let (chosen, excluded) = (self.union(files, select)?, self.union(files, exclude)?);
        let is_wanted =
            |at: &usize| (select.is_empty() || chosen.contains(at)) && !excluded.contains(at);
        Ok(self.order.iter().copied().filter(is_wanted).collect())
    }

    fn union(&self, files: &Files, selectors: &[String]) -> Result<BTreeSet<usize>> {
        let mut all = BTreeSet::new();
        for selector in selectors {
            // We try the whole text first, since a model's name may itself contain a space or a comma.
            match self.one(files, selector.trim()) {
                Ok(found) => all.extend(found),
                Err(error) if selector.trim().is_empty() => return Err(error),
                Err(_) => {
                    for word in selector.split_whitespace() {
                        all.extend(self.intersection(files, word)?);
                    }
                }
            }
        }
        Ok(all)
    }

    fn intersection(&self, files: &Files, selector: &str) -> Result<BTreeSet<usize>> {
        let sets =
            selector.split(',').map(|part| self.one(files, part)).collect::<Result<Vec<_>>>()?;
        sets.into_iter().reduce(|a, b| &a & &b).filter(|both| !both.is_empty()).ok_or_else(|| {
            no_match(selector).with_hint("a comma means both at once; for either, use a space")
        })
    }

    fn one(&self, files: &Files, selector: &str) -> Result<BTreeSet<usize>> {
        let pattern = selector.strip_prefix('+').unwrap_or(selector);
        let pattern = pattern.strip_suffix('+').unwrap_or(pattern);
        let mut found = matching(files, pattern);
        if found.is_empty() {
            return Err(explain(files, selector, pattern));
        }
        let seeds = found.clone();
        for (asked, edges) in
            [(selector.starts_with('+'), &self.parents), (selector.ends_with('+'), &self.children)]
        {
            if asked {
                found.extend(reachable(edges, seeds.iter().copied()));
            }
        }
        Ok(found)
    }
}

fn matching(files: &Files, pattern: &str) -> BTreeSet<usize> {
    let all = |test: &dyn Fn(&Model) -> bool| -> BTreeSet<usize> {
        (0..files.models.len()).filter(|at| test(&files.models[*at])).collect()
    };
    if let Some(tag) = pattern.strip_prefix("tag:") {
        return all(&|model| model.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)));
    }
    if let Some(kind) = pattern.strip_prefix("resource_type:") {
        return all(&|model| model.resource_type() == kind);
    }
    let lower = pattern.to_lowercase();
    let named = all(&|model| {
        model.name.to_lowercase() == lower
            || model.mirror().is_some_and(|mirror| mirror.name.to_lowercase() == lower)
            || (model.is_whole_mirror() && model.table_named(pattern).is_some())
    });
    let pattern = pattern.strip_prefix("path:").unwrap_or(pattern).trim_start_matches("./");
    if !named.is_empty() || pattern.is_empty() {
        return named;
    }
    let glob = (pattern.contains(['*', '?', '[']) && pattern.len() < 1024)
        .then(|| GlobBuilder::new(pattern).case_insensitive(true).build().ok())
        .flatten()
        .and_then(|glob| globset::GlobSet::builder().add(glob).build().ok());
    all(&|model| {
        let path = &model.location.path;
        // A path may be relative to the project's folder or to the models' folder.
        let inside: &Path = &path.iter().skip(1).collect::<std::path::PathBuf>();
        match &glob {
            Some(glob) => {
                glob.is_match(&model.name)
                    || (pattern.contains('/') && (glob.is_match(path) || glob.is_match(inside)))
            }
            None => path.starts_with(pattern) || inside.starts_with(pattern),
        }
    })
}

fn no_match(selector: &str) -> Error {
    Error::usage(format!("no model matches `{selector}`"))
}

fn explain(files: &Files, selector: &str, pattern: &str) -> Error {
    let models = files.models.iter();
    let near = match pattern.strip_prefix("tag:") {
        Some(tag) => {
            let tags = models.flat_map(|model| &model.tags).map(String::as_str);
            nearest(tag, tags).map(|tag| format!("tag:{tag}"))
        }
        None => nearest(pattern, models.map(|model| model.name.as_str())).map(str::to_owned),
    };
    no_match(selector).with_hint(match near {
        _ if files.disabled.iter().any(|name| name == pattern) => "it is not enabled".to_owned(),
        Some(near) => format!("did you mean `{near}`?"),
        None => "give a model's name, tag:NAME, a folder, or a pattern such as stg_*".to_owned(),
    })
}
