//! Coverage, against gcov's for the same program on the host, and read by genhtml.

use std::collections::BTreeMap;
use std::process::Command;

use super::{build, run};
use crate::support::{line_of, output_of, repository};

/// Whether each line ran, by gcov.
fn on_the_host() -> BTreeMap<u64, bool> {
    let (folder, source) = (tempfile::tempdir().unwrap(), repository("hil/firmware/frameworks/covered.c"));
    output_of(Command::new("gcc").args(["--coverage", "-o", "covered"]).arg(&source).current_dir(&folder));
    output_of(&mut Command::new(folder.path().join("covered")));
    let report = output_of(Command::new("gcov").args(["--stdout", "covered.gcda"]).current_dir(&folder));
    let rows = report.lines().filter_map(|row| {
        let mut fields = row.split(':').map(str::trim);
        let (runs, line) = (fields.next()?, fields.next()?.parse().ok()?);
        (runs != "-").then_some((line, runs != "#####"))
    });
    rows.collect()
}

#[test]
fn lines_ran_as_gcov_says_at_every_optimisation_and_each_branch_has_its_ways() {
    let expected = on_the_host();
    for level in ["-O0", "-Og", "-O2", "-Os"] {
        let source = repository("hil/firmware/frameworks/covered.c");
        let ran = run(
            &build(&format!("covered{level}"), "unity", &[source.to_str().unwrap(), level]),
            &["--coverage", "lcov.info"],
        );
        assert_eq!(ran.code, 0, "{ran}");
        let lcov = std::fs::read_to_string(ran.folder.path().join("lcov.info")).unwrap();
        assert!(!lcov.contains("newlib") && !lcov.contains("unity.c"), "{lcov}");
        let file = lcov.split("end_of_record").find(|file| file.contains("covered.c")).unwrap();
        let rows =
            |kind| file.lines().filter_map(move |row| Some(row.strip_prefix(kind)?.split(',').collect::<Vec<_>>()));

        let ours: BTreeMap<u64, bool> = rows("DA:").map(|row| (row[0].parse().unwrap(), row[1] != "0")).collect();
        let common: Vec<_> = ours.iter().filter(|(line, _)| expected.contains_key(line)).collect();
        let differing: Vec<_> = common.iter().filter(|(line, ran)| expected[line] != **ran).collect();
        println!("{level}: {} of gcov's {} lines are reported, and {differing:?} differ", common.len(), expected.len());
        assert!(differing.is_empty() && common.len() * 3 > expected.len() * 2, "{level}: {differing:?}\n{file}");

        let ways = |marker| {
            let line = line_of("frameworks/covered.c", marker).to_string();
            let mut ways: Vec<_> = rows("BRDA:").filter(|row| row[0] == line).map(|row| row[3]).collect();
            ways.sort_unstable();
            ways.join(" ")
        };
        let all = ["/* one way */", "/* both ways */", "/* not reached */", "/* switch */"].map(ways);
        assert_eq!(all, ["0 3", "1 2", "- -", "0 0 0 1 1 1 3"], "{level}\n{file}");
        output_of(Command::new("genhtml").args(["--branch-coverage", "--quiet", "lcov.info"]).current_dir(&ran.folder));
    }
}
