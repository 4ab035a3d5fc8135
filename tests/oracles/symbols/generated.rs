//! Every variable of every frame, at many stops in generated programs. `GENERATED_PROGRAMS` sets how many of each build.

use std::fmt::Write;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{CHIP, dumps};
use crate::support::compile;

const INTEGERS: [&str; 8] = ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"];
const FUNCTIONS: usize = 6;
const PRELUDE: &str = "#include <stdint.h>
struct pair { int16_t low; uint32_t high; };
struct bits { unsigned small : 3; signed wide : 17; uint8_t bytes[3]; };
enum mode { BACK = -100, STILL, AHEAD = 100 };
union word { uint32_t whole; int16_t halves[2]; };
struct pair pairs[4];
volatile uint32_t sink;
__attribute__((noinline)) uint32_t probe(uint32_t value)
{
    sink = sink * 33 + value;
    return sink;
}
";

struct Writer {
    random: TestRng,
    text: String,
    /// Integer expressions that are in scope.
    numbers: Vec<String>,
    /// The parameter count of each function so far.
    functions: Vec<usize>,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.random.next_u32() as usize % count
    }

    /// Unsigned arithmetic only, so that the program has one meaning.
    fn expression(&mut self) -> String {
        let [left, right] = [(); 2].map(|()| self.below(self.numbers.len()));
        let (operator, factor) = (["+", "-", "^", "|"][self.below(4)], 1 + self.below(300));
        format!("((uint32_t){} * {factor}u {operator} (uint32_t){})", self.numbers[left], self.numbers[right])
    }

    fn statement(&mut self, depth: usize) {
        let (name, value, other) = (format!("v{}", self.text.len()), self.expression(), self.expression());
        let ty = INTEGERS[self.below(INTEGERS.len())];
        let (line, parts): (String, &[&str]) = match self.below(14) {
            0 => (format!("struct pair {name} = {{(int16_t){value}, probe({other})}};"), &[".low", ".high"]),
            1 => {
                (format!("struct bits {name} = {{{value} & 7, (int16_t){other}, {{1, 2, 3}}}};"), &[".small", ".wide"])
            }
            2 => (format!("{ty} {name}[3] = {{({ty}){value}, 7, ({ty})probe({other})}};"), &["[0]", "[2]"]),
            3 => (format!("float {name} = (float)(uint8_t){value} * 0.25f;"), &[""]),
            4 => (format!("const {ty} {name} = {};", self.below(100)), &[""]),
            5 if depth < 2 => {
                writeln!(self.text, "for (uint32_t {name} = 0; {name} < 1 + ({value} & 1); {name}++) {{").unwrap();
                let outside = self.numbers.len();
                self.numbers.push(name);
                (0..2).for_each(|_| self.statement(depth + 1));
                let last = self.expression();
                self.numbers.truncate(outside);
                return writeln!(self.text, "probe({last});\n}}").unwrap();
            }
            6 => (format!("double {name} = (double)(uint16_t){value} / 8;"), &[""]),
            7 => (format!("enum mode {name} = (enum mode)({value} % 3 * 100 - 100);"), &[""]),
            8 => (format!("union word {name} = {{probe({value})}};"), &[".whole", ".halves[1]"]),
            9 => (format!("struct pair *{name} = &pairs[{value} & 3]; {name}->high = {other};"), &["->high"]),
            _ => (format!("{ty} {name} = ({ty})({value} + probe({other}));"), &[""]),
        };
        writeln!(self.text, "{line}").unwrap();
        self.numbers.extend(parts.iter().map(|part| format!("{name}{part}")));
    }

    fn function(&mut self) {
        let (index, count) = (self.functions.len(), 1 + self.below(6));
        self.numbers = (0..count).map(|number| format!("p{number}")).collect();
        let parameters: Vec<_> =
            (0..count).map(|it| format!("{} p{it}", INTEGERS[self.below(INTEGERS.len())])).collect();
        let kind = ["__attribute__((noinline))", "static inline __attribute__((always_inline))"][self.below(3) / 2];
        writeln!(self.text, "{kind} uint32_t f{index}({})\n{{", parameters.join(", ")).unwrap();
        for number in 0..12 {
            // The call comes midway, so that some variables are live across it.
            if let Some(count) = self.functions.last().copied().filter(|_| number == 7) {
                let arguments: Vec<_> = (0..count).map(|_| self.expression()).collect();
                writeln!(self.text, "uint32_t inner = f{}({});", index - 1, arguments.join(", ")).unwrap();
                self.numbers.push("inner".into());
            }
            self.statement(0);
        }
        let sum: Vec<_> = self.numbers.iter().step_by(2).map(|number| format!("(uint32_t){number}")).collect();
        writeln!(self.text, "return probe({}) + 1;\n}}", sum.join(" + ")).unwrap();
        self.functions.push(count);
    }
}

fn program(seed: u8) -> String {
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut writer = Writer { random, text: PRELUDE.into(), numbers: Vec::new(), functions: Vec::new() };
    (0..FUNCTIONS).for_each(|_| writer.function());
    let arguments = vec!["sink + 1"; writer.functions[FUNCTIONS - 1]].join(", ");
    let last = FUNCTIONS - 1;
    writer.text + &format!("int main(void)\n{{\nfor (;;) f{last}({arguments});\n}}\n")
}

fn check(build: &str, chip: &str, flags: &str) {
    let count = std::env::var("GENERATED_PROGRAMS").map_or(1, |count| count.parse().unwrap());
    let mut wrong = Vec::new();
    for seed in 0..count {
        let folder = tempfile::tempdir().unwrap();
        let (source, image) = (folder.path().join("generated.c"), folder.path().join("generated.elf"));
        std::fs::write(&source, program(seed)).unwrap();
        compile(
            &image,
            chip,
            &[source.to_str().unwrap(), "-w"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>(),
        );
        let (agreed, differences) = dumps::compare(&format!("generated_{build}_{seed}"), chip, &image);
        wrong.extend(differences.into_iter().chain((agreed < 100).then(|| format!("seed {seed}: too little agrees"))));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

macro_rules! builds {
    ($($name:ident: $chip:expr, $flags:literal;)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), $chip, $flags);
        }
    )*};
}

builds! {
    gcc_o0: CHIP, "-O0 -gdwarf-4";
    gcc_og: CHIP, "-Og";
    gcc_o2: CHIP, "-O2";
    gcc_os_cortex_m0: "STM32G071RB", "-Os -gdwarf-4";
    gcc_o3_dwarf3: CHIP, "-O3 -gdwarf-3";
    clang_o0: CHIP, "--clang -O0";
    clang_o1: CHIP, "--clang -O1 -gdwarf-4";
    clang_o2: CHIP, "--clang -O2 -gdwarf-5";
}
