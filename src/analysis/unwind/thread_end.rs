//! The return addresses that kernels put at the end of a new thread's stack. No call precedes them.

use crate::firmware::Programs;

/// Where FreeRTOS, RTX, RT-Thread, µC/OS and embOS send a thread that returns.
const EXITS: [&str; 9] = [
    "prvTaskExitError",
    "osThreadExit",
    "osRtxThreadExit",
    "rt_thread_exit",
    "_rt_thread_exit",
    "_thread_exit",
    "OS_TaskReturn",
    "OS_TASK_Terminate",
    "OS_StartTask",
];

pub fn is_planted(programs: &Programs, link: u32) -> bool {
    if link == 0 {
        return freertos_returns_to_null(programs);
    }
    // Link-time optimisation adds a suffix such as `.lto_priv.0`.
    let is_exit = |name: &str| name.split('.').next().is_some_and(|name| EXITS.contains(&name));
    let start = programs.symbol_at(link & !1).filter(|(_, offset)| *offset <= 2).map(|(symbol, _)| symbol.address);
    start.is_some_and(|start| programs.symbols_at(start).iter().any(|symbol| is_exit(&symbol.name)))
}

/// Whether `configTASK_RETURN_ADDRESS` replaces FreeRTOS's own exit function. Projects set it to `NULL`.
fn freertos_returns_to_null(programs: &Programs) -> bool {
    programs.iter().any(|program| {
        let constants = program.constants_in("pxPortInitialiseStack");
        !constants.is_empty() && !constants.iter().any(|&constant| constant != 0 && is_planted(programs, constant))
    })
}
