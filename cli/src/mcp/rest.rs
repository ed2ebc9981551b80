//! Staying small between calls. Every agent session has a server of its own, and it is nearly always idle.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;

/// Long enough for an answer to have been written.
const PAUSE: Duration = Duration::from_millis(100);

/// Lets go of the binary's pages at the start, and each time that `answered` is notified.
pub(super) async fn after_each(answered: Arc<Notify>) {
    loop {
        tokio::time::sleep(PAUSE).await;
        release_code();
        answered.notified().await;
    }
}

/// The kernel maps a large binary in generous pieces around whatever runs. They stay in its cache, and come back on use.
#[cfg(target_os = "linux")]
fn release_code() {
    unsafe extern "C" fn release(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the loader passes a valid description of the program, with `dlpi_phnum` headers. A segment that was never
        // writable holds only what the file does, so dropping its pages changes nothing that the program can see.
        unsafe {
            let (object, page) = (&*object, libc::sysconf(libc::_SC_PAGESIZE) as usize);
            for segment in std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) {
                let start = (object.dlpi_addr + segment.p_vaddr) as usize;
                let (first, end) = (start.next_multiple_of(page), (start + segment.p_filesz as usize) / page * page);
                if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0 && first < end {
                    libc::madvise(first as *mut libc::c_void, end - first, libc::MADV_DONTNEED);
                }
            }
        }
        // The program comes first, and its libraries are left alone.
        1
    }
    // SAFETY: `release` has the signature that the loader calls, and ignores its data.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}

#[cfg(not(target_os = "linux"))]
fn release_code() {}
