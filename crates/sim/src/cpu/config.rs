//! Which core a chip has, and the options that its maker chose.

/// The core, at the revision that STM32 parts have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    M0,
    M0Plus,
    M3,
    /// A Cortex-M4 with no FPU.
    M4,
    M4F,
    /// A Cortex-M7 whose FPU has single precision only.
    M7Single,
    M7Double,
    /// A Cortex-M33 with the DSP extension and a single-precision FPU.
    M33,
}

impl Model {
    pub fn is_v6m(self) -> bool {
        matches!(self, Model::M0 | Model::M0Plus)
    }

    pub fn is_v8m(self) -> bool {
        self == Model::M33
    }

    pub fn is_m7(self) -> bool {
        matches!(self, Model::M7Single | Model::M7Double)
    }

    pub fn has_dsp(self) -> bool {
        !self.is_v6m() && self != Model::M3
    }

    pub fn has_fpu(self) -> bool {
        self.has_dsp() && self != Model::M4
    }

    pub fn has_privilege_levels(self) -> bool {
        self != Model::M0
    }

    pub fn has_bit_banding(self) -> bool {
        matches!(self, Model::M3 | Model::M4 | Model::M4F)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    pub model: Model,
    /// The number of external interrupt lines.
    pub interrupts: u16,
    /// How many of the top bits of a priority exist.
    pub priority_bits: u8,
    pub systick_calibration: u32,
    /// Zero if there is no MPU.
    pub mpu_regions: u8,
    /// The size of each of a Cortex-M7's two caches.
    pub cache_kib: u8,
    /// The size of a Cortex-M7's DTCM at 0x20000000, which is never cached.
    pub dtcm_kib: u16,
    /// The part number in the ROM table, whose designer is ST.
    pub rom_part: u16,
}

/// What the chip's option bytes tell the core at reset.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Boot {
    /// The VTOR's value at reset.
    pub vector_table: u32,
    /// Whether a Cortex-M33 has its Security Extension, and so starts in the Secure state.
    pub trustzone: bool,
}
