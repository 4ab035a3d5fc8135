//! Telling a project's own code from the libraries that it calls, which are seldom to blame.

use super::rtos::PROFILES;
use crate::firmware::Location;

/// Functions of the C library that write through a pointer without knowing how much room there is.
const BUFFER_WRITERS: [&str; 14] = [
    "memcpy", "memmove", "memset", "strcpy", "strncpy", "stpcpy", "strcat", "strncat", "sprintf", "siprintf",
    "vsprintf", "snprintf", "sscanf", "gets",
];
const FOLDERS: [&str; 14] = [
    "/newlib",
    "/libgcc/",
    "/libstdc++",
    "/include/c++/",
    "/picolibc",
    "/rustc/",
    "/rustlib/src/",
    "/.cargo/registry/",
    "/.cargo/git/checkouts/",
    "/cargo/registry/src/",
    "_hal_driver/",
    "_stdperiph_driver/",
    "/cmsis/include/",
    "/cmsis/core/include/",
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
    PROFILES.iter().any(|kernel| kernel.has_code(&path, function))
}

fn plain_path(location: &Location) -> Option<String> {
    location.file.as_ref().map(|file| format!("/{}", file.replace('\\', "/").to_ascii_lowercase()))
}
