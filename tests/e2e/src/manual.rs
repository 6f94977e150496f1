//! The manual's walkthroughs do what they show.

use crate::harness::{Project, workspace};

/// Writes each block that begins with its file's name, and runs each command of a console block.
/// A command must print the lines that follow it, or if there are none, succeed.
fn follow(page: &str) {
    let (project, mut commands) = (Project::duckdb(), 0);
    let text = std::fs::read_to_string(workspace().join("docs").join(page)).unwrap();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        let name = body.lines().next().unwrap().trim_start_matches(['#', '-', ' ']);
        if ["models/", "tests/", "seeds/", "sources.yml"].iter().any(|it| name.starts_with(it)) {
            project.write(name, body);
        }
        for step in format!("\n{body}").split("\n$ ").skip(1).filter(|_| language == "console") {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let output = project.shell(command);
            let printed = output.to_string().contains(shown.trim_end());
            assert!(printed && (output.status.success() || !shown.is_empty()), "{step}\n{output}");
            commands += 1;
        }
    }
    assert!(commands > 0, "{page} has no commands");
}

#[test]
fn every_walkthrough_works() {
    for page in
        "batches files followers incremental mirrors partitions plan-and-verify schema-changes snapshots testing"
            .split(' ')
    {
        follow(&format!("{page}.md"));
    }
}
