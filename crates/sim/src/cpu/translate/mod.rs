//! Translates hot code into the host's, with Cranelift.
//!
//! A translation is a region of instructions, calls included, that can be entered wherever a branch leads. It only
//! computes, and loads and stores in open lines. Before anything else (a peripheral, a fault, a rare instruction, the
//! deadline) it leaves, with the core exactly as the interpreter would have it, and the interpreter goes on.
//!
//! With the checks on, it also calls each instruction's [watchers](crate::checks::watchers).

mod emit;
mod host;
mod plan;

use std::collections::{BTreeSet, HashMap};

use super::code_cache::{self, CodeCache};
use super::lines::LINE_BYTES;
use super::{Bus, Cache, Cpu, Shortcuts};
use crate::checks::watchers::Watched;
use host::Code;
use plan::Plan;

/// The interpreter says where it is after so many instructions.
const SAMPLE_INTERVAL: u32 = 1021;
/// Code is hot after this many samples in one stretch of `STRETCH_BYTES`.
const HOT_SAMPLES: u8 = 48;
const STRETCH_BYTES: u32 = 256;
/// Translating one instruction takes about as long as interpreting this many. Cranelift is slow unless optimised.
const COST: u64 = if cfg!(debug_assertions) { 40_000 } else { 6_000 };
/// The first translation waits as if so many instructions had been translated before it, so a short run makes none.
const FIRST_DELAY: u64 = 200;
/// With this many, all are dropped and the hot ones come back.
const MOST_TRANSLATIONS: usize = 512;

/// Translated code counts down in one word: the cycles left above this bit, and instructions below.
const CYCLE_SHIFT: u32 = 24;
const INSTRUCTION_BITS: u64 = (1 << CYCLE_SHIFT) - 1;
/// Set in that word if the instruction at which it left has been shown to the checker.
const WAS_SHOWN: u64 = 1 << 63;

struct Translation {
    code: Code,
    /// What checked code shows to the watchers.
    _watched: Vec<Watched>,
    /// An address in each line that it runs.
    lines: Vec<u32>,
    /// Whether the protection let all of them run, and the generation of open lines in which it was asked.
    verdict: Option<(u64, bool)>,
}

#[derive(Default)]
pub struct Translations {
    all: Vec<Translation>,
    /// Where a translation can be entered, and its number, from 1.
    doors: HashMap<u32, u16>,
    /// The address of each instruction that a translation runs or leaves to the interpreter.
    covered: BTreeSet<u32>,
    /// Instructions to interpret before the next sample.
    pub countdown: u32,
    heat: HashMap<u32, u8>,
    /// Translating never costs more than interpreting has: the instructions of each kind so far.
    interpreted: u64,
    translated: u64,
}

impl Translations {
    /// The number of the translation that starts here, or 0.
    pub fn door(&self, address: u32) -> u16 {
        self.doors.get(&address).copied().unwrap_or(0)
    }

    /// Returns whether the code here should be translated now.
    fn note_sample(&mut self, address: u32) -> bool {
        self.interpreted += u64::from(SAMPLE_INTERVAL);
        let heat = self.heat.entry(address / STRETCH_BYTES).or_default();
        *heat = heat.saturating_add(1);
        *heat >= HOT_SAMPLES && self.interpreted >= (FIRST_DELAY + self.translated) * COST
    }
}

impl CodeCache {
    /// Drops every translation if any has an instruction that starts in this range.
    pub fn forget_translations(&mut self, first: u32, span: u32) {
        let covered = &self.translations.covered;
        let next = covered.range(first..).next().or(covered.first());
        if next.is_some_and(|address| address.wrapping_sub(first) < span) {
            let old = std::mem::take(&mut self.translations);
            old.doors.keys().for_each(|&door| self.entries[code_cache::slot(door)].translation = 0);
            (self.translations.interpreted, self.translations.translated) = (old.interpreted, old.translated);
        }
    }

    fn add_translation(&mut self, mut plan: Plan) {
        if self.translations.all.len() >= MOST_TRANSLATIONS {
            self.forget_translations(0, u32::MAX);
        }
        let translations = &mut self.translations;
        translations.translated += plan.steps.len() as u64;
        translations.covered.extend(&plan.visited);
        let Some(code) = plan.doors().next().and_then(|_| Code::compile(|function| emit::region(function, &plan)))
        else {
            return;
        };
        let ends = plan.steps.iter().flat_map(|(at, step)| [at.address, step.next.address - 2]);
        let lines: BTreeSet<u32> = ends.map(|address| address & !(LINE_BYTES - 1)).collect();
        let _watched = std::mem::take(&mut plan.watched);
        translations.all.push(Translation { code, _watched, lines: lines.into_iter().collect(), verdict: None });
        let number = translations.all.len() as u16;
        for door in plan.doors() {
            translations.doors.insert(door, number);
            self.entries[code_cache::slot(door)].translation = number;
        }
    }
}

impl Cpu {
    /// Notes where the interpreter is, and translates the code there if it is hot. Returns the next countdown.
    #[cold]
    pub(super) fn sample(&mut self, bus: &mut Bus) -> u32 {
        let (pc, cache) = (self.regs.pc, &mut *bus.memory.cache);
        let translations = &mut cache.code.translations;
        let countdown = if cache.shortcuts == Shortcuts::TranslateEagerly { 1 } else { SAMPLE_INTERVAL };
        let is_due = !translations.covered.contains(&pc)
            && !cache.spy.as_ref().is_some_and(|spy| spy.watches_code())
            && match cache.shortcuts {
                Shortcuts::Never => false,
                Shortcuts::WhenWorthwhile | Shortcuts::SkipEagerly => translations.note_sample(pc),
                Shortcuts::TranslateEagerly => true,
            };
        if is_due {
            translations.heat.remove(&(pc / STRETCH_BYTES));
            let plan = Plan::from(pc, &bus.memory);
            bus.memory.cache.code.add_translation(plan);
        }
        countdown
    }

    /// Enters a translation at the PC, and returns whether it got anywhere.
    #[inline(always)]
    pub(super) fn run_translation<const CHECKED: bool>(&mut self, bus: &mut Bus, number: u16) -> bool {
        let index = usize::from(number - 1);
        if self.is_protected() && !self.may_run_translation(bus.memory.cache, index) {
            return false;
        }
        let cycles = (self.port.deadline - self.port.cycles).min(INSTRUCTION_BITS);
        let before = cycles << CYCLE_SHIFT | INSTRUCTION_BITS;
        let after = host::run(self, &mut bus.memory, index, before);
        let spent = before - (after & !WAS_SHOWN);
        self.port.cycles += spent >> CYCLE_SHIFT;
        self.instructions += spent & INSTRUCTION_BITS;
        bus.memory.cache.translated_instructions += spent & INSTRUCTION_BITS;
        if CHECKED && after & WAS_SHOWN != 0 {
            self.step_shown(bus);
            return true;
        }
        spent != 0
    }

    /// Interprets an instruction that the checker has seen already.
    fn step_shown(&mut self, bus: &mut Bus) {
        self.tell_checker(bus, |checker, _| checker.has_seen_next = true);
        self.step(bus);
        // The step never reaches the checker if its fetch fails.
        self.tell_checker(bus, |checker, _| checker.has_seen_next = false);
    }

    fn may_run_translation(&self, cache: &mut Cache, index: usize) -> bool {
        let (translation, generation) = (&mut cache.code.translations.all[index], cache.lines.generation);
        let known = translation.verdict.filter(|&(asked, _)| asked == generation).map(|(_, verdict)| verdict);
        let verdict = known.unwrap_or_else(|| translation.lines.iter().all(|&line| self.check_execute(line).is_ok()));
        translation.verdict = Some((generation, verdict));
        verdict
    }
}
