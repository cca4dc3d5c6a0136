//! Tunes the allocator. Freed RAM goes back to the system, which glibc does not do by itself, and large arrays
//! use huge pages.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod huge_pages {
    use std::alloc::{GlobalAlloc, Layout, System};

    /// Allocations of this size or more use huge pages, which make a large index faster to fill and to scan.
    const MIN_BYTES: usize = 4 << 20;

    struct HugePageAllocator;

    #[global_allocator]
    static ALLOCATOR: HugePageAllocator = HugePageAllocator;

    fn advise_huge_pages(block: *mut u8, bytes: usize) -> *mut u8 {
        if bytes >= MIN_BYTES && !block.is_null() {
            // The advice covers the whole mapping, because a split mapping could no longer grow in place.
            let header = block.addr() % rustix::param::page_size();
            // SAFETY: the pages are mapped, and the advice changes nothing that they hold.
            unsafe { libc::madvise(block.wrapping_sub(header).cast(), header + bytes, libc::MADV_HUGEPAGE) };
        }
        block
    }

    // SAFETY: each call passes its arguments to the system's allocator, and returns its answer.
    unsafe impl GlobalAlloc for HugePageAllocator {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as above.
            advise_huge_pages(unsafe { System.alloc(layout) }, layout.size())
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as above.
            unsafe { System.alloc_zeroed(layout) }
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
            // SAFETY: as above.
            advise_huge_pages(unsafe { System.realloc(block, layout, bytes) }, bytes)
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: as above.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

/// Sets glibc's limits. Call it before any thread starts.
pub fn tune() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set limits of the allocator.
    unsafe {
        // By default each thread gets a heap, and none can use what another has freed.
        libc::mallopt(libc::M_ARENA_MAX, 2);
        // A fixed threshold stops glibc from raising it, which would keep large buffers in the heap.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        // With a lower threshold, each search would release its scratch space and fault it in again.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only memory that is free, and takes the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
