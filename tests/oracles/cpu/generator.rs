//! Random assembly from the lines in `templates/`.
//!
//! There `<x|y>` is a choice, `<1..8*4>` a number times a factor, and `?` a place for a condition. `<r>` is any register,
//! `<l>` a low one, `<f>` a single and `<g>` a double. `<A>` to `<D>` differ from each other and stay the same through a
//! line, as do the low `<a>` to `<d>`.

use sim::Dice;
use sim::cpu::Model;

const CONDITIONS: [&str; 14] = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

pub struct Generator {
    pub dice: Dice,
    templates: Vec<&'static str>,
    named: [Vec<u32>; 2],
}

impl Generator {
    pub fn new(model: Model, seed: u64) -> Generator {
        let (v6m, v7m) = (include_str!("templates/v6m.txt"), include_str!("templates/v7m.txt"));
        let (dsp, float) = (include_str!("templates/dsp.txt"), include_str!("templates/float.txt"));
        let (fpv5, double) = (include_str!("templates/fpv5.txt"), include_str!("templates/double.txt"));
        let v8m = include_str!("templates/v8m.txt");
        let files = match model {
            Model::M0 | Model::M0Plus => &[v6m][..],
            Model::M3 => &[v6m, v7m, v7m],
            Model::M4 => &[v6m, v7m, dsp],
            Model::M4F => &[v6m, v7m, dsp, dsp, dsp, float, float, float],
            Model::M7Single => &[v6m, v7m, dsp, float, fpv5],
            Model::M7Double => &[v7m, dsp, float, fpv5, fpv5, double, double, double, double, double],
            Model::M33 => &[v6m, v7m, dsp, float, fpv5, fpv5, v8m, v8m],
        };
        let templates = files.iter().flat_map(|file| file.lines()).collect();
        Generator { dice: Dice(seed), templates, named: Default::default() }
    }

    /// A few lines. Conditional ones share a condition or its opposite, so the assembler joins them in IT blocks.
    pub fn sequence(&mut self) -> String {
        let pair = self.dice.below(7) * 2;
        let conditional = self.dice.below(3) == 0;
        let lines = (0..1 + self.dice.below(8)).map(|_| {
            let condition = if conditional { CONDITIONS[(pair + self.dice.below(2)) as usize] } else { "" };
            self.named = [self.distinct_registers(8), self.distinct_registers(13)];
            let template = self.dice.pick(&self.templates);
            self.expand(template).replace('?', condition) + "\n"
        });
        lines.collect()
    }

    /// Often a value at which arithmetic overflows or saturates.
    pub fn integer(&mut self) -> u32 {
        let dice = &mut self.dice;
        let edges = [0, 1, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x7F80, 0x80FF];
        match dice.below(4) {
            0 => dice.pick(&edges) << 16 | dice.pick(&edges),
            1 => dice.pick(&[0, 0, 1, 32, u32::MAX, 0x7FFF_FFFF, 0x8000_0000, 0x8000_8000]),
            2 => dice.word() >> dice.below(32),
            _ => dice.word(),
        }
    }

    /// Often a zero, a denormal, an infinity, a NaN, or close to a limit or a rounding boundary.
    pub fn float(&mut self) -> u32 {
        let dice = &mut self.dice;
        let exponent = match dice.below(4) {
            0 => dice.pick(&[0, 0, 1, 2, 63, 64, 102, 103, 112, 113, 142, 143, 157, 158, 159, 190, 253, 254, 255, 255]),
            1 => dice.below(256),
            _ => 120 + dice.below(16),
        };
        let fraction = match dice.below(4) {
            0 => dice.pick(&[0, 0, 0, 1, 0x40_0000, 0x7F_FFFF, 0x7F_F000]),
            1 => dice.word() << dice.below(23),
            _ => dice.word(),
        };
        dice.below(2) << 31 | exponent << 23 | fraction & 0x7F_FFFF
    }

    /// Like [`Generator::float`], as the two words of a double.
    pub fn double(&mut self) -> [u32; 2] {
        let dice = &mut self.dice;
        let edges =
            [0, 0, 1, 2, 511, 512, 873, 874, 896, 897, 998, 1009, 1038, 1054, 1055, 1150, 1535, 2046, 2047, 2047];
        let exponent = match dice.below(4) {
            0 => dice.pick(&edges),
            1 => 960 + dice.below(128),
            _ => 1016 + dice.below(16),
        };
        let random = u64::from(dice.word()) << 32 | u64::from(dice.word());
        let fraction = match dice.below(4) {
            0 => dice.pick(&[0, 0, 0, 1, 1 << 51, u64::MAX, u64::MAX << 28]),
            1 => random << dice.below(52),
            _ => random,
        };
        [fraction as u32, dice.below(2) << 31 | exponent << 20 | (fraction >> 32) as u32 & 0xF_FFFF]
    }

    fn distinct_registers(&mut self, among: u32) -> Vec<u32> {
        let mut free: Vec<u32> = (0..among).collect();
        (0..4).map(|_| free.swap_remove(self.dice.below(free.len() as u32) as usize)).collect()
    }

    fn expand(&mut self, template: &str) -> String {
        let Some((before, rest)) = template.split_once('<') else { return template.into() };
        let (mut depth, mut choices, mut start) = (0, Vec::new(), 0);
        for (at, letter) in rest.char_indices() {
            match (letter, depth) {
                ('|' | '>', 0) => choices.push(&rest[std::mem::replace(&mut start, at + 1)..at]),
                ('<', _) => depth += 1,
                ('>', _) => depth -= 1,
                _ => {}
            }
            if letter == '>' && start == at + 1 {
                break;
            }
        }
        let choice = self.dice.pick(&choices);
        let chosen = if choices.len() == 1 { self.placeholder(choice) } else { self.expand(choice) };
        format!("{before}{chosen}{}", self.expand(&rest[start..]))
    }

    fn placeholder(&mut self, name: &str) -> String {
        let dice = &mut self.dice;
        match name {
            "r" => format!("r{}", dice.below(13)),
            "l" => format!("r{}", dice.below(8)),
            "f" => format!("s{}", dice.below(8)),
            "g" => format!("d{}", dice.below(4)),
            "a" | "b" | "c" | "d" => format!("r{}", self.named[0][usize::from(name.as_bytes()[0] - b'a')]),
            "A" | "B" | "C" | "D" => format!("r{}", self.named[1][usize::from(name.as_bytes()[0] - b'A')]),
            "cond" => dice.pick(&CONDITIONS).into(),
            "word" => dice.word().to_string(),
            "shift" => self.expand("<lsl #<0..31>|lsr #<1..32>|asr #<1..32>|ror #<1..31>|rrx>"),
            "constant" => {
                let shifted = 1 << dice.below(25);
                (dice.below(256) * dice.pick(&[1, 0x0001_0001, 0x0100_0100, 0x0101_0101, shifted, 1 << 24])).to_string()
            }
            _ => {
                let (range, factor) = name.split_once('*').unwrap_or((name, "1"));
                let (low, high) = range.split_once("..").unwrap();
                let [low, high, factor] = [low, high, factor].map(|number| number.parse::<u32>().unwrap());
                ((low + dice.below(high - low + 1)) * factor).to_string()
            }
        }
    }
}
