//! The memory controller, the Ethernet MAC and the USB host, with and without something at their far side.

use serde_json::json;

use super::rig::*;

const F429: &str = "STM32F429ZI";
const RCC: u32 = 0x4002_3800;
const FMC: u32 = 0xA000_0000;
const SDRAM: u32 = 0xD000_0000;
const ETH: u32 = 0x4002_8000;

#[test]
fn an_sdram_answers_only_if_it_is_fitted_and_has_been_started() {
    let rig = Rig::new(F429);
    rig.write(RCC + 0x38, 1);
    rig.write(SDRAM, 7);
    assert_eq!((rig.read(SDRAM), rig.gaps()), (0, vec!["FMC SDRAM chip".into()]));

    rig.fit(json!([{"type": "sdram", "bank": 2, "size_kib": 8192}]));
    rig.write(FMC + 0x150, 8 | 1);
    assert_eq!(rig.try_read(SDRAM), Err(FAULT));
    rig.write_all(&[(FMC + 0x150, 8 | 4), (SDRAM + 0x7F_FFFC, 7)]);
    assert_eq!((rig.read(SDRAM + 0x7F_FFFC), rig.read(FMC + 0x158), rig.gaps()), (7, 0, vec![]));
    rig.write(FMC + 0x150, 8 | 5);
    assert_eq!(rig.read(FMC + 0x158), 8, "in self-refresh");
    rig.system_reset();
    assert_eq!(rig.try_read(SDRAM), Err(FAULT));
}

#[test]
fn a_static_bank_shows_its_ram_while_it_is_enabled_and_a_display_takes_anything() {
    for (device, gate, controller, switch) in
        [(F429, (RCC + 0x38, 0), FMC, 0), ("STM32H743ZI", (0x5802_44D4, 12), 0x5200_4000, 1)]
    {
        let rig = Rig::new(device);
        rig.fit(json!([{"type": "sram", "bank": 3, "size_kib": 512}, {"type": "display", "bank": 4}]));
        rig.set_bit(gate);
        rig.write_all(&[(controller, switch << 31), (controller + 0x10, 0x1011), (0x6800_0000, 7), (0x6C00_0080, 1)]);
        rig.write(controller + 0x10, 0x1010);
        assert_eq!(rig.try_read(0x6800_0000), Err(FAULT));
        rig.write(controller + 0x10, 0x1011);
        assert_eq!((rig.read(0x6800_0000), rig.gaps()), (7, vec![]), "{device}");
        rig.write(0x6808_0000, 1);
        assert_eq!(rig.gaps(), ["FMC memory or display"]);
    }
}

#[test]
fn the_mac_resets_only_with_a_phy_whose_link_is_down() {
    let rig = Rig::new(F429);
    rig.write_all(&[(RCC + 0x30, 7 << 25), (ETH + 0x1000, 1)]);
    assert_eq!((rig.read(ETH + 0x1000) & 1, rig.gaps()), (1, vec!["ETH PHY".into()]));

    let rig = Rig::new(F429);
    rig.fit(json!([{"type": "lan8742"}]));
    rig.write_all(&[(RCC + 0x30, 7 << 25), (ETH + 0x1000, 1)]);
    let read = |phy: u32, register: u32| {
        rig.write(ETH + 0x10, phy << 11 | register << 6 | 1);
        assert_eq!(rig.read(ETH + 0x10) & 1, 0);
        rig.read(ETH + 0x14)
    };
    assert_eq!((rig.read(ETH + 0x1000) & 1, read(0, 2), read(1, 2), rig.gaps()), (0, 7, 0xFFFF, vec![]));
    assert_eq!((read(0, 1) & 4, rig.gaps()), (0, vec!["ETH network".into()]));
}

#[test]
fn a_usb_hosts_port_is_empty_and_that_is_reported() {
    let (rig, otg) = (Rig::new(F4), 0x5000_0000);
    rig.write_all(&[(RCC + 0x34, 1 << 7), (otg + 0x0C, 1 << 29), (otg + 0x440, 1 << 12)]);
    rig.wait_ms(200);
    assert_eq!((rig.read(otg + 0x14) & 0x100_0001, rig.read(otg + 0x440)), (1, 1 << 12));
    assert_eq!(rig.gaps(), ["USB_OTG_FS plugged-in device"]);
}
