//! Finds one version of each package that suits all who ask for it.

use std::path::Path;

use alluvia_core::{Dependencies, Dependency, OpenOptions};

use super::hub::Hub;
use super::invalid;
use super::lock::Lock;
use super::source::{self, Fetched, Pin};
use super::versions::Bound;
use crate::install::Result;

/// Versions that ask for each other in turn would never settle.
const MOST_PASSES: usize = 50;

/// All that is asked of one package, each with the name of the project that asks.
type Requests = Vec<(String, Dependency)>;

struct Resolver<'a> {
    project: &'a Dependencies,
    lock: &'a Lock<'a>,
    options: &'a OpenOptions,
    scratch: &'a Path,
    hub: Hub<'a>,
    /// Every version that was fetched, by the pin that was asked for.
    fetched: Vec<(Pin, Fetched)>,
}

/// The project's packages and theirs, by name.
///
/// A pass takes each package when it is first asked for. If a later request rules that version out, the next pass starts
/// with a better one.
pub(super) fn all(
    project: &Dependencies,
    lock: &Lock<'_>,
    options: &OpenOptions,
    scratch: &Path,
) -> Result<Vec<Fetched>> {
    let mut resolver =
        Resolver { project, lock, options, scratch, hub: Hub::new(scratch), fetched: Vec::new() };
    let mut better = Vec::new();
    for _ in 0..MOST_PASSES {
        let taken = resolver.pass(&better)?;
        let chosen = Vec::from_iter(taken.iter().map(|(requests, _)| resolver.choose(requests)));
        let known = better.len();
        for ((requests, pin), chosen) in taken.iter().zip(&chosen) {
            better.extend(
                chosen.iter().filter(|it| *it != pin).map(|it| (requests[0].1.clone(), it.clone())),
            );
        }
        // A conflict counts only now, since it may have come from a version that was given up.
        if better.len() == known {
            let chosen = chosen.into_iter().collect::<Result<Vec<_>>>()?;
            let kept = resolver.fetched.into_iter().filter(|(pin, _)| chosen.contains(pin));
            return with_distinct_names(project, kept.map(|(_, it)| it).collect());
        }
    }
    Err(invalid("the packages' versions depend on each other, and do not settle")
        .with_hint("give exact versions in packages.yml"))
}

fn with_distinct_names(project: &Dependencies, mut all: Vec<Fetched>) -> Result<Vec<Fetched>> {
    all.sort_by(|a, b| a.package.name.cmp(&b.package.name));
    if let Some(it) = all.iter().find(|it| it.package.name == project.name) {
        return Err(invalid(format!(
            "the package {} has the project's own name, `{}`",
            it.pin, project.name
        )));
    }
    // Two paths may lead to one folder.
    all.dedup_by(|a, b| a.package.root == b.package.root);
    if let Some([a, b]) = all.windows(2).find(|pair| pair[0].package.name == pair[1].package.name) {
        let why = format!("two packages are named `{}`: {} and {}", a.package.name, a.pin, b.pin);
        return Err(invalid(why).with_hint("ask for it from one place only"));
    }
    Ok(all)
}

/// Whether two entries mean one package, at whatever version.
pub(super) fn is_same_package(a: &Dependency, b: &Dependency) -> bool {
    use Dependency::{Git, Hub, Local, Tarball};
    match (a, b) {
        (Local { path: a, .. }, Local { path: b, .. }) => a == b,
        (Git { url: a, subdirectory: in_a, .. }, Git { url: b, subdirectory: in_b, .. }) => {
            a.trim_end_matches(".git") == b.trim_end_matches(".git") && in_a == in_b
        }
        (Hub { name: a, .. }, Hub { name: b, .. })
        | (Tarball { url: a, .. }, Tarball { url: b, .. }) => a == b,
        _ => false,
    }
}

impl Resolver<'_> {
    /// Walks from the project through every package, and returns what was asked of each and which version was taken.
    fn pass(&mut self, better: &[(Dependency, Pin)]) -> Result<Vec<(Requests, Pin)>> {
        let requests_of = |it: &Dependencies| {
            Requests::from_iter(it.declared.iter().map(|own| (it.name.clone(), own.clone())))
        };
        let mut waiting = std::collections::VecDeque::from(requests_of(self.project));
        let mut taken = Vec::<(Requests, Pin)>::new();
        while let Some(request) = waiting.pop_front() {
            if let Some((requests, _)) =
                taken.iter_mut().find(|(all, _)| is_same_package(&all[0].1, &request.1))
            {
                requests.push(request);
                continue;
            }
            let pin = match better.iter().rfind(|(it, _)| is_same_package(it, &request.1)) {
                Some((_, pin)) => pin.clone(),
                None => self.choose(std::slice::from_ref(&request))?,
            };
            waiting.extend(requests_of(self.fetch(&pin)?));
            taken.push((vec![request], pin));
        }
        Ok(taken)
    }

    fn fetch(&mut self, pin: &Pin) -> Result<&Dependencies> {
        let at = self.fetched.iter().position(|(own, _)| own == pin).unwrap_or(self.fetched.len());
        if at == self.fetched.len() {
            let into = self.scratch.join(at.to_string());
            self.fetched
                .push((pin.clone(), source::fetch(pin, &self.project.root, self.options, &into)?));
        }
        Ok(&self.fetched[at].1.package)
    }

    fn choose(&mut self, requests: &[(String, Dependency)]) -> Result<Pin> {
        let (first, locked) = (&requests[0].1, self.lock.version_of(&requests[0].1));
        Ok(match first.clone() {
            Dependency::Local { path, written } => Pin::Local { path, written },
            Dependency::Tarball { url, written } => Pin::Tarball { url, written },
            Dependency::Git { url, written, subdirectory, .. } => {
                let mut revisions = requests.iter().flat_map(|(_, it)| versions(it));
                let revision = revisions.next();
                if revisions.any(|other| Some(other) != revision) {
                    let shown = crate::install::fetch::shown(&written);
                    return Err(invalid(format!(
                        "{shown} is wanted at several revisions: {}",
                        listed(requests)
                    )));
                }
                let revision = locked.or(revision.map(String::as_str)).map(str::to_owned);
                Pin::Git { url, written, revision, subdirectory }
            }
            Dependency::Hub { name, .. } => {
                let written =
                    requests.iter().flat_map(|(_, it)| versions(it)).flat_map(|it| it.split(','));
                let bounds = written.map(|text| {
                    Bound::parse(text).ok_or_else(|| {
                        invalid(format!("`{text}` is not a version of {name}")).with_hint(
                            r#"write one such as 1.2.0, or a range such as [">=1.2.0", "<2.0.0"]"#,
                        )
                    })
                });
                let bounds = bounds.collect::<Result<Vec<_>>>()?;
                let prerelease = requests
                    .iter()
                    .any(|(_, it)| matches!(it, Dependency::Hub { prerelease: true, .. }));
                let Some((version, url)) = self.hub.choose(&name, &bounds, prerelease, locked)?
                else {
                    return Err(invalid(format!(
                        "no version of {name} will do: {}",
                        listed(requests)
                    ))
                    .with_hint(format!("its newest versions are {}", self.hub.newest(&name)?)));
                };
                Pin::Hub { name, version, url }
            }
        })
    }
}

/// The bounds or the revision that an entry names.
pub(super) fn versions(dependency: &Dependency) -> &[String] {
    match dependency {
        Dependency::Hub { versions, .. } => versions,
        Dependency::Git { revision, .. } => revision.as_slice(),
        _ => &[],
    }
}

fn listed(requests: &[(String, Dependency)]) -> String {
    let named = requests.iter().filter(|(_, it)| !versions(it).is_empty());
    Vec::from_iter(named.map(|(who, it)| format!("{who} asks for {}", versions(it).join(", "))))
        .join("; ")
}
