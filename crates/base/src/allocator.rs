//! Keeps the address space small, for a server that runs under a memory cap.

/// glibc reserves 64 MiB for each thread that allocates, and every call has a thread. Call this before there are any.
pub fn share_heaps_between_threads() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the setting has no safe interface")]
    // SAFETY: it only sets a number inside the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}
