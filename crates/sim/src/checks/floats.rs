//! What the FPU's instructions do to shadows. A result is wholly unwritten if any bit of an operand is.

use thumb::{Address, FloatArithmetic, FloatOperation, FloatRegister, FloatUnary, Register};

use super::bits::EVERY_CONDITION;
use super::instructions::block;
use super::shadow::Shadow;
use super::{Checker, Core, Flags};

impl Checker {
    #[inline(always)]
    fn get_float(&self, register: FloatRegister) -> Shadow {
        let word = |index: u8| self.run.floats[usize::from(register.first_word() + index) % 32];
        word(0).mixed(&word(register.words() - 1))
    }

    #[inline(always)]
    fn set_float(&mut self, register: FloatRegister, shadow: Shadow) {
        for index in 0..register.words() {
            self.run.floats[usize::from(register.first_word() + index) % 32].assign(shadow);
        }
    }

    fn move_float(&mut self, core: Core, to_core: bool, rt: Register, word: u8) {
        let word = usize::from(word) % 32;
        if to_core { self.set(rt, self.run.floats[word]) } else { self.run.floats[word] = self.get(core, rt) }
    }

    fn transfer_floats(&mut self, core: Core, load: bool, address: Address, first: u8, words: u8) {
        let mut access = self.locate(core, address, 4, load);
        for word in (first..first.saturating_add(words)).map(|word| word % 32) {
            let index = usize::from(word);
            if !load {
                let (shadow, value) = (self.run.floats[index], core.cpu.float_word(word));
                if self.usual_store(core, access, shadow, value).is_none() {
                    self.store(core, access, self.run.floats[index], value);
                }
            } else if let Some(shadow) = self.usual_load(core, access) {
                self.run.floats[index].assign(shadow);
            } else {
                self.run.floats[index] = self.load(core, access);
            }
            access.address = access.address.wrapping_add(4);
        }
    }

    #[inline(always)]
    pub(super) fn float_arithmetic(&mut self, op: FloatArithmetic, [d, n, m]: [FloatRegister; 3]) {
        let start = match op {
            FloatArithmetic::Select(_) => return self.set_float(d, Shadow::PLAIN),
            FloatArithmetic::Accumulate { .. } => self.get_float(d),
            _ => Shadow::PLAIN,
        };
        self.set_float(d, start.mixed(&self.get_float(n).mixed(&self.get_float(m))));
    }

    #[inline(always)]
    pub(super) fn compare_floats(&mut self, d: FloatRegister, m: Option<FloatRegister>) {
        let both = self.get_float(d).mixed(&m.map_or(Shadow::PLAIN, |m| self.get_float(m)));
        let (place, by) = (if both.unwritten == 0 { None } else { both.place() }, self.run.pc);
        self.run.float_flags = place.map_or(Flags::KNOWN, |place| Flags { open: EVERY_CONDITION, place, by });
    }

    #[inline(never)]
    pub(super) fn float(&mut self, core: Core, operation: &FloatOperation) {
        use FloatOperation as F;
        match *operation {
            F::Constant { d, .. } | F::Half { d, .. } => self.set_float(d, Shadow::PLAIN),
            F::Arithmetic { op, d, n, m } => self.float_arithmetic(op, [d, n, m]),
            F::Unary { op: FloatUnary::Move, d, m } => {
                for index in 0..d.words() {
                    let [to, from] = [d, m].map(|register| usize::from(register.first_word() + index) % 32);
                    let shadow = self.run.floats[from];
                    self.run.floats[to].assign(shadow);
                }
            }
            F::Unary { d, m, .. } | F::ToInteger { d, m, .. } | F::FromInteger { d, m, .. } | F::Resize { d, m } => {
                self.set_float(d, self.get_float(m));
            }
            F::Fixed { .. } => {}
            F::Compare { d, m, .. } => self.compare_floats(d, m),
            F::Move { to_core, rt, word, .. } => self.move_float(core, to_core, rt, word),
            F::MovePair { to_core, rt, rt2, first } => {
                self.move_float(core, to_core, rt, first.first_word());
                self.move_float(core, to_core, rt2, first.first_word() + 1);
            }
            F::Status { to_core: true, rt: Register::PC } => self.run.flags = self.run.float_flags,
            F::Status { to_core: true, rt } => self.set(rt, Shadow::PLAIN),
            F::Status { .. } => self.run.float_flags = Flags::KNOWN,
            F::Transfer { load, d, address } => self.transfer_floats(core, load, address, d.first_word(), d.words()),
            F::Multiple { load, decrement, writeback, rn, first, words } => {
                self.transfer_floats(
                    core,
                    load,
                    block(rn, words.into(), decrement, writeback),
                    first.first_word(),
                    words,
                );
            }
        }
    }
}
