//! Memory operations as MEM-AP transfers, many to a packet.

use probe_rs::architecture::arm::ArmError;

use super::SharedClient;
use super::client::{Register, Transfer};
use crate::chip::cortex_m::scs;
use crate::probe::{Op, Width};

const CSW: Register = Register::ap(0x0);
const TAR: Register = Register::ap(0x4);
const DRW: Register = Register::ap(0xC);
/// The address wraps within this many bytes as it increments.
const INCREMENT_SPAN: u32 = 1024;
/// DHCSR, DCRSR, DCRDR and DEMCR, which the banked data registers reach with no address write between them.
const HALTING_DEBUG: u32 = scs::DHCSR;

pub struct MemoryAp {
    client: SharedClient,
    index: u8,
    /// The CSW that probe-rs chose for this port, without its size and increment.
    attributes: u32,
}

/// A batch being written, with what the port's registers hold at its end.
#[derive(Default)]
struct Batch {
    transfers: Vec<Transfer>,
    select: Option<u32>,
    width: Option<Width>,
    address: Option<u32>,
    mask: Option<u32>,
}

impl MemoryAp {
    pub fn new(client: SharedClient, index: u8, csw: u32) -> Self {
        Self { client, index, attributes: csw & !0x37 }
    }

    pub fn packet_size(&self) -> usize {
        self.client.lock().packet_size()
    }

    pub fn run(&mut self, ops: &[Op]) -> Result<Vec<u32>, ArmError> {
        let mut client = self.client.lock();
        // Each batch sets CSW and TAR afresh, since probe-rs changes them too and a power cycle resets them.
        let mut batch = Batch { select: client.select, ..Batch::default() };
        let mut lanes = Vec::new();
        for op in ops {
            match *op {
                Op::Read(address) => {
                    let register = self.word(&mut batch, address);
                    batch.transfers.push(Transfer::Read(register));
                    lanes.push((0, u32::MAX));
                }
                Op::Write(address, value) => {
                    let register = self.word(&mut batch, address);
                    batch.transfers.push(Transfer::Write(register, value));
                }
                Op::ReadBlock(start, words) => {
                    for address in (0..words as u32).map(|index| start.wrapping_add(4 * index)) {
                        self.data(&mut batch, address, Width::Word, Transfer::Read(DRW));
                        lanes.push((0, u32::MAX));
                    }
                }
                Op::WriteBlock(start, words) => {
                    for (index, word) in (0u32..).zip(words) {
                        self.data(&mut batch, start.wrapping_add(4 * index), Width::Word, Transfer::Write(DRW, *word));
                    }
                }
                Op::ReadNarrow(address, width) => {
                    self.data(&mut batch, address, width, Transfer::Read(DRW));
                    lanes.push((8 * (address & 3), width.mask()));
                }
                Op::WriteNarrow(address, width, value) => {
                    self.data(&mut batch, address, width, Transfer::Write(DRW, value << (8 * (address & 3))));
                }
                Op::Await { address, bits } => {
                    let register = self.banked(&mut batch, address);
                    if batch.mask.replace(bits) != Some(bits) {
                        batch.transfers.push(Transfer::MatchMask(bits));
                    }
                    batch.transfers.push(Transfer::Match(register, bits));
                }
            }
        }
        let values = client.transfer(&batch.transfers)?;
        client.select = batch.select;
        Ok(values.into_iter().zip(lanes).map(|(value, (shift, mask))| value >> shift & mask).collect())
    }

    /// The register through which the next transfer reaches the word at `address`.
    fn word(&self, batch: &mut Batch, address: u32) -> Register {
        if address & !0xF == HALTING_DEBUG {
            return self.banked(batch, address);
        }
        self.aim(batch, address, Width::Word);
        self.bank(batch, 0);
        batch.address = None;
        DRW
    }

    fn banked(&self, batch: &mut Batch, address: u32) -> Register {
        self.aim(batch, address & !0xF, Width::Word);
        self.bank(batch, 1);
        Register::ap(address as u8)
    }

    fn data(&self, batch: &mut Batch, address: u32, width: Width, transfer: Transfer) {
        self.aim(batch, address, width);
        self.bank(batch, 0);
        batch.transfers.push(transfer);
        batch.address = Some(address.wrapping_add(width.bytes())).filter(|next| next % INCREMENT_SPAN != 0);
    }

    fn aim(&self, batch: &mut Batch, address: u32, width: Width) {
        const INCREMENT: u32 = 0x10;
        if batch.width.replace(width) != Some(width) {
            self.bank(batch, 0);
            batch.transfers.push(Transfer::Write(CSW, self.attributes | INCREMENT | width.bytes().ilog2()));
        }
        if batch.address.replace(address) != Some(address) {
            self.bank(batch, 0);
            batch.transfers.push(Transfer::Write(TAR, address));
        }
    }

    fn bank(&self, batch: &mut Batch, bank: u32) {
        let select = u32::from(self.index) << 24 | bank << 4;
        if batch.select.replace(select) != Some(select) {
            batch.transfers.push(Transfer::Write(Register::SELECT, select));
        }
    }
}
