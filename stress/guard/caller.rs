//! Wrappers that know exactly where they were called from.

// Each guard uses its own part of this.
#![allow(dead_code)]

use core::ffi::{c_int, c_void};

use crate::interpose::Next;

/// The arguments of a wrapped function. None has more than three, and spare ones do no harm.
#[derive(Clone, Copy)]
pub struct Arguments(pub *mut c_void, pub usize, pub usize);

impl Arguments {
    /// Passes the call on. `next` must be the function that these arguments were meant for.
    #[inline(always)]
    pub fn pass_to(self, next: &Next) -> c_int {
        type Function = unsafe extern "C" fn(*mut c_void, usize, usize) -> c_int;
        // SAFETY: the replaced function gets exactly what the program passed.
        unsafe { core::mem::transmute::<*mut c_void, Function>(next.address())(self.0, self.1, self.2) }
    }
}

/// The caller's registers as they will be after the return. All are 0 on ppc64le, for which stable Rust
/// has no assembly.
#[derive(Clone, Copy)]
pub struct Caller {
    pub sp: usize,
    pub fp: usize,
    pub pc: usize,
}

/// Defines the C function `$name` as `$handler(&$next, arguments, caller)`, and `$next` as the
/// definition that it replaces.
macro_rules! intercept {
    ($($name:ident: $next:ident => $handler:expr;)+) => {$(
        static $next: $crate::interpose::Next = $crate::interpose::Next::new(
            match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            },
        );

        mod $name {
            use core::ffi::{c_int, c_void};

            use super::*;
            use $crate::caller::{Arguments, Caller};

            extern "C" fn body(a: *mut c_void, b: usize, c: usize, sp: usize, fp: usize, pc: usize) -> c_int {
                $handler(&$next, Arguments(a, b, c), Caller { sp, fp, pc })
            }

            #[cfg(target_arch = "x86_64")]
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            extern "C" fn $name() {
                core::arch::naked_asm!("lea rcx, [rsp + 8]", "mov r8, rbp", "mov r9, [rsp]", "jmp {}", sym body)
            }

            #[cfg(target_arch = "aarch64")]
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            extern "C" fn $name() {
                core::arch::naked_asm!("mov x3, sp", "mov x4, x29", "mov x5, x30", "b {}", sym body)
            }

            #[cfg(target_arch = "powerpc64")]
            #[unsafe(no_mangle)]
            extern "C" fn $name(a: *mut c_void, b: usize, c: usize) -> c_int {
                body(a, b, c, 0, 0, 0)
            }
        }
    )+};
}

/// Spreads addresses over `0..1 << bits`.
#[inline(always)]
pub fn slot_of(address: usize, bits: u32) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - bits)
}
