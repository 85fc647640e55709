//! mimalloc for small blocks, of which naming and drawing make millions, and the system's
//! allocator for large ones, which it grows without copying and gives back at once.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGE: usize = 32 << 10;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

/// Calls a method on the allocator that has the blocks of this size.
macro_rules! by_size {
    ($size:expr, $($call:tt)*) => {
        // SAFETY: our caller's promises are passed on. A block's size says whose it is.
        unsafe { if $size < LARGE { MiMalloc.$($call)* } else { System.$($call)* } }
    };
}

// SAFETY: each block is made, resized and freed by one allocator, chosen by its present size.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        by_size!(layout.size(), alloc(layout))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        by_size!(layout.size(), alloc_zeroed(layout))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        by_size!(layout.size(), dealloc(block, layout))
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if (layout.size() < LARGE) == (size < LARGE) {
            return by_size!(size, realloc(block, layout, size));
        }
        // SAFETY: our caller vouches for the new layout, and both blocks hold the bytes copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_keeps_its_bytes_across_the_limit_both_ways() {
        let mut numbers: Vec<usize> = Vec::new();
        (0..super::LARGE).for_each(|number| numbers.push(number));
        assert!(numbers.iter().copied().eq(0..super::LARGE));
        numbers.truncate(100);
        numbers.shrink_to_fit();
        assert!(numbers.into_iter().eq(0..100));
    }
}
