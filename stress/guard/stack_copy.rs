//! Copies the top of a caller's stack.

use core::hint::black_box;

use crate::system;

/// The call and, with luck, a caller or two. Copies are made in pieces of this size.
pub const SHALLOW_BYTES: usize = 64;
/// The smallest page.
const PAGE: usize = 4096;

#[inline(always)]
pub fn allows_shallow_copy(sp: usize) -> bool {
    !cfg!(target_arch = "powerpc64") && sp % PAGE <= PAGE - SHALLOW_BYTES
}

/// Fills as much of `copy` as can be read from `sp` on, and returns how much that is.
#[inline(always)]
pub fn copy_stack(sp: usize, copy: &mut [u8]) -> usize {
    if copy.len() != SHALLOW_BYTES || !allows_shallow_copy(sp) {
        return copy_with_care(sp, copy);
    }
    // SAFETY: the bytes are on the same page as the caller's stack pointer.
    copy.copy_from_slice(&unsafe { (sp as *const [u8; SHALLOW_BYTES]).read() });
    SHALLOW_BYTES
}

/// A coroutine's stack may end at the next page. `memcpy` will not do: AddressSanitizer's objects to the
/// gaps between variables.
#[inline(never)]
fn copy_with_care(sp: usize, copy: &mut [u8]) -> usize {
    let on_page = PAGE - sp % PAGE;
    let length = match copy.len() {
        _ if sp == 0 => 0,
        wanted if wanted <= on_page || wanted > SHALLOW_BYTES && system::is_readable(sp + on_page) => wanted,
        _ => on_page,
    };
    let (pieces, _) = copy[..length].as_chunks_mut::<16>();
    for (piece, from) in pieces.iter_mut().zip((sp..).step_by(16)) {
        // SAFETY: each page that the bytes are on is readable.
        *piece = unsafe { (black_box(from) as *const [u8; 16]).read() };
    }
    pieces.len() * 16
}
