//! dbt's version ranges: a list of bounds such as `>=1.2.0`, all of which must hold.

use semver::Version;

pub(super) struct Bound {
    operator: &'static str,
    version: Version,
}

impl Bound {
    /// A version with no operator means just that version.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let operator =
            [">=", "<=", ">", "<", "=", ""].into_iter().find(|it| text.starts_with(it))?;
        Some(Self { operator, version: parse(&text[operator.len()..])? })
    }

    pub(super) fn names_a_prerelease(&self) -> bool {
        !self.version.pre.is_empty()
    }

    pub(super) fn allows(&self, version: &Version) -> bool {
        let (order, numbers) =
            (version.cmp_precedence(&self.version), |it: &Version| (it.major, it.minor, it.patch));
        match self.operator {
            ">=" => order.is_ge(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            // Whoever stays below 2.0.0 does not want its prereleases either.
            "<" if !self.names_a_prerelease() => numbers(version) < numbers(&self.version),
            "<" => order.is_lt(),
            _ => order.is_eq(),
        }
    }
}

/// Unlike in semantic versioning, a prerelease needs no hyphen, as in `1.0.0b2`.
pub(super) fn parse(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches('v');
    let end = text.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(text.len());
    let (numbers, rest) = text.split_at(end);
    let hyphen = if rest.starts_with(char::is_alphabetic) { "-" } else { "" };
    Version::parse(&format!("{numbers}{hyphen}{rest}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_allows_what_it_does_in_dbt() {
        for (bound, version, is_allowed) in [
            ("1.2.0", "1.2.0", true),
            ("1.2.0", "1.2.1", false),
            ("=1.2.0", "1.2.0", true),
            (">=1.2.0", "1.10.0", true),
            (">1.2.0", "1.2.0", false),
            ("<=1.2.0", "1.2.0", true),
            ("<2.0.0", "2.0.0-rc1", false),
            ("<2.0.0-rc2", "2.0.0rc1", true),
        ] {
            let found = Bound::parse(bound).unwrap().allows(&parse(version).unwrap());
            assert_eq!(found, is_allowed, "{bound} {version}");
        }
        assert!(Bound::parse("~1.2").is_none());
    }

    #[test]
    fn damaged_bounds_never_panic() {
        let version = parse("1.2.0").unwrap();
        alluvia_fuzz::survives(&[">=1.2.0", "<v2.0.0rc1+b.7"], |_, text| {
            Bound::parse(text).is_some_and(|bound| bound.allows(&version))
        });
    }
}
