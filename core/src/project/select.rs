//! Chooses models with selectors such as `m`, `+m`, `m+`, `tag:x`, `stg_*` or a folder.

use std::collections::BTreeSet;
use std::path::Path;

use globset::GlobBuilder;

use super::graph::reachable;
use super::{Files, Graph, Model, nearest};
use crate::{Error, Result};

impl Graph {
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
