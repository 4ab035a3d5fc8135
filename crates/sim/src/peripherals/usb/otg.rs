//! The OTG controller as a device whose FIFOs the core serves, or as a host with nothing in its port (RM0090, chapters
//! 34 and 35).

use std::collections::VecDeque;

use super::{Controller, Refusal};
use crate::observations::Absent;
use crate::peripherals::{Context, Field, Registers, Write, field, is_set};

const ENDPOINTS: usize = 9;
const GOTGCTL: u32 = 0x00;
const GAHBCFG: u32 = 0x08;
const GUSBCFG: u32 = 0x0C;
const GRSTCTL: u32 = 0x10;
const GINTSTS: u32 = 0x14;
const GINTMSK: u32 = 0x18;
const GRXSTSR: u32 = 0x1C;
const GRXSTSP: u32 = 0x20;
const GRXFSIZ: u32 = 0x24;
const DIEPTXF0: u32 = 0x28;
const GCCFG: u32 = 0x38;
const CID: u32 = 0x3C;
const GSNPSID: u32 = 0x40;
const DIEPTXF: u32 = 0x100;
const HCFG: u32 = 0x400;
const HFIR: u32 = 0x404;
const HAINTMSK: u32 = 0x418;
const HPRT: u32 = 0x440;
const DCFG: u32 = 0x800;
const DCTL: u32 = 0x804;
const DSTS: u32 = 0x808;
const DIEPMSK: u32 = 0x810;
const DOEPMSK: u32 = 0x814;
const DAINT: u32 = 0x818;
const DAINTMSK: u32 = 0x81C;
const DIEPEMPMSK: u32 = 0x834;
const IN_ENDPOINTS: u32 = 0x900;
const OUT_ENDPOINTS: u32 = 0xB00;
const ENDPOINTS_END: u32 = 0xD00;
const PCGCCTL: u32 = 0xE00;
const FIFOS: u32 = 0x1000;

const GINT: Field = Field::bit(GAHBCFG, 0);
const DMAEN: Field = Field::bit(GAHBCFG, 5);
const TXFELVL: Field = Field::bit(GAHBCFG, 7);
const PHYSEL: Field = Field::bit(GUSBCFG, 6);
const FHMOD: Field = Field::bit(GUSBCFG, 29);
const PWRDWN: Field = Field::bit(GCCFG, 16);
const PPWR: Field = Field::bit(HPRT, 12);
const DAD: Field = Field::new(DCFG, 4, 7);
const SDIS: Field = Field::bit(DCTL, 1);
const GINSTS: Field = Field::bit(DCTL, 2);
const GONSTS: Field = Field::bit(DCTL, 3);
const SOF: Field = Field::bit(GINTSTS, 3);
const USBRST: Field = Field::bit(GINTSTS, 12);
const ENUMDNE: Field = Field::bit(GINTSTS, 13);
const SRQINT: Field = Field::bit(GINTSTS, 30);

// An endpoint's registers, and the bits of its control and interrupt registers.
const CTL: u32 = 0x00;
const INT: u32 = 0x08;
const TSIZ: u32 = 0x10;
const DTXFSTS: u32 = 0x18;
const USBAEP: u32 = 1 << 15;
const NAKSTS: u32 = 1 << 17;
const STALL: u32 = 1 << 21;
const CNAK: u32 = 1 << 26;
const SNAK: u32 = 1 << 27;
const EPDIS: u32 = 1 << 30;
const EPENA: u32 = 1 << 31;
const PLAIN_BITS: u32 = 0x03FC_87FF;
const XFRC: u32 = 1 << 0;
const EPDISD: u32 = 1 << 1;
const STUP: u32 = 1 << 3;
const INEPNE: u32 = 1 << 6;
const TXFE: u32 = 1 << 7;

// What an entry of the receive FIFO is.
const OUT_DATA: u32 = 2;
const OUT_DONE: u32 = 3;
const SETUP_DONE: u32 = 4;
const SETUP_DATA: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
pub struct Identity {
    /// CID and GSNPSID, by which drivers tell the designs apart.
    pub product: u32,
    pub release: u32,
    pub is_high_speed: bool,
    /// DCTL.SDIS is clear at reset.
    pub starts_connected: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Endpoint {
    control: u32,
    flags: u32,
    size: u32,
    /// The transmit FIFO.
    words: VecDeque<u32>,
}

impl Endpoint {
    fn packet_size(&self, index: usize) -> u32 {
        if index == 0 { 64 >> (self.control & 3) } else { self.control & 0x7FF }
    }

    fn ready(&self) -> Result<(), Refusal> {
        match self.control & (USBAEP | NAKSTS | STALL) {
            USBAEP => Ok(()),
            bits if bits & STALL != 0 => Err(Refusal::Stall),
            _ => Err(Refusal::NotNow),
        }
    }

    /// Counts a packet, and returns how many are still to come.
    fn count(&mut self, bytes: u32) -> u32 {
        let (packets, left) = (field(self.size, 19, 10).saturating_sub(1), field(self.size, 0, 19));
        self.size = self.size & 0xE000_0000 | packets << 19 | left.saturating_sub(bytes);
        packets
    }

    fn finish(&mut self, flag: u32) {
        self.control &= !EPENA;
        self.flags |= flag;
    }

    fn write(&mut self, register: u32, data: Write, is_in: bool) {
        match register {
            CTL => {
                let ones = |bit: u32| data.value & bit != 0;
                let was_enabled = self.control & EPENA != 0;
                self.control = self.control & !PLAIN_BITS | data.merge(self.control) & (PLAIN_BITS | EPENA);
                if ones(SNAK) {
                    self.control |= NAKSTS;
                    self.flags |= if is_in { INEPNE } else { 0 };
                } else if ones(CNAK) {
                    self.control &= !NAKSTS;
                    self.flags &= !INEPNE;
                }
                if ones(EPDIS) && was_enabled {
                    self.finish(EPDISD);
                }
            }
            INT => self.flags &= !data.value,
            TSIZ => self.size = data.merge(self.size),
            _ => {}
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Otg {
    identity: Identity,
    registers: Registers,
    ins: [Endpoint; ENDPOINTS],
    outs: [Endpoint; ENDPOINTS],
    /// The receive FIFO: each status word with its data, and the data of the one last popped.
    received: VecDeque<(u32, Vec<u32>)>,
    unread: VecDeque<u32>,
}

impl Otg {
    pub fn new(identity: Identity) -> Otg {
        let Identity { product, release, is_high_speed, starts_connected } = identity;
        let options = match (is_high_speed, starts_connected) {
            (true, _) => [0x229E_D590, 0x03F4_03E8, 0x17F0_0030],
            (false, true) => [0x229D_CD20, 0x0200_01E8, 0x0FF0_8030],
            (false, false) => [0x229E_D520, 0x0200_D1E8, 0x17F0_8030],
        };
        let mut rows = vec![
            // A B-device with a valid session.
            (GOTGCTL, 0x000D_0000, 0x0010_1FFE),
            (GUSBCFG, if is_high_speed { 0x1400 } else { 0x1440 }, if is_high_speed { !0 } else { !0x40 }),
            (GRSTCTL, 0x8000_0000, 0x7C0),
            (GRXFSIZ, 0x200, 0xFFFF),
            (DIEPTXF0, 0x0200_0200, !0),
            (CID, product, !0),
            (GSNPSID, release, 0),
            (HCFG, 0, 7),
            (HFIR, 0xEA60, 0x1_FFFF),
            (HAINTMSK, 0, 0xFFFF),
            (HPRT, 0, 0x1_F1C0),
            (DCFG, 0x0220_0000, !0),
            (DCTL, if starts_connected { 0 } else { 2 }, 0x0004_0873),
        ];
        rows.extend((GSNPSID + 8..).step_by(4).zip(options).map(|(offset, value)| (offset, value, 0)));
        rows.extend((0..16).map(|fifo| (DIEPTXF + 4 * fifo, 0x0200_0400, !0)));
        rows.extend([GAHBCFG, GINTMSK, GCCFG, DIEPMSK, DOEPMSK, DAINTMSK, DIEPEMPMSK, PCGCCTL].map(|it| (it, 0, !0)));
        let endpoints = || {
            std::array::from_fn(|index| Endpoint {
                control: if index == 0 { USBAEP } else { 0 },
                ..Endpoint::default()
            })
        };
        let (received, unread) = Default::default();
        Otg { identity, registers: Registers::new(&rows), ins: endpoints(), outs: endpoints(), received, unread }
    }

    /// The size of an IN endpoint's FIFO, in words.
    fn depth(&self, endpoint: &Endpoint) -> usize {
        let fifo = field(endpoint.control, 22, 4);
        (self.registers.get(if fifo == 0 { DIEPTXF0 } else { DIEPTXF + 4 * fifo }) >> 16) as usize
    }

    fn in_flags(&self, endpoint: &Endpoint) -> u32 {
        let most = if self.registers.is_set(TXFELVL) { 0 } else { self.depth(endpoint) / 2 };
        endpoint.flags | if endpoint.words.len() <= most { TXFE } else { 0 }
    }

    fn endpoint_interrupts(&self) -> u32 {
        let get = |register| self.registers.get(register);
        let of_endpoint = |index: usize| {
            let in_mask = get(DIEPMSK) & !TXFE | (get(DIEPEMPMSK) >> index & 1) << TXFE.ilog2();
            let (ins, outs) = (self.in_flags(&self.ins[index]) & in_mask, self.outs[index].flags & get(DOEPMSK));
            (u32::from(ins != 0) | u32::from(outs != 0) << 16) << index
        };
        (0..ENDPOINTS).map(of_endpoint).sum()
    }

    fn status(&self) -> u32 {
        let endpoints = self.endpoint_interrupts() & self.registers.get(DAINTMSK);
        let levels = [
            (0, self.registers.is_set(FHMOD)),
            (4, !self.received.is_empty()),
            (5, true),
            (6, self.registers.is_set(GINSTS)),
            (7, self.registers.is_set(GONSTS)),
            (18, endpoints & 0xFFFF != 0),
            (19, endpoints >> 16 != 0),
            (26, true),
        ];
        levels.into_iter().fold(self.registers.get(GINTSTS), |status, (bit, is_on)| status | u32::from(is_on) << bit)
    }

    fn push(&mut self, kind: u32, index: usize, data: &[u8]) {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        let status = kind << 17 | (data.len() as u32) << 4 | index as u32;
        self.received.push_back((status, data.chunks(4).map(word).collect()));
    }

    /// Whether the receive FIFO holds so many more bytes, with their two status words.
    fn has_room(&self, bytes: usize) -> bool {
        let used: usize = self.received.iter().map(|(_, words)| 1 + words.len()).sum();
        used + self.unread.len() + bytes.div_ceil(4) + 2 <= self.registers.get(GRXFSIZ) as usize
    }

    fn pop(&mut self) -> u32 {
        let Some((status, words)) = self.received.pop_front() else { return 0 };
        self.unread = words.into();
        match field(status, 17, 4) {
            OUT_DONE => self.outs[status as usize & 0xF].finish(XFRC),
            SETUP_DONE => self.outs[0].finish(STUP),
            _ => {}
        }
        status
    }

    /// GRSTCTL's commands, which are done at once.
    fn flush(&mut self, command: u32) {
        let (is_core_reset, fifo) = (is_set(command, 0), field(command, 6, 5));
        if is_core_reset || is_set(command, 4) {
            (self.received, self.unread) = Default::default();
        }
        let is_named =
            |endpoint: &Endpoint| is_set(command, 5) && (fifo > 15 || fifo == field(endpoint.control, 22, 4));
        self.ins.iter_mut().filter(|it| is_core_reset || is_named(it)).for_each(|endpoint| endpoint.words.clear());
    }
}

/// Whether the register belongs to an IN endpoint, which one, and its offset there.
fn locate(offset: u32) -> (bool, usize, u32) {
    (offset < OUT_ENDPOINTS, (offset - IN_ENDPOINTS) as usize / 0x20 % 16, offset % 0x20)
}

impl Controller for Otg {
    fn read(&mut self, offset: u32) -> u32 {
        match offset {
            GINTSTS => self.status(),
            GRXSTSR => self.received.front().map_or(0, |(status, _)| *status),
            GRXSTSP => self.pop(),
            DAINT => self.endpoint_interrupts(),
            IN_ENDPOINTS..ENDPOINTS_END => {
                let (is_in, index, register) = locate(offset);
                let Some(endpoint) = (if is_in { &self.ins } else { &self.outs }).get(index) else { return 0 };
                match register {
                    CTL => endpoint.control,
                    INT if is_in => self.in_flags(endpoint),
                    INT => endpoint.flags,
                    TSIZ => endpoint.size,
                    DTXFSTS if is_in => self.depth(endpoint).saturating_sub(endpoint.words.len()) as u32,
                    _ => 0,
                }
            }
            FIFOS.. => self.unread.pop_front().unwrap_or(0),
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let was_attached = self.is_attached();
        self.registers.write(offset, data);
        match offset {
            GRSTCTL => self.flush(data.value),
            GINTSTS => self.registers.set(GINTSTS, self.registers.get(GINTSTS) & !data.value),
            DCTL => {
                for (state, sets) in [(GINSTS, 7), (GONSTS, 9)] {
                    let is_on = self.registers.is_set(state) || is_set(data.value, sets);
                    self.registers.set_field(state, is_on && !is_set(data.value, sets + 1));
                }
            }
            IN_ENDPOINTS..ENDPOINTS_END => {
                let (is_in, index, register) = locate(offset);
                if let Some(endpoint) = (if is_in { &mut self.ins } else { &mut self.outs }).get_mut(index) {
                    endpoint.write(register, data, is_in);
                    endpoint.control |= if index == 0 { USBAEP } else { 0 };
                }
            }
            FIFOS.. => {
                let index = (offset / FIFOS - 1) as usize;
                if self.ins.get(index).is_some_and(|endpoint| endpoint.words.len() < self.depth(endpoint)) {
                    self.ins[index].words.push_back(data.value);
                }
            }
            HPRT if self.registers.is_set(PPWR) => cx.report_absent(Absent::UsbDevice),
            // A host moves nothing until a device is plugged in.
            _ if self.registers.is_set(FHMOD) => {}
            _ => cx.report_if_set(&[(DMAEN, "DMA")], offset, data),
        }
        if self.is_attached() && !was_attached {
            self.registers.set_field(SRQINT, true);
        }
    }

    fn reset(&mut self) {
        *self = Otg::new(self.identity);
    }

    fn is_interrupting(&self) -> bool {
        self.registers.is_set(GINT) && self.status() & self.registers.get(GINTMSK) != 0
    }

    fn is_steady(&self, offset: u32) -> bool {
        offset != GRXSTSP && offset < FIFOS
    }

    /// VBUS is always there, and so is any outside transceiver.
    fn is_attached(&self) -> bool {
        let is = |bit| self.registers.is_set(bit);
        let has_transceiver = if is(PHYSEL) { is(PWRDWN) } else { is(GINT) };
        has_transceiver && !is(SDIS) && !is(FHMOD)
    }

    fn needs_48_mhz(&self) -> bool {
        self.registers.is_set(PHYSEL)
    }

    fn begin_bus_reset(&mut self) {
        self.ins[1..].iter_mut().chain(&mut self.outs[1..]).for_each(|endpoint| endpoint.control &= !USBAEP);
        self.registers.set_field(USBRST, true);
    }

    fn end_bus_reset(&mut self) {
        self.start_frame(0);
        self.registers.set_field(ENUMDNE, true);
    }

    fn start_frame(&mut self, number: u32) {
        // ENUMSPD: full speed, through either kind of transceiver.
        self.registers.set(DSTS, number << 8 | if self.registers.is_set(PHYSEL) { 6 } else { 2 });
        self.registers.set_field(SOF, true);
    }

    fn setup(&mut self, address: u8, request: [u8; 8], _: &mut Context) -> Result<(), Refusal> {
        if self.registers.field(DAD) != u32::from(address) || !self.has_room(request.len()) {
            return Err(Refusal::NotNow);
        }
        for endpoint in [&mut self.ins[0], &mut self.outs[0]] {
            endpoint.control = endpoint.control & !STALL | NAKSTS;
        }
        let size = &mut self.outs[0].size;
        *size = *size & !(3 << 29) | field(*size, 29, 2).saturating_sub(1) << 29;
        self.push(SETUP_DATA, 0, &request);
        self.push(SETUP_DONE, 0, &[]);
        Ok(())
    }

    fn take(&mut self, endpoint: u8, data: &[u8], _: &mut Context) -> Result<(), Refusal> {
        let (index, length) = (usize::from(endpoint), data.len() as u32);
        let is_open = self.has_room(data.len()) && !self.registers.is_set(GONSTS);
        let endpoint = self.outs.get_mut(index).filter(|_| is_open).ok_or(Refusal::NotNow)?;
        endpoint.ready()?;
        let is_over = endpoint.count(length) == 0 || length < endpoint.packet_size(index);
        endpoint.control |= if is_over { NAKSTS } else { 0 };
        self.push(OUT_DATA, index, data);
        if is_over {
            self.push(OUT_DONE, index, &[]);
        }
        Ok(())
    }

    fn give(&mut self, endpoint: u8, _: &mut Context) -> Result<Vec<u8>, Refusal> {
        let (index, is_open) = (usize::from(endpoint), !self.registers.is_set(GINSTS));
        let endpoint = self.ins.get_mut(index).filter(|_| is_open).ok_or(Refusal::NotNow)?;
        endpoint.ready()?;
        let length = field(endpoint.size, 0, 19).min(endpoint.packet_size(index));
        let words = length.div_ceil(4) as usize;
        if endpoint.control & EPENA == 0 || endpoint.words.len() < words {
            return Err(Refusal::NotNow);
        }
        let packet = endpoint.words.drain(..words).flat_map(u32::to_le_bytes).take(length as usize).collect();
        if endpoint.count(length) == 0 {
            endpoint.finish(XFRC);
        }
        Ok(packet)
    }
}
