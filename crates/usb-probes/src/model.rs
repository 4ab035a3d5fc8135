//! The probes that can be simulated, and what each tells the host about itself.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// With the generation of the hardware, and the J number of the firmware.
    StLink {
        generation: u8,
        firmware: u8,
    },
    CmsisDap,
    JLink {
        most_khz: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model {
    pub name: &'static str,
    pub(crate) protocol: Protocol,
    pub(crate) ids: (u16, u16),
    pub(crate) maker: &'static str,
    pub(crate) product: &'static str,
    pub(crate) interface: &'static str,
    /// The bulk endpoints for commands, for answers, and for SWO if it has one of its own.
    pub(crate) endpoints: &'static [u8],
    pub(crate) is_high_speed: bool,
    pub(crate) has_com_port: bool,
    /// The serial number is 12 raw bytes, not their 24 hex digits.
    pub(crate) has_binary_serial: bool,
}

impl Model {
    pub const ST_LINK_V2: Model = Model {
        name: "stlink-v2",
        protocol: Protocol::StLink { generation: 2, firmware: 37 },
        ids: (0x0483, 0x3748),
        maker: "STMicroelectronics",
        product: "STM32 STLink",
        interface: "ST Link",
        endpoints: &[0x02, 0x81, 0x83],
        is_high_speed: false,
        has_com_port: false,
        has_binary_serial: false,
    };
    /// The dongle as it is usually sold, with old firmware.
    pub const ST_LINK_V2_CLONE: Model = Model {
        name: "stlink-v2-clone",
        protocol: Protocol::StLink { generation: 2, firmware: 27 },
        has_binary_serial: true,
        ..Model::ST_LINK_V2
    };
    /// The one on most Nucleo boards.
    pub const ST_LINK_V2_1: Model = Model {
        name: "stlink-v2-1",
        ids: (0x0483, 0x374B),
        interface: "ST-Link Debug",
        endpoints: &[0x01, 0x81, 0x82],
        has_com_port: true,
        ..Model::ST_LINK_V2
    };
    pub const ST_LINK_V3: Model = Model {
        name: "stlink-v3",
        protocol: Protocol::StLink { generation: 3, firmware: 10 },
        ids: (0x0483, 0x374E),
        product: "STLINK-V3",
        is_high_speed: true,
        ..Model::ST_LINK_V2_1
    };
    /// With the IDs of Raspberry Pi's Debug Probe. Its packets are as large as the board's option `packet` says.
    pub const CMSIS_DAP: Model = Model {
        name: "cmsis-dap",
        protocol: Protocol::CmsisDap,
        ids: (0x2E8A, 0x000C),
        maker: "Raspberry Pi",
        product: "Debug Probe (CMSIS-DAP)",
        interface: "CMSIS-DAP v2 Interface",
        endpoints: &[0x04, 0x85],
        ..Model::ST_LINK_V2_1
    };
    pub const J_LINK: Model = Model {
        name: "jlink",
        protocol: Protocol::JLink { most_khz: 15_000 },
        ids: (0x1366, 0x0105),
        maker: "SEGGER",
        product: "J-Link",
        interface: "BULK interface",
        endpoints: &[0x02, 0x81],
        ..Model::ST_LINK_V3
    };
    /// The slow one that is built into evaluation boards.
    pub const J_LINK_OB: Model =
        Model { name: "jlink-ob", protocol: Protocol::JLink { most_khz: 2000 }, is_high_speed: false, ..Model::J_LINK };

    pub const ALL: [Model; 7] = [
        Model::ST_LINK_V2,
        Model::ST_LINK_V2_CLONE,
        Model::ST_LINK_V2_1,
        Model::ST_LINK_V3,
        Model::CMSIS_DAP,
        Model::J_LINK,
        Model::J_LINK_OB,
    ];

    pub(crate) fn packet_size(&self) -> u16 {
        if self.is_high_speed { 512 } else { 64 }
    }

    /// The class, subclass and protocol of the debug interface.
    pub(crate) fn class(&self) -> [u8; 3] {
        if self.protocol == Protocol::CmsisDap { [0xFF, 0, 0] } else { [0xFF; 3] }
    }
}

impl std::str::FromStr for Model {
    type Err = String;

    fn from_str(name: &str) -> Result<Model, String> {
        let known = || Model::ALL.map(|model| model.name).join(", ");
        let found = Model::ALL.into_iter().find(|model| model.name == name);
        found.ok_or_else(|| format!("no probe is called `{name}`; there is {}", known()))
    }
}
