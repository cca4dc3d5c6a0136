//! Makes freed RAM go back to the system, which glibc does not do by itself.

#![allow(unsafe_code)]

/// Sets glibc's limits. Call it before any thread starts.
pub fn tune() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set limits of the allocator.
    unsafe {
        // By default each thread gets a heap, and none can use what another has freed.
        libc::mallopt(libc::M_ARENA_MAX, 2);
        // A fixed threshold stops glibc from raising it, which would keep large buffers in the heap.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        // With a lower threshold, each search or batch would release its scratch space and fault it in again.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only memory that is free, and takes the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
