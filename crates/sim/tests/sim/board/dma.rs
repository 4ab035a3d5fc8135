//! DMA between memory and a USART, and from memory to memory.

use super::rig::*;
use super::serial::open_usart2;

const F4_DMA1: u32 = 0x4002_6000;
const F4_DMA2: u32 = 0x4002_6400;
const DMA1: u32 = 0x4002_0000;

/// The writes that start a stream or channel whose control register is at `at`.
fn start(at: u32, control: u32, count: u32, peripheral: u32, memory: u32) -> [(u32, u32); 4] {
    [(at + 4, count), (at + 8, peripheral), (at + 0xC, memory), (at, control | 1)]
}

#[test]
fn the_classic_i2c_refuses_the_last_byte_of_a_transfer() {
    let (rig, i2c, stream) = (Rig::new(F4), 0x4000_5400, F4_DMA1 + 0x10);
    let (kind, readings) = ("registers".into(), [("0x01".into(), 104.0), ("0x03".into(), 1.0)].into());
    let parts = vec![stm32_mcp_sim::Part {
        kind,
        scl: Some(pin("PB6")),
        sda: Some(pin("PB7")),
        address: Some(0x50),
        readings,
        ..Default::default()
    }];
    rig.board.add_to_circuit(&stm32_mcp_sim::Circuit { parts, ..Default::default() }).unwrap();
    rig.write_all(&[(0x4002_3830, 1 << 21 | 2), (0x4002_3840, 1 << 21), (RAM, 0)]);
    rig.alternate(rig.map.gpioa, &["PB6", "PB7"], 4);
    rig.write_all(&start(stream, 1 << 25 | 0x400, 3, i2c + 0x10, RAM));
    rig.write_all(&[(i2c + 4, 0x1810), (i2c + 0x1C, 80), (i2c, 1), (i2c, 0x501)]);
    assert_eq!((rig.read(i2c + 0x14), rig.write(i2c + 0x10, 0xA1)), (1, ()));
    assert_eq!([rig.read(i2c + 0x14), rig.read(i2c + 0x18)], [2, 3]);
    assert_eq!([rig.read(RAM), rig.read(i2c + 0x14)], [0x6800, 0], "no fourth byte comes");
    rig.write(i2c, 0x601);
    assert_eq!((rig.read(i2c + 0x18), rig.board.observations().unmodelled), (0, vec![]));
}

#[test]
fn f4_streams_feed_and_drain_a_usart() {
    let rig = Rig::new(F4);
    let port = open_usart2(&rig, 10_000);
    let mut terminal = rig.board.uart(None).unwrap();
    let (receiving, sending) = (F4_DMA1 + 0x88, F4_DMA1 + 0xA0);
    rig.set_bit((0x4002_3830, 21));
    rig.write_all(&[(RAM, u32::from_le_bytes(*b"dma!")), (port.cr3, 0xC0)]);
    rig.write_all(&start(sending, 3 << 25 | 0x450, 4, port.transmit, RAM));
    assert_eq!(rig.read(sending + 4), 4, "channel 3 is not USART2's");
    rig.write_all(&[(sending, 0), (F4_DMA1 + 0xC, !0), (0xE000_E280, !0), (sending, 4 << 25 | 0x451)]);
    rig.wait_ms(5);
    assert_eq!((terminal.read(), rig.read(F4_DMA1 + 4), rig.read(sending) & 1), (b"dma!".to_vec(), 0x30_0000, 0));
    assert!(rig.is_pending(17));

    rig.write_all(&start(receiving, 4 << 25 | 0x500, 4, port.receive, RAM + 4));
    terminal.write(b"123456");
    rig.wait_ms(7);
    assert_eq!((&rig.read(RAM + 4).to_le_bytes(), rig.read(receiving + 4)), (b"5634", 2), "circular");
}

#[test]
fn channels_feed_a_usart_directly_or_through_dmamux() {
    // DMA's clocks, the controller, its channel from 0, DMAMUX's output and request, and the interrupt.
    for (device, clocks, dma, channel, mux, interrupt) in [
        (F1, (0x4002_1014, 1), DMA1, 6, None, 17),
        (G4, (0x4002_1048, 5), DMA1, 1, Some((1, 27)), 12),
        (G4, (0x4002_1048, 6), DMA1 + 0x400, 0, Some((8, 27)), 56),
        (G0, (0x4002_1038, 1), DMA1, 2, Some((2, 53)), 10),
    ] {
        let rig = Rig::new(device);
        let port = open_usart2(&rig, 100_000);
        rig.write_all(&[clocks, (RAM, u32::from_le_bytes(*b"dma!")), (port.cr3, 0x80)]);
        rig.write_all(&start(dma + 8 + 0x14 * channel, 0x92, 4, port.transmit, RAM));
        if let Some((output, request)) = mux {
            assert_eq!(rig.read(dma), 0);
            rig.write(0x4002_0800 + 4 * output, request);
        }
        assert_eq!((rig.read(dma), rig.is_pending(interrupt)), (7 << (4 * channel), true), "{device}");
        assert_eq!(rig.board.uart(None).unwrap().read(), b"dma!");
        rig.write(dma + 4, 1 << (4 * channel));
        assert_eq!(rig.read(dma), 0);
    }
}

#[test]
fn memory_is_copied_except_where_dma_cannot_reach() {
    let copy = |controller: u32, to: u32| {
        let rig = Rig::new("STM32F407VG");
        rig.write_all(&[(0x4002_3830, 3 << 21), (to + 127 * 4, 0)]);
        rig.write_all(&start(controller + 0x10, 0x5680, 128, FLASH, to));
        (rig.read(controller), rig.read(to + 127 * 4))
    };
    assert_eq!(copy(F4_DMA2, RAM), (0x30, FLASH + 0x201));
    assert_eq!(copy(F4_DMA2, 0x1000_0000), (0x08, 0), "CCM is the core's alone");
    assert_eq!(copy(F4_DMA1, RAM), (0x08, 0));
}
