//! Wrappers that know exactly where they were called from.

// Each guard uses its own part of this.
#![allow(dead_code)]

use core::ffi::{c_int, c_void};

use crate::interpose::Next;

/// A call of a wrapped function.
#[derive(Clone, Copy)]
pub struct Intercepted {
    pub next: &'static Next,
    /// No function has more, and spare ones do no harm.
    pub arguments: [usize; 4],
    pub caller: Caller,
}

impl Intercepted {
    #[inline(always)]
    pub fn pass_on(self) -> c_int {
        invoke(self.next, self.arguments) as c_int
    }
}

/// Calls the definition that a wrapper replaces. The arguments must be the program's own, or suit it as well.
#[inline(always)]
pub fn invoke(next: &Next, [a, b, c, d]: [usize; 4]) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;
    // SAFETY: every wrapped function takes and returns only integers and pointers, in registers.
    unsafe { core::mem::transmute::<*mut c_void, Function>(next.address())(a, b, c, d) }
}

/// The caller's registers as they will be after the return. All are 0 on ppc64le, for which stable Rust
/// has no assembly.
#[derive(Clone, Copy)]
pub struct Caller {
    pub sp: usize,
    pub fp: usize,
    pub pc: usize,
}

/// Defines the C function `$name` as `$body`, a function of four arguments and the `Caller`.
macro_rules! with_caller {
    ($(#[$attribute:meta])* fn $name:ident -> $result:ty = $body:expr) => {
        #[cfg(target_arch = "x86_64")]
        $(#[$attribute])*
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!("lea r8, [rsp + 8]", "mov r9, rbp", "jmp {}", sym body)
        }

        #[cfg(target_arch = "x86_64")]
        extern "C" fn body(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize) -> $result {
            // SAFETY: the call left its return address there.
            let pc = unsafe { *((sp - 8) as *const usize) };
            $body([a, b, c, d], $crate::caller::Caller { sp, fp, pc })
        }

        #[cfg(target_arch = "aarch64")]
        $(#[$attribute])*
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!("mov x4, sp", "mov x5, x29", "mov x6, x30", "b {}", sym body)
        }

        #[cfg(target_arch = "aarch64")]
        extern "C" fn body(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize, pc: usize) -> $result {
            $body([a, b, c, d], $crate::caller::Caller { sp, fp, pc })
        }

        #[cfg(target_arch = "powerpc64")]
        $(#[$attribute])*
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> $result {
            $body([a, b, c, d], $crate::caller::Caller { sp: 0, fp: 0, pc: 0 })
        }
    };
}

/// Defines each C function `$name` as `$handler`, a function of an `Intercepted`, and `$next` as the
/// definition that it replaces. `REPLACED` lists those.
macro_rules! intercept {
    ($($name:ident: $next:ident => $handler:expr;)+) => {
        intercept! { -> core::ffi::c_int; $($name: $next => $handler;)+ }
    };
    (-> $result:ty; $($name:ident: $next:ident => $handler:expr;)+) => {
        #[allow(dead_code)]
        pub static REPLACED: &[&$crate::interpose::Next] = &[$(&$next),+];
        $(
            pub static $next: $crate::interpose::Next = $crate::interpose::Next::new(
                match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
            );

            const _: () = {
                #[inline(always)]
                fn handle(arguments: [usize; 4], caller: $crate::caller::Caller) -> $result {
                    $handler($crate::caller::Intercepted { next: &$next, arguments, caller })
                }

                with_caller!(#[unsafe(no_mangle)] fn $name -> $result = handle);
            };
        )+
    };
}
