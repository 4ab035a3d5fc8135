//! The hash processor (RM0090, chapter 25; RM0481, "Hash processor"). It is never busy.

use std::ops::Range;

use sha2::Digest;
use sha2::digest::common::hazmat::{SerializableState, SerializedState};

use super::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::signals::{Clock, DmaAck, DmaRequests, Interrupts};

const CR: u32 = 0x00;
const DIN: u32 = 0x04;
const STR: u32 = 0x08;
const FIRST_RESULTS: Range<u32> = 0x0C..0x20;
const IMR: u32 = 0x20;
const SR: u32 = 0x24;
const CONTEXT: Range<u32> = 0xF8..0x294;
const RESULTS: Range<u32> = 0x310..0x350;

const INIT: Field = Field::bit(CR, 2);
const DMAE: Field = Field::bit(CR, 3);
const DATATYPE: Field = Field::new(CR, 4, 2);
const IS_HMAC: Field = Field::bit(CR, 6);
const MDMAT: Field = Field::bit(CR, 13);
const LKEY: Field = Field::bit(CR, 16);
const NBLW: Field = Field::new(STR, 0, 5);
const DCAL: Field = Field::bit(STR, 8);
const DINIS: u32 = 1;
const DCIS: Field = Field::bit(SR, 1);

// The context registers hold all the progress, so that firmware can swap them. ST does not publish their layout. Ours
// is these bytes, then the function's state, the key and the inner digest.
const PHASE: usize = 0;
const HOLDS_WORD: usize = 1;
const KEY_BYTES: usize = 2;
const WORD: Range<usize> = 4..8;
const INNER_KEY: u8 = 1;
const MESSAGE: u8 = 2;
const OUTER_KEY: u8 = 3;

struct Function {
    block: usize,
    fresh: fn() -> Vec<u8>,
    /// Adds bytes to a state, and gives the digest so far if that is asked for.
    absorb: fn(&mut [u8], &[u8], bool) -> Vec<u8>,
}

const fn function<D: Digest + SerializableState>(block: usize) -> Function {
    Function {
        block,
        fresh: || D::new().serialize().to_vec(),
        absorb: |state, bytes, is_last| {
            let saved = SerializedState::<D>::from_fn(|index| state[index]);
            let hasher = D::deserialize(&saved).unwrap_or_else(|_| D::new()).chain_update(bytes);
            state.copy_from_slice(&hasher.serialize());
            if is_last { hasher.finalize().to_vec() } else { Vec::new() }
        },
    }
}

/// By the value of ALGO. The last four are its values from 12 on.
static FUNCTIONS: [Function; 8] = [
    function::<sha1::Sha1>(64),
    function::<md5::Md5>(64),
    function::<sha2::Sha224>(64),
    function::<sha2::Sha256>(64),
    function::<sha2::Sha384>(128),
    function::<sha2::Sha512_224>(128),
    function::<sha2::Sha512_256>(128),
    function::<sha2::Sha512>(128),
];

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let hash = Hash { has_split_choice: matches!(spec.version, "v1" | "v2"), ..Hash::default() };
    (spec.kind == "hash").then(|| Fit::new(hash).interrupts(&["GLOBAL"]).clocked_by(Clock::Bus))
}

#[derive(Clone, Default, PartialEq)]
pub struct Hash {
    /// ALGO is bits 7 and 18 of CR.
    has_split_choice: bool,
    registers: Registers,
    /// The function that INIT chose, and the length of its state.
    choice: usize,
    state_bytes: usize,
    context: Vec<u8>,
}

impl Hash {
    fn start(&mut self) {
        let control = self.registers.get(CR);
        let choice = match self.has_split_choice {
            true => field(control, 7, 1) | field(control, 18, 1) << 1,
            false => field(control, 17, 2) | u32::from(is_set(control, 20)) << 2,
        };
        let fresh = (FUNCTIONS[choice as usize].fresh)();
        (self.choice, self.state_bytes) = (choice as usize, fresh.len());
        self.context = [&[0; WORD.end][..], &fresh, &[0; CONTEXT.end as usize]].concat();
        self.context[PHASE] = if self.registers.is_set(IS_HMAC) { INNER_KEY } else { 0 };
        self.registers.set_field(DCIS, false);
    }

    fn key_start(&self) -> usize {
        WORD.end + self.state_bytes
    }

    fn absorb(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let (function, state) = (&FUNCTIONS[self.choice], WORD.end..self.key_start());
        let digest = (function.absorb)(&mut self.context[state.clone()], bytes, is_last);
        if is_last {
            self.context[state].copy_from_slice(&(function.fresh)());
        }
        digest
    }

    /// Only the end shows how much of a word counts, so the last one is held back.
    fn release_word(&mut self, length: usize) {
        if std::mem::take(&mut self.context[HOLDS_WORD]) == 0 {
            return;
        }
        let (bytes, kept) = (self.context[WORD][..length].to_vec(), usize::from(self.context[KEY_BYTES]));
        self.absorb(&bytes, false);
        if matches!(self.context[PHASE], INNER_KEY | OUTER_KEY) && kept + length <= FUNCTIONS[self.choice].block {
            let start = self.key_start() + kept;
            self.context[start..][..length].copy_from_slice(&bytes);
            self.context[KEY_BYTES] += length as u8;
        }
    }

    /// Ends a key, and starts afresh with its block.
    fn absorb_key(&mut self, pad: u8) {
        let (block, digest) = (FUNCTIONS[self.choice].block, self.absorb(&[], true));
        let kept = usize::from(std::mem::take(&mut self.context[KEY_BYTES]));
        let key = if self.registers.is_set(LKEY) { &digest } else { &self.context[self.key_start()..][..kept] };
        let padded: Vec<u8> = (0..block).map(|index| key.get(index).unwrap_or(&0) ^ pad).collect();
        self.absorb(&padded, false);
    }

    fn finish(&mut self, cx: &mut Context) {
        let bits = self.registers.field(NBLW);
        if !bits.is_multiple_of(8) {
            cx.report_unmodelled("messages that end within a byte");
        }
        self.release_word(if bits == 0 { 4 } else { bits as usize / 8 });
        let inner = self.key_start() + FUNCTIONS[self.choice].block;
        let digest = match self.context[PHASE] {
            INNER_KEY => {
                self.context[PHASE] = MESSAGE;
                return self.absorb_key(0x36);
            }
            MESSAGE => {
                let digest = self.absorb(&[], true);
                self.context[PHASE] = OUTER_KEY;
                return self.context[inner..][..digest.len()].copy_from_slice(&digest);
            }
            OUTER_KEY => {
                let function = &FUNCTIONS[self.choice];
                let length = (function.absorb)(&mut (function.fresh)(), &[], true).len();
                let inner = self.context[inner..][..length].to_vec();
                self.absorb_key(0x5C);
                self.absorb(&inner, true)
            }
            _ => self.absorb(&[], true),
        };
        for (offset, word) in RESULTS.step_by(4).zip(digest.as_chunks().0) {
            self.registers.set(offset, u32::from_be_bytes(*word));
        }
        self.registers.set_field(DCIS, true);
    }

    fn context_word(&mut self, offset: u32) -> &mut [u8; 4] {
        &mut self.context.as_chunks_mut().0[(offset - CONTEXT.start) as usize / 4]
    }
}

impl Behaviour for Hash {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match offset {
            SR => self.registers.get(SR) | DINIS | self.registers.field(DMAE) << 2,
            _ if FIRST_RESULTS.contains(&offset) => self.registers.get(RESULTS.start + offset - FIRST_RESULTS.start),
            _ if CONTEXT.contains(&offset) => u32::from_le_bytes(*self.context_word(offset)),
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            // NBLW keeps its value in a write that sets DCAL.
            STR if DCAL.is_set_by(offset, data) => self.finish(cx),
            SR => self.registers.set(SR, self.registers.get(SR) & !data.zeros()),
            DIN => {
                let word = data.value;
                let swapped = [word, word.rotate_left(16), word.swap_bytes(), word.reverse_bits()];
                self.release_word(4);
                self.context[WORD].copy_from_slice(&swapped[self.registers.field(DATATYPE) as usize].to_be_bytes());
                self.context[HOLDS_WORD] = 1;
            }
            _ if CONTEXT.contains(&offset) => *self.context_word(offset) = data.value.to_le_bytes(),
            _ => self.registers.write(offset, data),
        }
        if INIT.is_set_by(offset, data) {
            self.start();
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.registers = Registers::new(&[(CR, 0, 0x1F_20F8), (STR, 0, 0x1F), (IMR, 0, 3), (RESULTS.end, 0, 0)]);
        self.start();
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(((self.registers.get(SR) | DINIS) & self.registers.get(IMR) != 0).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests { rx: false, tx: self.registers.is_set(DMAE) }
    }

    fn on_dma_ack(&mut self, ack: DmaAck, cx: &mut Context) {
        if ack.is_last && !self.registers.is_set(MDMAT) {
            self.registers.set_field(DMAE, false);
            self.finish(cx);
        }
    }
}
