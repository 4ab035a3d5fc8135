//! The line of every instruction in whole images, against GDB and the `addr2line` crate.
//!
//! Our committed images are always compared. `MORE_IMAGES` names a folder of further ones, such as Keil's and IAR's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use base::Roots;
use serde::Deserialize;
use serde_json::json;
use stm32_mcp::internals::firmware::{Program, Programs, SymbolKind};

use crate::support::{output_of, repository};

/// A file's name without its folders, and a line in it.
type Line = Option<(String, u32)>;

#[derive(Deserialize)]
struct GdbAnswers {
    /// For each address, its line.
    lines: Vec<Line>,
}

fn line(file: &str, number: u32) -> Line {
    // Names from Windows are in its code page, which the three decode differently.
    let name = file.rsplit(['/', '\\']).next()?.chars().filter(char::is_ascii).collect();
    (number > 0).then_some((name, number))
}

/// Keil's linker cuts range lists short. GDB then misses some functions if it reads all units at once, and others if
/// it reads them on demand, so it is asked both ways.
fn ask_gdb(image: &Path, addresses: &[u32]) -> Vec<Line> {
    let (at_once, on_demand) = (ask_gdb_with(&["-readnow"], image, addresses), ask_gdb_with(&[], image, addresses));
    at_once.into_iter().zip(on_demand).map(|(first, second)| first.or(second)).collect()
}

fn ask_gdb_with(options: &[&str], image: &Path, addresses: &[u32]) -> Vec<Line> {
    let folder = tempfile::tempdir().unwrap();
    let (plan, answers) = (folder.path().join("plan.json"), folder.path().join("answers.json"));
    std::fs::write(&plan, json!(addresses).to_string()).unwrap();
    let mut gdb = Command::new("gdb-multiarch");
    gdb.args(options)
        .args(["-nx", "-batch", "-x"])
        .arg(repository("tests/oracles/symbols/ask_gdb_lines.py"))
        .arg(image);
    output_of(gdb.env("PLAN", plan).env("ANSWERS", &answers));
    let answers: GdbAnswers = serde_json::from_slice(&std::fs::read(answers).unwrap()).unwrap();
    answers.lines.into_iter().map(|found| found.and_then(|(file, number)| line(&file, number))).collect()
}

/// How our answer stands to the other two.
fn judge(ours: &Line, gdb: &Line, addr2line: &Line) -> &'static str {
    match (ours == gdb, ours == addr2line) {
        (true, true) if ours.is_none() => "no line in any",
        (true, true) => "all agree",
        (true, false) if addr2line.is_none() => "as GDB; addr2line has none",
        // Of several rows at one address, GDB shows the last statement and addr2line the last row.
        (true, false) if ours.is_some() => "as GDB; addr2line has another row",
        (false, true) if gdb.is_none() => "as addr2line; GDB has none",
        _ => "UNEXPLAINED",
    }
}

/// Prints the counts, and gives the differences that nothing explains.
fn compare(image: &Path) -> (usize, Vec<String>) {
    let program = Program::load(image).unwrap();
    let mut programs = Programs::new(Roots::only(image.parent().unwrap()).unwrap());
    programs.set_application(program.clone());
    let functions = program.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
    let mut addresses: Vec<u32> = functions
        .flat_map(|symbol| (symbol.address..symbol.address + symbol.size.max(2)).step_by(2))
        .filter(|address| program.is_code(*address) && !program.is_data_in_code(*address))
        .collect();
    addresses.sort_unstable();
    addresses.dedup();

    let loader = addr2line::Loader::new(image).ok();
    let (mut of_all, mut of_entries, mut wrong) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (&address, gdb) in addresses.iter().zip(ask_gdb(image, &addresses)) {
        let ours = programs.line_at(address).and_then(|span| line(&span.source.file, span.source.line));
        let found = loader.as_ref().and_then(|loader| loader.find_location(address.into()).ok()?);
        let addr2line = found.and_then(|found| line(found.file?, found.line?));
        let verdict = judge(&ours, &gdb, &addr2line);
        *of_all.entry(verdict).or_insert(0) += 1;
        if programs.symbol_at(address).is_some_and(|(_, offset)| offset == 0) {
            *of_entries.entry(verdict).or_insert(0) += 1;
        }
        if verdict == "UNEXPLAINED" {
            let place = programs.describe_address(address).unwrap_or_default();
            wrong.push(format!("{address:#x} {place}: ours {ours:?}, GDB {gdb:?}, addr2line {addr2line:?}"));
        }
    }
    println!("{}\n  functions: {of_entries:?}\n  addresses: {of_all:?}", image.display());
    wrong.iter().take(12).for_each(|difference| println!("  {difference}"));
    (of_all.get("all agree").copied().unwrap_or(0), wrong)
}

#[test]
fn every_line_is_gdbs_or_addr2lines() {
    let folders =
        std::iter::once(repository("hil/firmware/images")).chain(std::env::var_os("MORE_IMAGES").map(PathBuf::from));
    let mut images: Vec<_> =
        folders.flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path()).collect();
    images.sort();
    let (agreed, wrong): (Vec<_>, Vec<_>) = images.iter().map(|image| compare(image)).unzip();
    assert_eq!(wrong.concat().len(), 0, "lines differ, as printed above");
    assert!(agreed.iter().sum::<usize>() > 5000, "too little was compared: {agreed:?}");
}
