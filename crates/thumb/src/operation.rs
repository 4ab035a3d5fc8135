//! What an integer or system instruction does, whichever encoding it has. Register names follow Arm's manuals.

use super::{FloatOperation, ItState};

/// A core register, 0 to 15.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const SP: Register = Register(13);
    pub const LR: Register = Register(14);
    pub const PC: Register = Register(15);

    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 & 15) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Comparisons ignore `rd`; moves ignore `rn`. Shifts are moves of a shifted operand.
    Data {
        op: DataOp,
        set_flags: bool,
        rd: Register,
        rn: Register,
        operand: Operand,
    },
    MoveTop {
        rd: Register,
        value: u16,
    },
    /// `ra` is the addend.
    Multiply {
        product: Product,
        rd: Register,
        rn: Register,
        rm: Register,
        ra: Option<Register>,
    },
    LongMultiply {
        product: LongProduct,
        low: Register,
        high: Register,
        rn: Register,
        rm: Register,
    },
    Divide {
        signed: bool,
        rd: Register,
        rn: Register,
        rm: Register,
    },
    Saturate {
        signed: bool,
        halves: bool,
        bits: u8,
        rd: Register,
        rn: Register,
        shift: Shift,
        amount: u8,
    },
    /// `rm` plus or minus `rn`, which may be doubled first.
    SaturatingAdd {
        subtract: bool,
        double: bool,
        rd: Register,
        rm: Register,
        rn: Register,
    },
    Parallel {
        lanes: Lanes,
        mode: LaneMode,
        signed: bool,
        rd: Register,
        rn: Register,
        rm: Register,
    },
    Select {
        rd: Register,
        rn: Register,
        rm: Register,
    },
    /// `top` takes the top half from `rn` and shifts `rm` right; otherwise the bottom half, and `rm` goes left.
    Pack {
        top: bool,
        rd: Register,
        rn: Register,
        rm: Register,
        amount: u8,
    },
    Extend {
        signed: bool,
        from: Extension,
        rd: Register,
        rn: Option<Register>,
        rm: Register,
        rotation: u8,
    },
    Unary {
        op: UnaryOp,
        rd: Register,
        rm: Register,
    },
    Extract {
        signed: bool,
        rd: Register,
        rn: Register,
        lsb: u8,
        width: u8,
    },
    /// Without `rn`, the field is cleared.
    Insert {
        rd: Register,
        rn: Option<Register>,
        lsb: u8,
        width: u8,
    },
    Transfer {
        load: bool,
        bytes: u8,
        signed: bool,
        unprivileged: bool,
        rt: Register,
        address: Address,
    },
    Preload {
        instruction: bool,
        address: Address,
    },
    Dual {
        load: bool,
        rt: Register,
        rt2: Register,
        address: Address,
    },
    /// A store if it has a `status` register.
    Exclusive {
        status: Option<Register>,
        bytes: u8,
        rt: Register,
        address: Address,
    },
    ClearExclusive,
    /// A load-acquire or a store-release. An exclusive store has a `status` register.
    Ordered {
        load: bool,
        exclusive: bool,
        status: Option<Register>,
        bytes: u8,
        rt: Register,
        rn: Register,
    },
    /// Bit n of `list` stands for register n. Push and pop are these on the stack pointer.
    Multiple {
        load: bool,
        decrement: bool,
        writeback: bool,
        rn: Register,
        list: u16,
    },
    Branch {
        link: bool,
        target: u32,
    },
    BranchExchange {
        link: bool,
        rm: Register,
    },
    /// `bxns` and `blxns`, which leave the Secure state if the target's lowest bit is clear.
    BranchNonSecure {
        link: bool,
        rm: Register,
    },
    SecureGateway,
    /// `tt`. `alternate` asks about the Non-secure state's rights.
    TestTarget {
        alternate: bool,
        unprivileged: bool,
        rd: Register,
        rn: Register,
    },
    /// `vlstm` and `vlldm`, which hide the FPU's registers from a Non-secure function and bring them back.
    LazyFloat {
        load: bool,
        rn: Register,
    },
    CompareBranch {
        nonzero: bool,
        rn: Register,
        target: u32,
    },
    TableBranch {
        halfwords: bool,
        rn: Register,
        rm: Register,
    },
    IfThen(ItState),
    Hint(Hint),
    Barrier {
        kind: Barrier,
        option: u8,
    },
    ChangeState {
        disable: bool,
        primask: bool,
        faultmask: bool,
    },
    /// `special` is the SYSm field.
    ReadSpecial {
        rd: Register,
        special: u8,
    },
    /// For the APSR, bit 1 of `mask` selects the NZCVQ flags and bit 0 the GE flags.
    WriteSpecial {
        rn: Register,
        special: u8,
        mask: u8,
    },
    SupervisorCall(u8),
    Breakpoint(u8),
    Float(FloatOperation),
    /// For a coprocessor other than the FPU.
    Coprocessor,
    /// `udf`, which compilers emit on purpose.
    PermanentlyUndefined(u16),
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataOp {
    And,
    Bic,
    Orr,
    Orn,
    Eor,
    Mov,
    Mvn,
    Tst,
    Teq,
    Add,
    Adc,
    Sub,
    Sbc,
    Rsb,
    Cmp,
    Cmn,
}

impl DataOp {
    pub fn is_comparison(self) -> bool {
        matches!(self, DataOp::Tst | DataOp::Teq | DataOp::Cmp | DataOp::Cmn)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Immediate(u32),
    /// A rotated constant: logical operations copy its top bit to the carry flag.
    Rotated(u32),
    /// The plain constant of `movw`, `addw` and `subw`.
    Wide(u16),
    Register {
        rm: Register,
        shift: Shift,
        amount: u8,
    },
    ShiftedByRegister {
        rm: Register,
        shift: Shift,
        rs: Register,
    },
}

impl Operand {
    pub fn plain(rm: Register) -> Operand {
        Operand::Register { rm, shift: Shift::Lsl, amount: 0 }
    }

    pub fn constant(self) -> Option<u32> {
        match self {
            Operand::Immediate(value) | Operand::Rotated(value) => Some(value),
            Operand::Wide(value) => Some(value.into()),
            Operand::Register { .. } | Operand::ShiftedByRegister { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
    Rrx,
}

/// A multiplication with a 32-bit result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Low {
        set_flags: bool,
    },
    /// `mls`.
    LowSubtracted,
    Halves {
        n_top: bool,
        m_top: bool,
    },
    WordByHalf {
        m_top: bool,
    },
    Dual {
        subtract: bool,
        swap: bool,
    },
    High {
        subtract: bool,
        round: bool,
    },
    /// `usad8`, which shares the multiplier's encodings.
    SumOfDifferences,
}

/// A multiplication with a 64-bit result. All but `Words` always accumulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongProduct {
    Words {
        signed: bool,
        accumulate: bool,
    },
    /// `umaal`.
    TwoAddends,
    Halves {
        n_top: bool,
        m_top: bool,
    },
    Dual {
        subtract: bool,
        swap: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    Add8,
    Sub8,
    Add16,
    Sub16,
    Asx,
    Sax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneMode {
    /// Sets the GE flags.
    Wrap,
    Saturate,
    Halve,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    Byte,
    Half,
    TwoBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Rev,
    Rev16,
    Revsh,
    Rbit,
    Clz,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Nop,
    Yield,
    Wfe,
    Wfi,
    Sev,
    /// Executes as a `nop`.
    Other(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Dsb,
    Dmb,
    Isb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Register,
    pub offset: Offset,
    pub indexing: Indexing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offset {
    Immediate(i16),
    Register { rm: Register, shift: u8 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    Offset,
    Pre,
    Post,
}

impl Address {
    pub fn at(base: Register, offset: i16) -> Address {
        Address { base, offset: Offset::Immediate(offset), indexing: Indexing::Offset }
    }

    /// The address accessed, and what the base register holds afterwards. The PC must read as the instruction's
    /// address plus 4.
    pub fn resolve(self, read: impl Fn(Register) -> u32) -> (u32, u32) {
        let base = if self.base == Register::PC { read(self.base) & !3 } else { read(self.base) };
        let moved = base.wrapping_add(match self.offset {
            Offset::Immediate(offset) => offset as u32,
            Offset::Register { rm, shift } => read(rm) << (shift & 3),
        });
        match self.indexing {
            Indexing::Offset => (moved, base),
            Indexing::Pre => (moved, moved),
            Indexing::Post => (base, moved),
        }
    }
}
