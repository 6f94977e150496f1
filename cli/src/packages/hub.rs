//! Asks dbt's package hub for the versions of a package, and chooses one.

use std::collections::HashMap;
use std::path::Path;

use alluvia_core::Dependencies;
use serde_json::{Map, Value as Json};

use super::invalid;
use super::versions::{self, Bound};
use crate::install::{Result, cannot, fetch};

const USUAL_URL: &str = "https://hub.getdbt.com";

/// It asks for each package once.
pub(super) struct Hub<'a> {
    scratch: &'a Path,
    releases: HashMap<String, Map<String, Json>>,
}

impl<'a> Hub<'a> {
    pub(super) fn new(scratch: &'a Path) -> Self {
        Self { scratch, releases: HashMap::new() }
    }

    /// The locked version if the bounds allow it, and else the latest that they allow, with the URL of its archive.
    pub(super) fn choose(
        &mut self,
        name: &str,
        bounds: &[Bound],
        takes_prereleases: bool,
        locked: Option<&str>,
    ) -> Result<Option<(String, String)>> {
        let takes_prereleases = takes_prereleases || bounds.iter().any(Bound::names_a_prerelease);
        let allowed = self.releases(name)?.iter().filter_map(|(written, release)| {
            let (version, is_locked) = (versions::parse(written)?, locked == Some(written));
            let url = release["downloads"]["tarball"].as_str().filter(|url| is_on_the_web(url))?;
            let is_allowed = bounds.iter().all(|bound| bound.allows(&version))
                && (takes_prereleases || version.pre.is_empty());
            is_allowed.then(|| ((is_locked, suits_us(release), version), written, url))
        });
        Ok(allowed.max().map(|(_, version, url)| (version.clone(), url.to_owned())))
    }

    /// The newest few versions, for a message.
    pub(super) fn newest(&mut self, name: &str) -> Result<String> {
        let mut all = Vec::from_iter(self.releases(name)?.keys().map(String::as_str));
        all.sort_by_key(|it| std::cmp::Reverse(versions::parse(it)));
        all.truncate(5);
        Ok(all.join(", "))
    }

    fn releases(&mut self, name: &str) -> Result<&Map<String, Json>> {
        if !self.releases.contains_key(name) {
            self.releases.insert(name.to_owned(), self.ask(name)?);
        }
        Ok(&self.releases[name])
    }

    fn ask(&self, name: &str) -> Result<Map<String, Json>> {
        let is_word = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it))
        };
        if !name.split_once('/').is_some_and(|(owner, own)| is_word(owner) && is_word(own)) {
            return Err(invalid(format!("`{name}` is not the name of a package on the hub"))
                .with_hint("write it as owner/name"));
        }
        let hub = std::env::var("DBT_PACKAGE_HUB_URL").ok().filter(|url| !url.is_empty());
        let url = format!(
            "{}/api/v1/{name}.json",
            hub.as_deref().unwrap_or(USUAL_URL).trim_end_matches('/')
        );
        let file = fetch::file(&url, &self.scratch.join("reply.json")).map_err(|failure| {
            failure.with_hint("check the package's name, and DBT_PACKAGE_HUB_URL if it is set")
        })?;
        let reply = std::fs::read(&file).map_err(cannot("read", &file))?;
        match serde_json::from_slice::<Json>(&reply).unwrap_or_default().get_mut("versions") {
            Some(Json::Object(releases)) => Ok(std::mem::take(releases)),
            _ => Err(invalid(format!(
                "{} does not list the versions of a package",
                fetch::shown(&url)
            ))),
        }
    }
}

/// A hub may not point at a file of this machine.
fn is_on_the_web(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// Whether a release is written for the version of dbt that we follow.
fn suits_us(release: &Json) -> bool {
    let required = &release["require_dbt_version"];
    let required = required.as_array().map_or(std::slice::from_ref(required), Vec::as_slice);
    let mut bounds = required
        .iter()
        .filter_map(Json::as_str)
        .flat_map(|it| it.split(','))
        .filter_map(Bound::parse);
    versions::parse(Dependencies::DBT_VERSION)
        .is_none_or(|own| bounds.all(|bound| bound.allows(&own)))
}
