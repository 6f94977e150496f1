//! `alluvia deps`, with repositories in a scratch folder and a hub on loopback.

use std::fs;

use alluvia_test_servers::{Reply, Scripted};
use serde_json::json;

use super::project;
use crate::harness::{Output, Project};

/// A project with a hub of its own.
struct Rig {
    project: Project,
    hub: Scripted,
}

impl Rig {
    fn new() -> Self {
        let project = project(&[]);
        let shelf = project.path("shelf");
        let hub = Scripted::start(move |request| {
            let Some(name) = request.path.strip_prefix("/api/v1/acme/") else {
                let file = shelf.join(request.path.rsplit('/').next().unwrap());
                return fs::read(file).map_or(Reply::status(404), Reply::ok);
            };
            let mut versions = json!({});
            for file in fs::read_dir(&shelf).unwrap() {
                let file = file.unwrap().file_name().into_string().unwrap();
                let rest = file.strip_prefix(&name.replace(".json", "-"));
                if let Some(version) = rest.and_then(|rest| rest.strip_suffix(".tar.gz")) {
                    let required = if version.starts_with('9') { ">=9.0.0" } else { ">=1.0.0" };
                    versions[version] = json!({
                        "downloads": {"tarball": format!("{}/{file}", request.origin())},
                        "require_dbt_version": [required],
                    });
                }
            }
            if versions == json!({}) {
                Reply::status(404)
            } else {
                Reply::json(json!({"versions": versions}))
            }
        });
        Self { project, hub }
    }

    /// Writes a package whose macro `version` tells its version.
    fn write(&self, folder: &str, name: &str, version: &str, needs: &str) {
        let write =
            |file: &str, text: String| self.project.write(&format!("{folder}/{file}"), &text);
        write("dbt_project.yml", format!("name: {name}\n"));
        write("macros/version.sql", format!("{{% macro version() %}}'{version}'{{% endmacro %}}"));
        write("packages.yml", format!("packages: [{needs}]\n"));
    }

    fn publish(&self, name: &str, version: &str, needs: &str) {
        let folder = format!("{name}-{version}");
        self.write(&format!("shelf/{folder}"), name, version, needs);
        self.project.shell(&format!("cd shelf; tar czf {folder}.tar.gz {folder}")).ok();
    }

    /// Commits and tags a version of the package `tools`, which lies in a subdirectory of the repository.
    fn commit(&self, version: &str) {
        self.write("repository/tools", "tools", version, "");
        let git = "git -C repository -c user.name=test -c user.email=test@example.com";
        let script =
            format!("{git} init -q; {git} add .; {git} commit -qm next; {git} tag v{version}");
        self.project.shell(&script).ok();
    }

    fn deps(&self, packages: &str, flags: &str) -> Output {
        self.project.write("packages.yml", &format!("packages: [{packages}]\n"));
        let mut command = self.project.command(&format!("deps {flags}"));
        command.env("DBT_PACKAGE_HUB_URL", self.hub.url()).env("DBT_ENV_SECRET_TOKEN", "hunter2");
        Output::of(&mut command)
    }

    /// Each installed package, with its version.
    fn installed(&self) -> Vec<String> {
        let folders = fs::read_dir(self.project.path("dbt_packages")).unwrap();
        let mut all = Vec::from_iter(folders.map(|folder| {
            let name = folder.unwrap().file_name().into_string().unwrap();
            let text = self.project.read(&format!("dbt_packages/{name}/macros/version.sql"));
            format!("{name} {}", text.split('\'').nth(1).unwrap())
        }));
        all.sort();
        all
    }
}

const ANY_BASE: &str = "{package: acme/base, version: '>=1.0.0'}";

#[test]
fn packages_of_every_kind_and_theirs_are_installed_and_used() {
    let rig = Rig::new();
    rig.publish("base", "1.0.0", "");
    rig.publish("packed", "2.0.0", "");
    rig.commit("3.0.0");
    rig.write("near", "near", "4.0.0", ANY_BASE);
    let tarball = format!("{{tarball: '{}/packed-2.0.0.tar.gz', name: packed}}", rig.hub.url());
    rig.deps(&format!("{{local: near}}, {{git: repository, subdirectory: tools}}, {tarball}"), "")
        .ok()
        .prints("4 packages installed");

    let versions =
        ["base", "packed", "tools", "near"].map(|it| format!("{{{{ {it}.version() }}}} as {it}"));
    rig.project.write("models/versions.sql", &format!("select {}", versions.join(", ")));
    rig.project.run();
    assert_eq!(rig.project.table("versions"), ["1.0.0|2.0.0|3.0.0|4.0.0"]);
    assert!(rig.project.path("dbt_packages/near").is_symlink());
}

#[test]
fn the_latest_version_that_suits_everyone_is_taken() {
    let rig = Rig::new();
    rig.publish("extra", "1.0.0", "");
    rig.publish("base", "1.2.0", "");
    rig.publish("base", "1.10.0", "");
    rig.publish("base", "2.0.0", "{package: acme/extra, version: 1.0.0}");
    rig.publish("base", "2.1.0-rc1", "");
    rig.publish("base", "9.0.0", "");
    rig.publish("picky", "1.0.0", "{package: acme/base, version: ['>=1.0.0', '<2.0.0']}");

    rig.deps(ANY_BASE, "").ok();
    assert_eq!(rig.installed(), ["base 2.0.0", "extra 1.0.0"]);
    rig.deps(&format!("{ANY_BASE}, {{package: acme/picky, version: 1.0.0}}"), "").ok();
    assert_eq!(rig.installed(), ["base 1.10.0", "picky 1.0.0"]);
    rig.deps("{package: acme/base, version: '>=2.0.0', install_prerelease: true}", "").ok();
    assert_eq!(rig.installed(), ["base 2.1.0-rc1"]);
}

#[test]
fn the_lock_file_holds_until_an_upgrade_or_another_request() {
    let rig = Rig::new();
    rig.publish("base", "1.0.0", "");
    rig.commit("1.0.0");
    let wanted = format!("{ANY_BASE}, {{git: repository, subdirectory: tools}}");
    rig.deps(&wanted, "").ok();
    rig.project.append("package-lock.yml", "# Untouched.\n");
    rig.publish("base", "1.1.0", "");
    rig.commit("1.1.0");

    rig.deps(&wanted, "").ok();
    assert_eq!(rig.installed(), ["base 1.0.0", "tools 1.0.0"]);
    assert!(rig.project.read("package-lock.yml").ends_with("# Untouched.\n"));
    rig.deps(&wanted, "--upgrade").ok();
    assert_eq!(rig.installed(), ["base 1.1.0", "tools 1.1.0"]);

    rig.publish("base", "1.2.0", "");
    rig.deps(&wanted.replace("git:", "revision: v1.0.0, git:"), "").ok();
    assert_eq!(rig.installed(), ["base 1.1.0", "tools 1.0.0"]);
}

#[test]
fn dbt_obeys_our_lock_file() {
    let rig = Rig::new();
    rig.publish("base", "1.0.0", "");
    rig.publish("packed", "1.0.0", "");
    rig.commit("1.0.0");
    rig.write("nær", "near", "1.0.0", "");
    let wanted = format!(
        "{{local: nær}}, {{git: '{}', subdirectory: tools, warn-unpinned: false}}, {{tarball: '{}/packed-1.0.0.tar.gz', name: packed}}, {ANY_BASE}",
        rig.project.path("repository").display(),
        rig.hub.url(),
    );
    rig.deps(&wanted, "").ok();
    let ours = rig.project.read("package-lock.yml");
    rig.commit("1.1.0");

    let mut dbt = super::comparison::dbt(&rig.project);
    Output::of(dbt.args(["deps", "--lock"]).env("DBT_PACKAGE_HUB_URL", rig.hub.url() + "/")).ok();
    assert_eq!(rig.project.read("package-lock.yml"), ours);
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_installed_packages() {
    let rig = Rig::new();
    rig.publish("base", "1.0.0", "");
    rig.publish("base", "2.0.0", "");
    rig.publish("picky", "1.0.0", "{package: acme/base, version: '<2.0.0'}");
    rig.commit("1.0.0");
    rig.write("twin", "base", "3.0.0", "");
    rig.write("user", "user", "1.0.0", "{git: repository, subdirectory: tools, revision: HEAD}");
    rig.project.write("shelf/cut-1.0.0.tar.gz", "not an archive");
    rig.write("shelf/linked", "linked", "1.0.0", "");
    rig.project.shell("cd shelf; ln -s ../.. linked/up; tar czf linked-1.0.0.tar.gz linked").ok();
    rig.deps("{package: acme/base, version: 1.0.0}", "").ok();
    let lock = rig.project.read("package-lock.yml");

    for (added, why) in [
        ("{package: acme/picky, version: 1.0.0}", "shop asks for 2.0.0; picky asks for <2.0.0"),
        ("{package: acme/picky, version: 5.0.0}", "its newest versions are 1.0.0"),
        ("{package: acme/picky, version: '~1'}", "`~1` is not a version of acme/picky"),
        ("{package: acme/absent, version: 1.0.0}", "404"),
        ("{package: ../picky, version: 1.0.0}", "is not the name of a package"),
        ("{package: acme/cut, version: 1.0.0}", "cannot be unpacked"),
        ("{package: acme/linked, version: 1.0.0}", "is a link to outside the package"),
        ("{local: twin}", "two packages are named `base`"),
        ("{local: absent}", "absent has no dbt_project.yml"),
        ("{git: repository, revision: v7}", "has no revision \"v7\""),
        ("{git: repository, subdirectory: ../../../twin}", "lies outside the repository"),
        (
            "{git: repository, subdirectory: tools, revision: v1.0.0}, {local: user}",
            "several revisions",
        ),
    ] {
        let output =
            rig.deps(&format!("{{package: acme/base, version: 2.0.0}}, {added}"), "").says(why);
        assert!(!output.status.success(), "{output}");
        assert_eq!(rig.installed(), ["base 1.0.0"], "{added}");
        assert_eq!(rig.project.read("package-lock.yml"), lock, "{added}");
    }
}

#[test]
fn a_token_in_a_url_is_neither_shown_nor_locked() {
    let rig = Rig::new();
    rig.publish("packed", "1.0.0", "");
    let token = "{{ env_var('DBT_ENV_SECRET_TOKEN') }}";
    let wanted =
        format!("{{tarball: \"{}/{token}/packed-1.0.0.tar.gz\", name: packed}}", rig.hub.url());

    rig.deps(&wanted, "").ok().hides("hunter2");
    assert_eq!(rig.hub.requests()[0].path, "/hunter2/packed-1.0.0.tar.gz");
    let lock = rig.project.read("package-lock.yml");
    assert!(lock.contains(token) && !lock.contains("hunter2"), "{lock}");
    rig.deps(&wanted.replace("1.0.0", "2.0.0"), "").exits(1).says("404").hides("hunter2");
}

#[test]
fn a_local_package_in_the_install_folder_is_not_replaced() {
    let rig = Rig::new();
    rig.write("dbt_packages/near", "near", "1.0.0", "");
    rig.deps("{local: dbt_packages/near}", "").exits(2).says("would replace");
    assert_eq!(rig.installed(), ["near 1.0.0"]);
}
