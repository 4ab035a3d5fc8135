//! The calls with which translated code shows its instructions to the checks. With the checks off, these emit nothing.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, SigRef, Signature, Value};
use cranelift_codegen::isa::CallConv;

use super::datapath::register_offset;
use super::{Emitter, PC_OFFSET, TRUSTED, Word, new_block};
use crate::checks::Checker;
use crate::checks::watchers::{Watched, Watcher};
use crate::cpu::registers::PC;

#[derive(Clone, Copy)]
pub struct Watching {
    checker: Value,
    scene: Value,
    /// That of a [`Watcher`].
    signature: SigRef,
}

/// An instruction that the checker has seen.
#[derive(Clone, Copy)]
pub struct Shown {
    /// The host's address of its [`Watched`].
    watched: usize,
    after: Option<Watcher>,
}

impl Watching {
    pub fn new(function: &mut Function, checker: Value, scene: Value) -> Watching {
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params.extend([AbiParam::new(I64); 4]);
        Watching { checker, scene, signature: function.import_signature(signature) }
    }
}

impl Emitter<'_> {
    /// Only the interpreter shows the checker a condition that may depend on unwritten bits.
    pub(super) fn escape_if_flags_are_in_doubt(&mut self) {
        if let Some(Watching { checker, .. }) = self.watching {
            let doubts = self.at.ins().uload8(I32, TRUSTED, checker, Checker::DOUBTS_OFFSET as i32);
            self.escape_if(Word::Computed(doubts));
        }
    }

    /// Before the current instruction does anything.
    pub(super) fn show(&mut self, watched: &Watched) {
        let ([before, after], watched) = (watched.around(), std::ptr::from_ref(watched).expose_provenance());
        // An escape from here on must say that the checker has seen the instruction.
        (self.current.shown, self.current.escape) = (Some(Shown { watched, after }), None);
        match (before, self.current.condition) {
            (None, _) => {}
            (Some(watcher), None) => self.call(watcher, watched),
            (Some(watcher), Some(holds)) => {
                let rest = new_block(self.at.func, &[]);
                self.aside(holds, |this| {
                    this.call(watcher, watched);
                    this.at.ins().jump(rest, &[]);
                });
                self.at.ins().jump(rest, &[]);
                self.at.goto_bottom(rest);
            }
        }
    }

    /// After the current instruction, which leads to `next`.
    pub(super) fn show_outcome(&mut self, next: Word) {
        if let Some(Shown { watched, after: Some(watcher) }) = self.current.shown {
            let next = self.value(next);
            self.at.ins().store(TRUSTED, next, self.cpu, PC_OFFSET);
            self.call(watcher, watched);
        }
    }

    fn call(&mut self, watcher: Watcher, watched: usize) {
        let Some(Watching { checker, scene, signature }) = self.watching else { return };
        let pc = self.value(Word::Known(self.current.place.address + 4));
        self.at.ins().store(TRUSTED, pc, self.cpu, register_offset(PC as u8) as i32);
        let [watcher, watched] = [watcher as usize, watched].map(|address| self.at.ins().iconst(I64, address as i64));
        self.at.ins().call_indirect(signature, watcher, &[checker, self.cpu, scene, watched]);
        // Loading a register again is cheaper than keeping it across the call.
        self.progress.fields.clear();
    }
}
