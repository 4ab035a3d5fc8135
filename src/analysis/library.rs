//! Telling a project's own code from the libraries that it calls, which are seldom to blame.

use crate::firmware::Location;

/// Functions of the C library that write through a pointer without knowing how much room there is.
const BUFFER_WRITERS: [&str; 14] = [
    "memcpy", "memmove", "memset", "strcpy", "strncpy", "stpcpy", "strcat", "strncat", "sprintf", "siprintf",
    "vsprintf", "snprintf", "sscanf", "gets",
];
const FOLDERS: [&str; 11] = [
    "/newlib",
    "/libgcc/",
    "/libstdc++",
    "/include/c++/",
    "/picolibc",
    "/rustc/",
    "/rustlib/src/",
    "/.cargo/registry/",
    "_hal_driver/",
    "_stdperiph_driver/",
    "/cmsis/include/",
];
/// A kernel's name in a path does not prove that the file is the kernel's, since projects are often named after it.
const KERNEL_FOLDERS: [&str; 3] = ["/freertos/source/", "/freertos-kernel/", "/cmsis_rtos"];
const KERNEL_FILES: [&str; 8] =
    ["tasks.c", "queue.c", "list.c", "timers.c", "event_groups.c", "port.c", "portmacro.h", "heap_4.c"];
const KERNEL_PREFIXES: [&str; 15] = [
    "xTask",
    "vTask",
    "ulTask",
    "xQueue",
    "vList",
    "uxList",
    "xEventGroup",
    "xTimer",
    "vPort",
    "pvPort",
    "prv",
    "xPort",
    "SysTick_",
    "PendSV_",
    "SVC_",
];

pub fn writes_buffers(function: &str) -> bool {
    BUFFER_WRITERS.contains(&function) || function.starts_with("__aeabi_mem")
}

/// Code without line information counts as library code.
pub fn holds(location: &Location) -> bool {
    let (Some(path), Some(_)) = (plain_path(location), location.line) else { return true };
    FOLDERS.iter().any(|folder| path.contains(folder))
        || is_kernel(location)
        || location.function.as_deref().is_some_and(writes_buffers)
}

pub fn is_kernel(location: &Location) -> bool {
    let (path, function) = (plain_path(location).unwrap_or_default(), location.function.as_deref().unwrap_or(""));
    let is_kernel_file = path.rsplit('/').next().is_some_and(|name| KERNEL_FILES.contains(&name));
    KERNEL_FOLDERS.iter().any(|folder| path.contains(folder))
        || is_kernel_file && KERNEL_PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}

fn plain_path(location: &Location) -> Option<String> {
    location.file.as_ref().map(|file| format!("/{}", file.replace('\\', "/").to_ascii_lowercase()))
}
