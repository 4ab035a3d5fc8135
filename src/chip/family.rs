//! The STM32 families and their cores.

use std::fmt;

use super::pattern::fits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    C0,
    F0,
    F1,
    F2,
    F3,
    F4,
    F7,
    G0,
    G4,
    H5,
    H7,
    H7Rs,
    L0,
    L1,
    L4,
    L4Plus,
    L5,
    N6,
    U0,
    U3,
    U5,
    Wb,
    Wb0,
    Wba,
    Wl,
}

/// The first pattern that fits decides.
const FAMILIES: [(&str, Family, CoreKind); 25] = [
    ("C0*", Family::C0, CoreKind::M0Plus),
    ("F0*", Family::F0, CoreKind::M0),
    ("F1*", Family::F1, CoreKind::M3),
    ("F2*", Family::F2, CoreKind::M3),
    ("F3*", Family::F3, CoreKind::M4),
    ("F4*", Family::F4, CoreKind::M4),
    ("F7*", Family::F7, CoreKind::M7),
    ("G0*", Family::G0, CoreKind::M0Plus),
    ("G4*", Family::G4, CoreKind::M4),
    ("H5*", Family::H5, CoreKind::M33),
    ("H7[RS]*", Family::H7Rs, CoreKind::M7),
    ("H7*", Family::H7, CoreKind::M7),
    ("L0*", Family::L0, CoreKind::M0Plus),
    ("L1*", Family::L1, CoreKind::M3),
    ("L4[PQRS]*", Family::L4Plus, CoreKind::M4),
    ("L4*", Family::L4, CoreKind::M4),
    ("L5*", Family::L5, CoreKind::M33),
    ("N6*", Family::N6, CoreKind::M55),
    ("U0*", Family::U0, CoreKind::M0Plus),
    ("U3*", Family::U3, CoreKind::M33),
    ("U5*", Family::U5, CoreKind::M33),
    ("WB0*", Family::Wb0, CoreKind::M0Plus),
    ("WBA*", Family::Wba, CoreKind::M33),
    ("WB*", Family::Wb, CoreKind::M4),
    ("WL*", Family::Wl, CoreKind::M4),
];

impl Family {
    /// The family and the first core of a part, named without `STM32`.
    pub(super) fn of(part: &str) -> Option<(Self, CoreKind)> {
        FAMILIES.iter().find(|(pattern, ..)| fits(pattern, part)).map(|&(_, family, core)| (family, core))
    }
}

/// The first core of any STM32 of a known family, even one that the table of parts lacks.
pub fn core_kind_of(name: &str) -> Option<CoreKind> {
    Family::of(name.to_ascii_uppercase().strip_prefix("STM32")?).map(|(_, core)| core)
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "STM32{}", format!("{self:?}").to_uppercase().replace("PLUS", "+"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    /// As probe-rs has it: `main`, or `cm7` and `cm4`, or `cm4` and `cm0p`.
    pub name: String,
    pub kind: CoreKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreKind {
    M0,
    M0Plus,
    M3,
    M4,
    M7,
    M33,
    M55,
    /// The core of another maker's chip, of which probe-rs knows only the architecture.
    Other,
}

impl CoreKind {
    pub fn from_cpuid(cpuid: u32) -> Self {
        match (cpuid >> 4) & 0xFFF {
            0xC20 => Self::M0,
            0xC60 => Self::M0Plus,
            0xC23 => Self::M3,
            0xC24 => Self::M4,
            0xC27 => Self::M7,
            0xD21 => Self::M33,
            0xD22 => Self::M55,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for CoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::M0Plus => f.write_str("Cortex-M0+"),
            Self::Other => f.write_str("core of another kind"),
            _ => write!(f, "Cortex-{self:?}"),
        }
    }
}
