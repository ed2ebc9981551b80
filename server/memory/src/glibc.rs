//! jemalloc for Rust's allocations. Libraries in C, such as ONNX Runtime, still use glibc's.

use std::{ffi::c_char, ptr::null_mut};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// One arena, since what one thread allocates another usually frees.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: Option<&c_char> = {
    let options = c"narenas:1,dirty_decay_ms:400,muzzy_decay_ms:0,oversize_threshold:0,tcache_max:1024,thp:never";
    // SAFETY: the string is a constant, so its first byte is there for good.
    Some(unsafe { &*options.as_ptr() })
};

pub fn share_arenas() {
    // SAFETY: `mallopt` takes no pointer, and locks the allocator itself.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

pub fn release() {
    // SAFETY: neither call reads or writes through a pointer but the name's, and any thread may make them at any time.
    unsafe {
        // 4096 stands for every arena.
        tikv_jemalloc_sys::mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0);
        libc::malloc_trim(0);
    }
}
