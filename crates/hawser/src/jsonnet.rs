//! The process in which the controller has Jsonnet evaluated, and the limit on its memory.

use std::alloc::{GlobalAlloc, Layout};
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use mimalloc::MiMalloc;
use render::argo::{JSONNET_MEMORY, JSONNET_OUT_OF_MEMORY, evaluate_jsonnet};

/// The parser calls itself for each level of nesting.
const STACK_BYTES: usize = 64 << 20;

static IS_LIMITED: AtomicBool = AtomicBool::new(false);
static USED: AtomicIsize = AtomicIsize::new(0);

/// Reads a request from the input, and prints the reply.
pub fn run() -> ExitCode {
    let evaluate = || -> io::Result<()> {
        let mut request = Vec::new();
        io::stdin().read_to_end(&mut request)?;
        IS_LIMITED.store(true, Relaxed);
        io::stdout().write_all(&evaluate_jsonnet(&request)?)?;
        io::stdout().flush()
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    match thread.spawn(evaluate).map(|thread| thread.join()) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        _ => ExitCode::from(2),
    }
}

/// Counts only in that process. The system's own limits would also count what is only reserved.
pub struct Allocator;

#[inline]
fn count(bytes: isize) {
    if IS_LIMITED.load(Relaxed)
        && USED.fetch_add(bytes, Relaxed).saturating_add(bytes) > JSONNET_MEMORY.cast_signed()
    {
        IS_LIMITED.store(false, Relaxed);
        std::process::exit(JSONNET_OUT_OF_MEMORY);
    }
}

// SAFETY: each call goes on to MiMalloc unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size.cast_signed() - layout.size().cast_signed());
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
