//! The functions of C libraries, kernels and compilers that the checks treat specially, by name.

use crate::probe::checks::{Role, Service};

const ALLOCATE: Service = Service::Allocate { size: 0 };
const ZEROED: Service = Service::AllocateZeroed { count: Some(0), size: 1 };
const RESIZE: Service = Service::Resize { block: 0, size: 1 };
const FREE: Service = Service::Free { block: 0 };

/// Keil's libraries use the standard names. newlib's `_r` forms take its state first.
const ALLOCATORS: [(Service, &[&str]); 11] = [
    (
        ALLOCATE,
        &[
            "malloc",
            "pvPortMalloc",
            "__iar_dlmalloc",
            "__basic_malloc",
            "__no_free_malloc",
            "rt_malloc",
            "k_malloc",
            "__rust_alloc",
        ],
    ),
    (
        ZEROED,
        &["calloc", "pvPortCalloc", "__iar_dlcalloc", "__basic_calloc", "__no_free_calloc", "rt_calloc", "k_calloc"],
    ),
    (RESIZE, &["realloc", "__iar_dlrealloc", "__basic_realloc", "rt_realloc", "k_realloc"]),
    (FREE, &["free", "vPortFree", "__iar_dlfree", "__basic_free", "rt_free", "k_free", "__rust_dealloc"]),
    (Service::Allocate { size: 1 }, &["_malloc_r"]),
    (Service::AllocateZeroed { count: Some(1), size: 2 }, &["_calloc_r"]),
    (Service::Resize { block: 1, size: 2 }, &["_realloc_r"]),
    (Service::Free { block: 1 }, &["_free_r"]),
    (Service::AllocateZeroed { count: None, size: 0 }, &["__rust_alloc_zeroed"]),
    (Service::Resize { block: 0, size: 3 }, &["__rust_realloc"]),
    (
        Service::Other,
        &[
            "memalign",
            "_memalign_r",
            "posix_memalign",
            "aligned_alloc",
            "malloc_usable_size",
            "_malloc_usable_size_r",
            "rt_malloc_align",
            "rt_free_align",
            "pvPortRealloc",
        ],
    ),
];

const SCANS: [&str; 15] = [
    "strlen",
    "strnlen",
    "strcmp",
    "strncmp",
    "strcpy",
    "stpcpy",
    "strncpy",
    "stpncpy",
    "strcat",
    "strncat",
    "strchr",
    "strrchr",
    "memchr",
    "rawmemchr",
    "memcmp",
];
const COPIES: [&str; 8] =
    ["memcpy", "memmove", "__aeabi_memcpy", "__aeabi_memmove", "__rt_memcpy", "__rt_memmove", "_memcpy_", "__memmove_"];
const FRAGMENTS: [&str; 4] = ["OUTLINED_FUNCTION", "?Subroutine", "__gnu_thumb1_case", "__ARM_common_"];
/// These only read a word, which is safe at any priority.
const SAFE_AT_ANY_PRIORITY: [&str; 3] =
    ["xQueueIsQueueEmptyFromISR", "xQueueIsQueueFullFromISR", "uxQueueMessagesWaitingFromISR"];
const KERNEL_OBJECTS: [&str; 5] = ["Queue", "Task", "Timer", "EventGroup", "StreamBuffer"];

pub fn of(name: &str) -> Role {
    let name = name.strip_prefix("__rustc::").unwrap_or(name);
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let object = name.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
    let is_kernels = object.len() < name.len() && KERNEL_OBJECTS.iter().any(|it| object.starts_with(it));
    match name {
        "main" => Role::Main,
        "vPortEnterCritical" => Role::EntersCritical,
        _ if is_kernels && name.ends_with("FromISR") && !SAFE_AT_ANY_PRIORITY.contains(&name) => Role::ForInterrupts,
        _ if name.contains("DeInit") => Role::Deinitialises,
        _ if SCANS.contains(&name) => Role::Scans,
        _ if starts_with_any(&COPIES) || name.starts_with("compiler_builtins::mem::") => Role::Copies,
        _ if starts_with_any(&FRAGMENTS) || name.ends_with(".cold") => Role::Fragment,
        _ => ALLOCATORS.iter().find(|(_, names)| names.contains(&name)).map_or(Role::Plain, |it| Role::Allocator(it.0)),
    }
}
