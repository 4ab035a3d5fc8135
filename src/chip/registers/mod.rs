//! Peripherals, registers and fields, from the built-in table or an SVD file.

mod effects;
mod lookup;
mod reading;
mod svd;

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

pub use effects::{ReadEffect, SideEffect};
pub use lookup::Selection;
pub use reading::{FieldValue, Reading};
pub(super) use svd::LazySvd;
pub use svd::Svd;

use super::pattern::fits;
use super::{Chip, CoreKind, Field, FieldName, ReadWord, Register, unless_unreadable};
use base::{AddressRange, Result};
use chip_data::{self, model::Instance};

pub(super) const PERIPHERALS: u32 = 0x4000_0000;
/// One word for each bit of the first MiB of peripherals, on the Cortex-M3 and M4.
pub(super) const BIT_BAND: AddressRange = AddressRange::new(0x4200_0000, 0x0200_0000);
/// The address bit that selects a TrustZone part's secure view of a peripheral.
pub(super) const SECURE_PERIPHERALS: u32 = 0x1000_0000;
/// The least address space that an STM32 gives a peripheral.
const SLOT_BYTES: u32 = 0x400;

#[derive(Default)]
pub struct RegisterMap {
    peripherals: Vec<Peripheral>,
}

pub struct Peripheral {
    instance: Instance,
    pub description: Option<String>,
    unpacked: OnceLock<Vec<Register>>,
}

#[derive(Clone, Copy)]
pub struct RegisterRef<'a> {
    pub peripheral: &'a Peripheral,
    register: &'a Register,
}

#[derive(Clone, Copy)]
pub struct FieldRef<'a> {
    pub register: RegisterRef<'a>,
    field: &'a Field,
}

impl RegisterMap {
    pub(super) fn built_in(instances: Vec<Instance>) -> Self {
        let peripheral = |instance| Peripheral { instance, description: None, unpacked: OnceLock::new() };
        Self { peripherals: instances.into_iter().map(peripheral).collect() }
    }

    /// The same peripherals at their secure addresses, under the `SEC_` names of ST's SVD files.
    pub(super) fn secure_view(&self) -> Self {
        let secure = |one: &Peripheral| Instance {
            name: format!("SEC_{}", one.name),
            address: one.address | SECURE_PERIPHERALS,
            ..one.instance.clone()
        };
        Self::built_in(
            self.peripherals.iter().filter(|one| one.address >> 28 == PERIPHERALS >> 28).map(secure).collect(),
        )
    }

    pub fn peripherals(&self) -> &[Peripheral] {
        &self.peripherals
    }

    /// The registers with a byte in `range`.
    pub fn registers_in(&self, range: AddressRange) -> impl Iterator<Item = RegisterRef<'_>> {
        let near = self.peripherals.iter().filter(move |one| AddressRange::new(one.address, one.size).overlaps(range));
        near.flat_map(Peripheral::registers).filter(move |register| register.range().overlaps(range))
    }

    /// The peripheral whose address space holds `address`.
    pub fn peripheral_at(&self, address: u32) -> Option<&Peripheral> {
        let holds = |one: &&Peripheral| {
            let length = if one.address >> 29 == PERIPHERALS >> 29 { one.size.max(SLOT_BYTES) } else { one.size };
            AddressRange::new(one.address, length).contains(address)
        };
        // Small peripherals share a slot, and some without registers share an address.
        self.peripherals.iter().filter(holds).max_by_key(|one| (address - one.address < one.size, one.address))
    }
}

impl Peripheral {
    /// In order of address. Empty where the table does not know them.
    pub fn registers(&self) -> impl Iterator<Item = RegisterRef<'_>> {
        let registers =
            self.unpacked.get_or_init(|| self.instance.registers.map(chip_data::section).unwrap_or_default());
        registers.iter().map(|register| RegisterRef { peripheral: self, register })
    }

    /// The design without its version, such as `usart`. Empty for a peripheral from an SVD file.
    pub fn kind(&self) -> &str {
        self.layout.split('_').next().unwrap_or_default()
    }
}

impl<'a> RegisterRef<'a> {
    pub fn address(self) -> u32 {
        self.peripheral.address.wrapping_add(self.offset)
    }

    pub fn range(self) -> AddressRange {
        AddressRange::new(self.address(), self.bytes())
    }

    /// The width with which to access it: 1, 2 or 4.
    pub fn bytes(self) -> u32 {
        self.bits.div_ceil(8).next_power_of_two().min(4)
    }

    pub fn fields(self) -> impl Iterator<Item = FieldRef<'a>> {
        self.register.fields.iter().map(move |field| FieldRef { register: self, field })
    }
}

impl<'a> FieldRef<'a> {
    pub fn offset(self) -> u32 {
        self.mask.trailing_zeros()
    }

    pub fn width(self) -> u32 {
        self.mask.count_ones()
    }

    /// Each bit's place in the field, and in the register.
    fn places(self) -> impl Iterator<Item = (u32, u32)> {
        let mask = self.mask;
        (0..).zip((0..32).filter(move |bit| mask >> bit & 1 == 1))
    }

    /// The field's value in a value of its register.
    pub fn extract(self, register: u32) -> u32 {
        self.places().fold(0, |value, (own, place)| value | (register >> place & 1) << own)
    }

    /// `value` moved to the field's bits.
    pub fn spread(self, value: u32) -> u32 {
        self.places().fold(0, |bits, (own, place)| bits | (value >> own & 1) << place)
    }

    /// The enumerated name of a value.
    pub fn meaning(self, value: u32) -> Option<&'a str> {
        self.field.values.iter().find(|(_, own)| *own == value).map(|(name, _)| name.as_str())
    }

    pub fn read(self, read: ReadWord) -> Result<u32> {
        Ok(self.extract(read(self.register.address())?))
    }
}

impl Deref for Peripheral {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.instance
    }
}

impl Deref for RegisterRef<'_> {
    type Target = Register;

    fn deref(&self) -> &Register {
        self.register
    }
}

impl Deref for FieldRef<'_> {
    type Target = Field;

    fn deref(&self) -> &Field {
        self.field
    }
}

impl fmt::Display for RegisterRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.peripheral.name, self.name)
    }
}

impl fmt::Display for FieldRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.register, self.name)
    }
}

impl Chip {
    /// The built-in table alone, whose names the product's own rules rely on.
    pub fn built_in_registers(&self) -> &RegisterMap {
        &self.0.registers
    }

    /// The user's SVD file, or an installed one.
    pub fn svd(&self) -> Option<&Svd> {
        self.0.origin.svd.get()
    }

    /// The SVD file's map, if any, and then the built-in one.
    pub fn register_maps(&self) -> impl Iterator<Item = &RegisterMap> {
        self.svd().map(|svd| &svd.registers).into_iter().chain([self.built_in_registers()])
    }

    /// `USART2.DR` or `USART2+0x40`.
    pub fn describe_address(&self, address: u32) -> Option<String> {
        let address = self.plain_range(AddressRange::new(address, 1)).start();
        let register = self.register_maps().find_map(|map| map.registers_in(AddressRange::new(address, 1)).next());
        register.map(|register| register.to_string()).or_else(|| {
            let peripheral = self.register_maps().find_map(|map| map.peripheral_at(address))?;
            Some(format!("{}+{:#x}", peripheral.name, address - peripheral.address))
        })
    }

    pub fn rcc_field(&self, name: &FieldName) -> Option<FieldRef<'_>> {
        self.built_in_registers().field("RCC", &name.register, &name.field)
    }

    /// The RCC bit without which the registers at `address` do not work.
    pub fn clock_gate(&self, address: u32) -> Option<FieldRef<'_>> {
        let peripheral =
            self.built_in_registers().peripheral_at(self.plain_range(AddressRange::new(address, 1)).start())?;
        let gate = self.rcc_field(peripheral.clock.as_ref()?.enable.as_ref()?)?;
        // These gates stop the peripheral, but a debugger can still read its registers.
        let reachable = fits("FLASH DBGMCU", &peripheral.name) || gate.name == "RTCEN";
        // The table lists this bit for all parts of these families, but only the newest have it.
        let doubtful = gate.name == "RTCAPBEN" && self.part().is_some_and(|part| fits("F4* F7* L4*", part));
        (!reachable && !doubtful).then_some(gate)
    }

    /// Whether the peripheral at `address` has its clock. `None` if it has no gate, or that cannot be read.
    pub fn clock_is_on(&self, address: u32, read: ReadWord) -> Result<Option<bool>> {
        self.clock_gate(address).map_or(Ok(None), |gate| unless_unreadable(gate.read(read).map(|bit| bit != 0)))
    }

    /// The causes of reset since firmware last cleared them, such as `IWDGRSTF`.
    pub fn reset_flags(&self, read: ReadWord) -> Result<Option<Vec<String>>> {
        let rcc = self.built_in_registers().peripheral("RCC");
        let status = ["RSR", "CSR2", "CSR"]
            .iter()
            .find_map(|name| rcc?.register(name).filter(|one| one.field("RMVF").is_some()));
        let Some(status) = status else { return Ok(None) };
        let set_in =
            |value| status.fields().filter(move |flag| flag.name.ends_with("RSTF") && flag.extract(value) == 1);
        Ok(unless_unreadable(read(status.address()))?
            .map(|value| set_in(value).map(|flag| flag.name.clone()).collect()))
    }

    /// The registers that a range in the bit-band or secure alias really reaches.
    fn plain_range(&self, range: AddressRange) -> AddressRange {
        match (self.core().kind, range.intersection(BIT_BAND)) {
            (CoreKind::M3 | CoreKind::M4, Some(bits)) if BIT_BAND.contains(range.start()) => {
                let [first, last] =
                    [bits.start(), bits.start() + bits.length - 1].map(|bit| (bit - BIT_BAND.start()) / 32);
                AddressRange::new(PERIPHERALS + first, last - first + 1)
            }
            (CoreKind::M33 | CoreKind::M55, _) if range.start() >> 28 == (PERIPHERALS | SECURE_PERIPHERALS) >> 28 => {
                AddressRange::new(range.start() - SECURE_PERIPHERALS, range.length)
            }
            _ => range,
        }
    }
}
