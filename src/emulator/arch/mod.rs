//! The emulated architectures. Each folder has one's registers and Linux ABI, and its corrections to
//! SLEIGH where that is wrong or silent.
//!
//! Two kinds of error are put right for every instruction by the lifter itself: a 32-bit result that
//! leaves the upper half of its register standing, and a memory operand that is loaded more than once.

mod aarch64;
mod ppc64le;
mod riscv64;
mod x86_64;

use super::kernel::Platform;
use crate::arch::Arch;

pub fn of(arch: Arch) -> &'static Platform {
    match arch {
        Arch::X86_64 => &x86_64::PLATFORM,
        Arch::Aarch64 => &aarch64::PLATFORM,
        Arch::Ppc64le => &ppc64le::PLATFORM,
        Arch::Riscv64 => &riscv64::PLATFORM,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_folder_agrees_with_its_row_of_facts() {
        for &arch in Arch::ALL {
            let isa = of(arch).isa;
            assert_eq!((isa.arch, isa.abort_transaction.is_some()), (arch, arch.has_transactions()));
        }
    }
}
