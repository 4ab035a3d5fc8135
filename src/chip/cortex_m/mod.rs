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
    /// One security state's copy, whichever state the core is in. It exists only while TrustZone is on.
    Of(Security, Banked),
}

/// One of TrustZone's two states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Security {
    NonSecure,
    Secure,
}

impl Security {
    pub fn from_bit(is_secure: bool) -> Self {
        if is_secure { Self::Secure } else { Self::NonSecure }
    }

    #[must_use]
    pub fn other(self) -> Self {
        Self::from_bit(self == Self::NonSecure)
    }
}

/// The registers that describe a security state's stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Banked {
    Msp,
    Psp,
    Msplim,
    Psplim,
    Control,
}

/// Each under its plain name, and its DCRSR selectors, Non-secure first.
const BANKED: [(Banked, CoreRegister, [u32; 2]); 5] = [
    (Banked::Msp, CoreRegister::Msp, [0x18, 0x1A]),
    (Banked::Psp, CoreRegister::Psp, [0x19, 0x1B]),
    (Banked::Msplim, CoreRegister::Msplim, [0x1E, 0x1C]),
    (Banked::Psplim, CoreRegister::Psplim, [0x1F, 0x1D]),
    (Banked::Control, CoreRegister::Control, [0x23, 0x22]),
];

impl Banked {
    /// Its DCRSR selector, and which byte of that word it is, if not all.
    pub fn place(self, state: Security) -> (u32, Option<u32>) {
        (BANKED[self as usize].2[state as usize], (self == Self::Control).then_some(3))
    }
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
        let special = SPECIAL.iter().map(|(register, _)| *register);
        (0..13).map(Self::R).chain(special).chain((0..32).map(Self::S)).chain(Self::banked())
    }

    fn banked() -> impl Iterator<Item = Self> {
        BANKED.iter().flat_map(|(one, ..)| [Security::Secure, Security::NonSecure].map(|state| Self::Of(state, *one)))
    }

    /// That state's copy, if it has its own.
    #[must_use]
    pub fn of(self, state: Security) -> Self {
        BANKED.iter().find(|(_, plain, _)| *plain == self).map_or(self, |(one, ..)| Self::Of(state, *one))
    }

    /// Reads a name such as `pc`, `$r0`, `R13`, `s3` or `msp_ns`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.trim().trim_start_matches('$').to_ascii_lowercase();
        let numbered = |prefix: char, count: u8| name.strip_prefix(prefix)?.parse().ok().filter(|n| *n < count);
        let special = SPECIAL.iter().find(|(_, known)| *known == name).map(|(register, _)| *register);
        let special = special.or_else(|| Self::banked().find(|register| register.to_string() == name));
        special.or_else(|| numbered('r', 16).map(Self::R)).or_else(|| numbered('s', 32).map(Self::S))
    }
}

impl fmt::Display for CoreRegister {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::R(n @ ..13) => write!(f, "r{n}"),
            Self::S(n) => write!(f, "s{n}"),
            Self::Of(state, one) => write!(f, "{}_{}", BANKED[*one as usize].1, ["ns", "s"][*state as usize]),
            _ => f.write_str(SPECIAL.iter().find(|(register, _)| register == self).map_or("?", |(_, name)| name)),
        }
    }
}
