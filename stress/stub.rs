//! Stands in for the C library at link time. It lists all that the embedded programs may import;
//! each name exists in glibc 2.12 and in musl.

#![no_std]

macro_rules! exports {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() {}
    )+};
}

exports! {
    __errno_location __libc_start_main _exit abort bcmp dlsym memcmp memcpy memmove memset
    pthread_attr_init pthread_attr_setstack pthread_create sigaction strlen syscall
}

// For the guards.
exports! {
    _pthread_cleanup_pop _pthread_cleanup_push dladdr dlerror pthread_getspecific pthread_key_create
    pthread_self pthread_setspecific
}

// The compiler's atomics ask it what the CPU can do. Every glibc for aarch64 has it.
#[cfg(target_arch = "aarch64")]
exports! { getauxval }

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
