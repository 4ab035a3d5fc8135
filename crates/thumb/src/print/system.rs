//! The text of branches and system instructions.

use super::{Text, float, when};
use crate::{Barrier, Condition, Hint, Instruction, ItState, Operation};

pub(super) fn text(instruction: &Instruction) -> Option<Text> {
    let wide = instruction.length == 4;
    Some(match instruction.operation {
        Operation::Branch { link: true, target } => Text::new("bl", format!("{target:#x}")),
        Operation::Branch { target, .. } => {
            Text::new("b", format!("{target:#x}")).qualified(if wide { ".w" } else { ".n" })
        }
        Operation::BranchExchange { link, rm } => Text::new(if link { "blx" } else { "bx" }, rm.to_string()),
        Operation::BranchNonSecure { link, rm } => Text::new(if link { "blxns" } else { "bxns" }, rm.to_string()),
        Operation::SecureGateway => Text::new("sg", ""),
        Operation::TestTarget { alternate, unprivileged, rd, rn } => {
            Text::new(["tt", when(alternate, "a"), when(unprivileged, "t")].concat(), format!("{rd}, {rn}"))
        }
        Operation::LazyFloat { load, rn } => Text::new(if load { "vlldm" } else { "vlstm" }, rn.to_string()),
        Operation::CompareBranch { nonzero, rn, target } => {
            Text::new(if nonzero { "cbnz" } else { "cbz" }, format!("{rn}, {target:#x}"))
        }
        Operation::TableBranch { halfwords: false, rn, rm } => Text::new("tbb", format!("[{rn}, {rm}]")),
        Operation::TableBranch { rn, rm, .. } => Text::new("tbh", format!("[{rn}, {rm}, lsl #1]")),
        Operation::IfThen(block) => if_then(block),
        Operation::Hint(hint) => match hint {
            Hint::Nop => Text::new("nop", ""),
            Hint::Yield => Text::new("yield", ""),
            Hint::Wfe => Text::new("wfe", ""),
            Hint::Wfi => Text::new("wfi", ""),
            Hint::Sev => Text::new("sev", ""),
            Hint::Other(number) => Text::new("nop", format!("{{{number}}}")),
        }
        .wide_if(wide),
        Operation::Barrier { kind, option } => {
            let mnemonic = match kind {
                Barrier::Dsb => "dsb",
                Barrier::Dmb => "dmb",
                Barrier::Isb => "isb",
            };
            match option {
                15 => Text::new(mnemonic, "sy"),
                11 if kind != Barrier::Isb => Text::new(mnemonic, "ish"),
                _ => Text::new(mnemonic, format!("#{option}")),
            }
        }
        Operation::ClearExclusive => Text::new("clrex", ""),
        Operation::ChangeState { disable, primask, faultmask } => {
            Text::new(if disable { "cpsid" } else { "cpsie" }, [when(primask, "i"), when(faultmask, "f")].concat())
        }
        Operation::ReadSpecial { rd, special } => Text::new("mrs", format!("{rd}, {}", special_name(special)?)),
        Operation::WriteSpecial { rn, special, mask } => {
            let flags = ["_", when(mask & 2 != 0, "nzcvq"), when(mask & 1 != 0, "g")].concat();
            Text::new("msr", format!("{}{}, {rn}", special_name(special)?, when(special < 4, &flags)))
        }
        Operation::SupervisorCall(number) => Text::new("svc", number.to_string()),
        Operation::Breakpoint(number) => Text::new("bkpt", format!("{number:#06x}")),
        Operation::PermanentlyUndefined(number) => Text::new("udf", format!("#{number}")).wide_if(wide),
        Operation::Float(operation) => float::text(operation),
        _ => return None,
    })
}

fn if_then(first: ItState) -> Text {
    let rest = std::iter::successors(Some(first.advanced()), |state| Some(state.advanced()));
    let same = |state: ItState| if state.0 >> 4 == first.0 >> 4 { 't' } else { 'e' };
    let pattern: String = rest.take_while(|state| state.is_inside()).map(same).collect();
    let condition = first.condition();
    Text::new(format!("it{pattern}"), if condition == Condition::Always { "al" } else { condition.suffix() })
}

fn special_name(special: u8) -> Option<&'static str> {
    Some(match special {
        0 => "APSR",
        1 => "IAPSR",
        2 => "EAPSR",
        3 => "XPSR",
        5 => "IPSR",
        6 => "EPSR",
        7 => "IEPSR",
        8 => "MSP",
        9 => "PSP",
        10 => "MSPLIM",
        11 => "PSPLIM",
        16 => "PRIMASK",
        17 => "BASEPRI",
        18 => "BASEPRI_MAX",
        19 => "FAULTMASK",
        20 => "CONTROL",
        0x88 => "MSP_NS",
        0x89 => "PSP_NS",
        0x8A => "MSPLIM_NS",
        0x8B => "PSPLIM_NS",
        0x90 => "PRIMASK_NS",
        0x91 => "BASEPRI_NS",
        0x93 => "FAULTMASK_NS",
        0x94 => "CONTROL_NS",
        0x98 => "SP_NS",
        _ => return None,
    })
}
