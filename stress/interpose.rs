//! What a preload needs in order to wrap functions of whichever C library it finds itself under.

// Each preload uses its own part of this.
#![allow(dead_code)]

#[path = "system_calls.rs"]
pub mod system_calls;

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicI16, AtomicI32, AtomicPtr, AtomicU8, Ordering::Relaxed};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn syscall(number: usize, ...) -> c_long;
    safe fn abort() -> !;
}

const RTLD_DEFAULT: *mut c_void = core::ptr::null_mut();
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

/// The definition of a function that comes after this library's own.
pub struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(core::ptr::null_mut()) }
    }

    #[inline(always)]
    pub fn address(&self) -> *mut c_void {
        match self.address.load(Relaxed) {
            address if address.is_null() => self.look_up_or_abort(),
            address => address,
        }
    }

    #[cold]
    fn look_up_or_abort(&self) -> *mut c_void {
        self.look_up().unwrap_or_else(|| {
            for text in [c"lockrattle: this C library has no ", self.name, c"\n"] {
                // SAFETY: the kernel only reads the text.
                unsafe { syscall(system_calls::WRITE, 2usize, text.as_ptr(), text.count_bytes()) };
            }
            abort()
        })
    }

    /// Calls a function that takes one pointer.
    ///
    /// # Safety
    /// The function must have that signature, and `object` must be valid for it.
    pub unsafe fn call(&self, object: *mut c_void) -> c_int {
        // SAFETY: the caller vouches for the signature and the argument.
        unsafe {
            core::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_void) -> c_int>(self.address())(
                object,
            )
        }
    }

    /// `None` if there is none. On x86-64, glibc's `dlsym(RTLD_NEXT)` may give the obsolete condition
    /// variable, while `dlvsym` would pass over a later preload's.
    pub fn look_up(&self) -> Option<*mut c_void> {
        type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
        let name = self.name.as_ptr();
        // SAFETY: the names are C strings, and `dlvsym` has this signature wherever it exists.
        let address = unsafe {
            let found = dlsym(RTLD_NEXT, name);
            let has_versions = cfg!(target_arch = "x86_64")
                && self.name.to_bytes().starts_with(b"pthread_cond_")
                && !found.is_null()
                && is_glibc();
            let dlvsym = has_versions.then(|| dlsym(RTLD_DEFAULT, c"dlvsym".as_ptr()));
            match dlvsym.and_then(|dlvsym| core::mem::transmute::<*mut c_void, Option<Dlvsym>>(dlvsym)) {
                Some(dlvsym) if dlvsym(RTLD_NEXT, name, c"GLIBC_2.2.5".as_ptr()) == found => {
                    dlvsym(RTLD_NEXT, name, c"GLIBC_2.3.2".as_ptr())
                }
                _ => found,
            }
        };
        self.address.store(address, Relaxed);
        (!address.is_null()).then_some(address)
    }
}

/// Whether the C library is glibc rather than musl.
#[inline(always)]
pub fn is_glibc() -> bool {
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    if ANSWER.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        let absent = unsafe { dlsym(RTLD_DEFAULT, c"gnu_get_libc_version".as_ptr()) }.is_null();
        ANSWER.store(1 + u8::from(absent), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

/// The front of a `pthread_mutex_t`, with glibc's names.
#[repr(C)]
pub struct Mutex {
    pub lock: AtomicI32,
    _count_owner_users: [AtomicI32; 3],
    pub kind: AtomicI32,
    _spins: AtomicI16,
    pub adapt_count: AtomicI16,
}

impl Mutex {
    /// Whether this is a private mutex with no special behaviour. musl keeps the type in the first word.
    pub fn is_plain(&self) -> bool {
        (if is_glibc() { &self.kind } else { &self.lock }).load(Relaxed) & 0xff == 0
    }
}

/// Defines a C function of one pointer. In its body, `$real` calls the definition that it replaces.
macro_rules! wrap {
    (fn $name:ident($object:ident: $type:ty, $real:ident) $body:block) => {
        /// # Safety
        /// As for the C function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(object: *mut core::ffi::c_void) -> core::ffi::c_int {
            static NEXT: $crate::interpose::Next = $crate::interpose::Next::new(
                match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
            );
            // SAFETY: the replaced function has this signature and gets the caller's argument.
            let $real = || unsafe { NEXT.call(object) };
            // SAFETY: the object is live on entry and has only atomic fields. A faulty model uses the
            // reference for too long on purpose.
            let $object = unsafe { &*object.cast::<$type>() };
            $body
        }
    };
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
