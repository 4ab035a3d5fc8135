//! Symbols, values, frames and steps against GDB on QEMU, and listings against objdump.

mod compare;
mod containers;
mod dumps;
mod generated;
mod judge;
mod lines;
mod listing;
mod plans;
mod removed_blocks;
mod separate_files;
mod tail_calls;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use self::compare::{Tally, compare};
use self::plans::Plan;
use crate::support::{Client, compile, compile_rust, output_of, repository};

const CHIP: &str = "STM32F401RE";

/// The line of `differences.txt` that accounts for this difference in this build.
fn explanation(build: &str, difference: &str) -> Option<usize> {
    static ENTRIES: LazyLock<Vec<(usize, [Regex; 2])>> = LazyLock::new(|| {
        let listed = std::fs::read_to_string(repository("tests/oracles/symbols/differences.txt")).unwrap();
        let entry = |(number, line): (usize, &str)| {
            let (builds, pattern) = line.split_once(' ').filter(|_| !line.starts_with('#'))?;
            Some((number, [builds, pattern].map(|pattern| Regex::new(pattern).unwrap())))
        };
        (1..).zip(listed.lines()).filter_map(entry).collect()
    });
    let found = ENTRIES.iter().find(|(_, [builds, pattern])| builds.is_match(build) && pattern.is_match(difference));
    found.map(|(number, _)| *number)
}

fn check(name: &str, plan: &Plan, build: impl FnOnce(&Path)) {
    let client = Client::start(&[]);
    let image = client.path("program.elf");
    build(&image);
    let Tally { values, frames, steps, breakpoints, declined, beyond_gdb, wrong } = compare(&client, &image, plan);
    let (explained, wrong): (Vec<_>, Vec<_>) =
        wrong.into_iter().partition(|difference| explanation(name, difference).is_some());
    let explained = explained.len();
    println!("{name}: {values} values, {frames} frames, {steps} steps, {breakpoints} breakpoints agree");
    println!("{name}: {explained} explained differences; declined {declined:?}");
    println!("{name}: given by us and not by GDB: {beyond_gdb:?}");
    assert!(wrong.is_empty(), "{name}: {} answers differ from GDB's:\n{}", wrong.len(), wrong.join("\n"));
    assert!(values + frames + steps >= plan.least, "{name}: too little was compared");
}

macro_rules! builds {
    ($($name:ident: $plan:ident, $chip:expr, $flags:literal;)*) => {$(
        #[test]
        fn $name() {
            let plan = Plan::$plan($chip, $flags);
            check(stringify!($name), &plan, |image| {
                compile(image, $chip, &[plan.sources, &$flags.split(' ').collect::<Vec<_>>()].concat());
            });
        }
    )*};
}

builds! {
    gcc_c_o0_dwarf2: c, CHIP, "-O0 -gdwarf-2 -g3";
    gcc_c_og_dwarf3: c, CHIP, "-Og -gdwarf-3 -g3";
    gcc_c_o2_dwarf4_type_units: c, CHIP, "-O2 -gdwarf-4 -fdebug-types-section";
    gcc_c_os_dwarf5_cortex_m0: c, "STM32G071RB", "-Os -gdwarf-5 -g3";
    gcc_c_o2_lto: c, CHIP, "-O2 -flto";
    gcc_c_og_dwarf4_split: c, CHIP, "-Og -gdwarf-4 -gsplit-dwarf";
    gcc_cpp_o2_dwarf5_split: cpp, CHIP, "-O2 -gdwarf-5 -gsplit-dwarf -fno-exceptions";
    gcc_cpp_o0_dwarf5: cpp, CHIP, "-O0 -gdwarf-5 -fno-exceptions";
    gcc_cpp_o2_dwarf5: cpp, CHIP, "-O2 -gdwarf-5 -gz -fno-exceptions";
    gcc_cpp_os_lto: cpp, CHIP, "-Os -gdwarf-4 -flto -Wno-odr -fno-exceptions";
    clang_c_o0_dwarf2: c, CHIP, "--clang -O0 -gdwarf-2";
    clang_c_og_dwarf3: c, CHIP, "--clang -Og -gdwarf-3";
    clang_c_o2_dwarf5: c, CHIP, "--clang -O2 -gdwarf-5";
    clang_cpp_o0_dwarf4: cpp, CHIP, "--clang -O0 -gdwarf-4 -fno-exceptions -fstandalone-debug";
    clang_cpp_os_dwarf5: cpp, CHIP, "--clang -Os -gdwarf-5 -fno-exceptions -fstandalone-debug";
}

/// `build.sh` links with GNU ld, so lld first optimises both files into one object.
#[test]
fn clang_c_o2_lto() {
    let plan = Plan::c(CHIP, "");
    check("clang_c_o2_lto", &plan, |image| {
        let flags =
            "--target=arm-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard -fshort-enums -ffreestanding -g -O2 -flto -c";
        let mut linker = Command::new("ld.lld");
        for (index, source) in plan.sources.iter().enumerate() {
            let (source, bitcode) =
                (repository("hil/firmware").join(source), image.with_extension(format!("{index}.bc")));
            output_of(Command::new("clang").args(flags.split(' ')).arg(source).arg("-o").arg(&bitcode));
            linker.arg(bitcode);
        }
        let object = image.with_extension("o");
        output_of(linker.args(["-r", "-o"]).arg(&object));
        compile(image, CHIP, &[object.to_str().unwrap(), "-Wl,-z,noexecstack"]);
    });
}

#[test]
fn rust_unoptimised_and_optimised() {
    for level in ["0", "2"] {
        check(&format!("rust_o{level}"), &Plan::rust(CHIP), |image| {
            compile_rust(image, "values-rust", "values", level)
        });
    }
}
