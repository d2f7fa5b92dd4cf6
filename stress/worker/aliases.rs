//! The pages of the objects that processes share.
//!
//! The worker's own code knows them at one address, the same in every process. The library is given an
//! alias, which is at another address in each process and is all that is ever protected.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use crate::shared_page::{OBJECTS_LENGTH, OBJECTS_OFFSET};
use crate::sys::{self, Access, GRANULE};

static DESCRIPTOR: AtomicIsize = AtomicIsize::new(-1);
/// Where the pages are, and this process's alias of them. No address is near the first value.
static PAGES: AtomicUsize = AtomicUsize::new(usize::MAX / 2);
static ALIAS: AtomicUsize = AtomicUsize::new(usize::MAX / 2);
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static IS_PROTECTED: AtomicBool = AtomicBool::new(false);

/// Maps the pages from the shared page's file, and keeps room for each role's alias after them.
pub fn prepare(descriptor: isize, roles: u32) {
    DESCRIPTOR.store(descriptor, Relaxed);
    PAGES.store(sys::reserve((1 + roles as usize) * OBJECTS_LENGTH, Access::None), Relaxed);
    map_at(0);
}

/// Gives this process the alias of a role. The places of the others stay inaccessible.
pub fn map(role: u32) {
    ALIAS.store(map_at(1 + role as usize), Relaxed);
}

fn map_at(position: usize) -> usize {
    let start = PAGES.load(Relaxed) + position * OBJECTS_LENGTH;
    // SAFETY: `prepare` has reserved the range for this.
    unsafe { sys::share(start, OBJECTS_LENGTH, Some((DESCRIPTOR.load(Relaxed), OBJECTS_OFFSET))) };
    start
}

/// Two pages for one of role 0's slots.
pub fn take_pages() -> usize {
    let offset = TAKEN.fetch_add(2 * GRANULE, Relaxed);
    assert!(offset < OBJECTS_LENGTH);
    PAGES.load(Relaxed) + offset
}

#[inline(always)]
fn translate(address: usize, from: &AtomicUsize, to: &AtomicUsize) -> usize {
    match address.wrapping_sub(from.load(Relaxed)) {
        offset @ ..OBJECTS_LENGTH => to.load(Relaxed) + offset,
        _ => address,
    }
}

/// Where the library has an address in this process. Only the shared pages are elsewhere.
#[inline(always)]
pub fn alias(address: usize) -> usize {
    translate(address, &PAGES, &ALIAS)
}

/// Undoes `alias`.
pub fn canonical(address: usize) -> usize {
    translate(address, &ALIAS, &PAGES)
}

/// As `alias`, for pages whose protection is about to change.
pub fn to_protect(pages: usize) -> usize {
    IS_PROTECTED.fetch_or(alias(pages) != pages, Relaxed);
    alias(pages)
}

/// Role 0 ends every object, but can open only its own alias. The others open theirs between bodies.
#[inline(always)]
pub fn reopen() {
    if IS_PROTECTED.load(Relaxed) {
        IS_PROTECTED.store(false, Relaxed);
        // SAFETY: the worker has no references into an alias.
        unsafe { sys::protect(ALIAS.load(Relaxed), OBJECTS_LENGTH, Access::ReadWrite) };
    }
}
