//! The allocator, and giving freed memory back to the system.
//!
//! With glibc's allocator an import takes twice the memory and a tenth more time, so there kcap uses jemalloc. Other
//! systems keep their own.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc;

/// Gives freed memory back, which an allocator otherwise does only while it is being used.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::release();
}

/// For a process that is about to start threads. Each would otherwise keep the largest buffers that zstd ever used on it.
pub fn share_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::share_arenas();
}
