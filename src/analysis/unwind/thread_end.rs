//! The return addresses that kernels put at the end of a new thread's stack. No call precedes them.

use crate::analysis::rtos::PROFILES;
use crate::firmware::Programs;

pub fn is_planted(programs: &Programs, link: u32) -> bool {
    if link == 0 {
        return returns_to_null(programs);
    }
    // Link-time optimisation adds a suffix such as `.lto_priv.0`.
    let is_exit = |name: &str| {
        let name = name.split('.').next().unwrap_or(name);
        PROFILES.iter().any(|kernel| kernel.thread_exits.contains(&name))
    };
    let start = programs.symbol_at(link & !1).filter(|(_, offset)| *offset <= 2).map(|(symbol, _)| symbol.address);
    start.is_some_and(|start| programs.symbols_at(start).iter().any(|symbol| is_exit(&symbol.name)))
}

/// Whether the project has had its kernel plant something other than the kernel's own exit function, which is null.
fn returns_to_null(programs: &Programs) -> bool {
    let builders = || PROFILES.iter().filter_map(|kernel| kernel.stack_builder);
    programs.iter().flat_map(|program| builders().map(|builder| program.constants_in(builder))).any(|constants| {
        !constants.is_empty() && !constants.iter().any(|&constant| constant != 0 && is_planted(programs, constant))
    })
}
