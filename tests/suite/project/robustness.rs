//! Damaged logs and project files never cause a panic or a hang.

use base::Roots;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use stm32_mcp::internals::mcp::reports::LogReport;
use stm32_mcp::internals::project::Project;
use stm32_mcp::internals::project::edit::{Change, Edit};
use stm32_mcp::internals::project::launch::Launch;
use stm32_mcp::internals::project::log::Log;
use stm32_mcp::internals::project::manifest::Manifest;

use super::{lay_out, write};
use crate::support::repository;
use crate::support::seeded;

const LOG: &str = include_str!("fixtures/every-tool.log");

const PIECES: &[&str] = &[
    "",
    "<",
    ">",
    "/>",
    "</a>",
    "<a>",
    "\"",
    "&",
    "(",
    ")",
    "$",
    "$(",
    "${",
    "}",
    "[",
    "]",
    ":",
    "=",
    "\\",
    "\n",
    "\r",
    "\t",
    "#",
    "%",
    "é",
    "界",
    "\u{feff}",
    "\x1b",
    "\x1b[",
    "\0",
    "..",
    "*",
    "18446744073709551615",
    " ",
    "|",
];

/// Places, how much to remove at each, and what to put there.
type Damage = Vec<(Index, usize, &'static str)>;

fn damage() -> impl Strategy<Value = Damage> {
    prop::collection::vec((any::<Index>(), 0usize..12, select(PIECES)), 1..6)
}

fn damaged(original: impl Into<Vec<u8>>, damage: &Damage) -> Vec<u8> {
    let mut bytes = original.into();
    for (place, removed, piece) in damage {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..(start + removed).min(bytes.len()), piece.bytes());
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn logs(damage in damage()) {
        let log = Log::read(damaged(LOG, &damage).as_slice(), || true).unwrap();
        prop_assert!(LogReport::new(&log, 0).errors.len() as u64 <= log.errors.count);
    }

    #[test]
    fn launch_entries_and_manifests(damage in damage()) {
        let text = |original: &str| String::from_utf8_lossy(&damaged(original, &damage)).into_owned();
        let launch = Launch::parse(&text(super::readers::LAUNCH), None, "/".as_ref());
        prop_assert!(launch.ok().and_then(|launch| launch.probe_serial).is_none_or(|serial| !serial.contains(':')));
        let manifest = Manifest::parse("a".as_ref(), &text("format = 1\nimage = 'a/b.elf'\n[wiring]\nled = 3\n"));
        prop_assert!(manifest.err().is_none_or(|error| error.message.starts_with("a: ")));
    }

    #[test]
    fn ide_projects(damage in damage(), file in select(&["keil/app.uvprojx", "iar/app.ewp", "cubeide/.cproject", "cubeide/.project"])) {
        let folder = tempfile::tempdir().unwrap();
        let (roots, path) = (Roots::new(&[folder.path().into()]).unwrap(), folder.path().join(file));
        lay_out(folder.path());
        write(&path, damaged(std::fs::read(&path).unwrap(), &damage));
        let changes = [Change::AddDefine("A".into()), Change::AddSources { paths: vec![roots.base().join("src/extra.c")], group: None }];
        let edit = Project::open(&path, &roots).and_then(|project| Edit::new(&project, None, &changes, None, &roots));
        if let Ok(edit) = edit && edit.save(&edit.sha256(), &base::Job::default()).is_ok() {
            prop_assert!(Project::open(&path, &roots).is_ok(), "an edit broke the project");
        }
    }

    #[test]
    fn build_scripts(damage in damage(), file in select(&["c/Makefile", "c/CMakeLists.txt", "c/CMakePresets.json", "rust/Cargo.toml"])) {
        let folder = tempfile::tempdir().unwrap();
        let (roots, path) = (Roots::new(&[folder.path().into()]).unwrap(), folder.path().join(file));
        write(&path.with_file_name("CMakeLists.txt"), "project(a)");
        write(&path, damaged(std::fs::read(repository("tests/oracles/project/fixtures").join(file)).unwrap(), &damage));
        prop_assert!(Project::open(&path, &roots).ok().is_none_or(|project| project.configuration(None).is_ok()));
    }
}

#[test]
fn scripts_that_explode_or_include_themselves_still_end() {
    let folder = tempfile::tempdir().unwrap();
    let roots = Roots::new(&[folder.path().into()]).unwrap();
    for (name, text) in [
        ("Makefile", "include Makefile\nA = $(A) $(A) $(A)\nB = a.c".to_owned()),
        (
            "CMakeLists.txt",
            format!("add_library(a a.c)\nset(A x)\n{}add_subdirectory(.)", "set(A \"${A}${A}\")\n".repeat(60)),
        ),
    ] {
        write(&folder.path().join(name), text);
        let project = Project::open(&folder.path().join(name), &roots).unwrap();
        assert_eq!(project.configurations[0].sources.len(), 1, "{name}");
    }
}

#[test]
fn a_project_that_is_past_a_limit_is_refused_with_the_cause() {
    let many =
        |pattern: &str, count| (0..count).map(|at: usize| pattern.replace('#', &at.to_string())).collect::<String>();
    let solution =
        |more: &str| format!("solution:\n  target-types: [{{type: A}}]\n  projects: [{{project: b.yml}}]\n{more}");
    let sources = format!("project: {{files: [{}]}}", many("{file: f#.c},", 1100));
    let configurations = many("<configuration><name>c#</name></configuration>", 1001);
    for (name, text, other, cause) in [
        ("platformio.ini", many("[env:e#]\n", 1001), "", "over 1000 configurations"),
        ("platformio.ini", format!("[env:a]\nextends = {}", many("s#,", 33)), "", "extends more than 32"),
        ("platformio.ini", " ".repeat(3 << 20), "", "over the limit"),
        (
            "Cargo.toml",
            format!("[package]\nname = 'a'\n{}", many("[profile.p#]\n", 1000)),
            "",
            "over 1000 configurations",
        ),
        ("a.ewp", format!("<project>{configurations}</project>"), "", "over 1000 configurations"),
        ("a.csolution.yml", "[".repeat(100), "", "nested too deeply"),
        ("a.csolution.yml", solution("\tcompiler: GCC"), "", "not tabs"),
        ("a.csolution.yml", solution(""), "", "it has no `project`"),
        (
            "a.csolution.yml",
            solution(&format!("  build-types: [{}]", many("{type: B#},", 1000))),
            &sources,
            "over 1000000 sources",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let roots = Roots::only(folder.path()).unwrap();
        write(&roots.base().join(name), text);
        write(&roots.base().join("b.yml"), other);
        let error = Project::open(&roots.base().join(name), &roots).expect_err(cause);
        assert!(format!("{error} {}", error.hint).contains(cause), "{error:?}");
    }
    assert!(
        Manifest::parse("a".as_ref(), &" ".repeat(3 << 20))
            .is_err_and(|error| error.message.contains("over the limit"))
    );
}
