//! What arrives from probes, pods and chips, and what the simulator is sent.

use std::io;

use sim::Board;
use sim::cpu::{BareCore, Model};
use stm32_mcp::internals::console::itm::Decoder;
use stm32_mcp::internals::probe::{Op, dap};

use crate::Target;
use crate::pod_streams::{CAPTURE_REPLY, DAP_PACKETS, REQUESTS, captured, served};

pub const TARGETS: &[Target] = &[
    Target { name: "dap", seeds: || vec![ATTACH_AND_READ.into(), GREETING_AND_WORDS.into()], run: both_ends_of_dap },
    Target {
        name: "pod",
        seeds: || vec![[REQUESTS.as_bytes(), DAP_PACKETS].concat(), CAPTURE_REPLY.into()],
        run: |bytes| drop((served(bytes), captured(bytes.into()))),
    },
    Target { name: "itm", seeds: || vec![b"\x01a\xC0\x81\x01\x17\x01\x01\x01\x08\x70".into()], run: itm },
    Target { name: "cpu", seeds: || vec![b"\x02\x20\x21\x09\x06\x01\x30\x08\x60\xfc\xe7".into()], run: cpu },
];

/// Packets, each after its length: connect, reset the line, power up, and read a word of RAM.
const ATTACH_AND_READ: &[u8] =
    b"\x02\x02\x01\x13\x12\x88\xff\xff\xff\xff\xff\xff\xff\x9e\xe7\xff\xff\xff\xff\xff\xff\xff\x00\
    \x14\x05\x00\x05\x02\x04\x00\x00\x00\x50\x01\x12\x00\x00\x23\x05\x00\x00\x00\x20\x0f\x05\x06\x00\x08\x00\x0f";
const GREETING_AND_WORDS: &[u8] = b"\x04\x00\x02\x40\x00\x02\x00\x00\x0b\x05\x05\x01abcdefgh";

fn packets(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let next = || {
        let length = usize::from(*bytes.split_off_first()?);
        bytes.split_off(..length.min(bytes.len())).map(Vec::from)
    };
    std::iter::from_fn(next).collect()
}

struct Answers(std::vec::IntoIter<Vec<u8>>);

impl dap::Transport for Answers {
    fn exchange(&mut self, _: &[u8]) -> io::Result<Vec<u8>> {
        self.0.next().ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

fn both_ends_of_dap(bytes: &[u8]) {
    let board = Board::new(None, "lock-step,packet=64".parse().unwrap()).unwrap();
    for request in packets(bytes) {
        assert!(board.exchange(&request).unwrap().len() <= 64);
    }
    if let Ok(client) = dap::Client::open(Box::new(Answers(packets(bytes).into_iter()))) {
        let words = dap::MemoryAp::new(client, 0, 0).run(&[Op::ReadBlock(0x2000_0000, 2)]);
        assert!(words.ok().is_none_or(|words| words.len() == 2));
    }
}

fn itm(bytes: &[u8]) {
    let mut decoder = Decoder::default();
    bytes.iter().chain(b"\0\0\0\0\0\x80\x09").for_each(|byte| _ = decoder.push(*byte));
    assert!(decoder.push(b'k').is_some(), "a synchronisation packet did not bring the decoder back");
}

/// The bytes are the code of every handler. The registers point at RAM and at the core's own peripherals.
fn cpu(bytes: &[u8]) {
    const CODE: u32 = 0x100;
    const POINTERS: [u32; 6] = [BareCore::RAM, 0xE000_E000, 0xE000_E100, 0xE000_ED00, 0xE000_ED80, 0xE000_1000];
    let Some((choice, code)) = bytes.split_first() else { return };
    let vectors = [BareCore::RAM + BareCore::RAM_BYTES].into_iter().chain([CODE | 1; 63]);
    let mut flash: Vec<u8> = vectors.flat_map(u32::to_le_bytes).chain(code.iter().copied()).collect();
    flash.resize(flash.len().next_multiple_of(0x400), 0xFF);
    let mut core = BareCore::new([Model::M0Plus, Model::M3, Model::M4F][usize::from(*choice) % 3], &flash);
    core.write(BareCore::DHCSR, BareCore::HALT);
    core.write(0xE000_ED88, u32::MAX);
    (2..).zip(POINTERS).for_each(|(register, pointer)| core.set_register(register, pointer));
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON);
    core.run(2000);
    assert!(thumb::disassemble(CODE, code).all(|instruction| !instruction.to_string().is_empty()));
}
