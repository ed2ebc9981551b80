//! Keeping glibc's allocator from hoarding what an index writer or a model has freed. Other systems need neither call.

/// Gives freed memory back to the system.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes no pointer and may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Each thread otherwise gets an arena of its own, and keeps the largest buffers that it ever used.
pub fn share_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointer, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}
