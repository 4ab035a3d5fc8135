//! What every Cortex-M has: the core's registers, and the addresses of its system registers.

pub mod scs;

use std::fmt;

/// A register of the core itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CoreRegister {
    /// `r0` to `r15`.
    R(u8),
    Xpsr,
    Msp,
    Psp,
    Primask,
    Basepri,
    Faultmask,
    Control,
    Msplim,
    Psplim,
    Fpscr,
    /// `s0` to `s31`.
    S(u8),
}

const SPECIAL: [(CoreRegister, &str); 13] = [
    (CoreRegister::SP, "sp"),
    (CoreRegister::LR, "lr"),
    (CoreRegister::PC, "pc"),
    (CoreRegister::Xpsr, "xpsr"),
    (CoreRegister::Msp, "msp"),
    (CoreRegister::Psp, "psp"),
    (CoreRegister::Primask, "primask"),
    (CoreRegister::Basepri, "basepri"),
    (CoreRegister::Faultmask, "faultmask"),
    (CoreRegister::Control, "control"),
    (CoreRegister::Msplim, "msplim"),
    (CoreRegister::Psplim, "psplim"),
    (CoreRegister::Fpscr, "fpscr"),
];

impl CoreRegister {
    pub const SP: Self = Self::R(13);
    pub const LR: Self = Self::R(14);
    pub const PC: Self = Self::R(15);

    /// Every register that some core has.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..13).map(Self::R).chain(SPECIAL.iter().map(|(register, _)| *register)).chain((0..32).map(Self::S))
    }

    /// Reads a name such as `pc`, `$r0`, `R13` or `s3`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.trim().trim_start_matches('$').to_ascii_lowercase();
        let numbered = |prefix: char, count: u8| name.strip_prefix(prefix)?.parse().ok().filter(|n| *n < count);
        let special = SPECIAL.iter().find(|(_, known)| *known == name).map(|(register, _)| *register);
        special.or_else(|| numbered('r', 16).map(Self::R)).or_else(|| numbered('s', 32).map(Self::S))
    }
}

impl fmt::Display for CoreRegister {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::R(n @ ..13) => write!(f, "r{n}"),
            Self::S(n) => write!(f, "s{n}"),
            _ => f.write_str(SPECIAL.iter().find(|(register, _)| register == self).map_or("?", |(_, name)| name)),
        }
    }
}
