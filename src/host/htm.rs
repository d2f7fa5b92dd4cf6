//! The CPU's hardware transactional memory.

use crate::record::HtmFlaw;

#[derive(Debug, Default, PartialEq)]
pub struct Htm {
    /// A flaw does not take it away: the builds that have bug 20822 elide all the same.
    pub is_present: bool,
    pub flaw: Option<HtmFlaw>,
}

impl Htm {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "these are safe only from Rust 1.94 on")]
    pub fn detect() -> Self {
        use std::arch::x86_64::{__cpuid, __cpuid_count};
        // SAFETY: every x86-64 CPU has `cpuid`.
        let leaf = unsafe { (__cpuid(0).eax >= 7).then(|| __cpuid_count(7, 0)) };
        leaf.map_or_else(Self::default, |leaf| Self::from_cpuid(leaf.ebx, leaf.edx))
    }

    #[cfg(target_arch = "aarch64")]
    pub fn detect() -> Self {
        Self::default()
    }

    #[cfg(target_arch = "powerpc64")]
    pub fn detect() -> Self {
        // SAFETY: getauxval takes any key.
        Self::from_hwcap2(unsafe { libc::getauxval(libc::AT_HWCAP2) })
    }

    /// From leaf 7.
    #[cfg(any(target_arch = "x86_64", test))]
    fn from_cpuid(ebx: u32, edx: u32) -> Self {
        const RTM: u32 = 1 << 11;
        const RTM_ALWAYS_ABORT: u32 = 1 << 11;
        Self {
            is_present: ebx & RTM != 0,
            flaw: (edx & RTM_ALWAYS_ABORT != 0).then_some(HtmFlaw::AlwaysAborts),
        }
    }

    #[cfg(any(target_arch = "powerpc64", test))]
    fn from_hwcap2(hwcap2: u64) -> Self {
        const PPC_FEATURE2_HTM: u64 = 0x4000_0000;
        const PPC_FEATURE2_HTM_NOSC: u64 = 0x0100_0000;
        let is_present = hwcap2 & PPC_FEATURE2_HTM != 0;
        let lacks_nosc = is_present && hwcap2 & PPC_FEATURE2_HTM_NOSC == 0;
        Self { is_present, flaw: lacks_nosc.then_some(HtmFlaw::LacksNosc) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn htm(is_present: bool, flaw: Option<HtmFlaw>) -> Htm {
        Htm { is_present, flaw }
    }

    #[test]
    fn rtm_that_always_aborts_is_reported_whether_or_not_the_microcode_hides_it() {
        assert_eq!(Htm::from_cpuid(0x800, !0x800), htm(true, None));
        assert_eq!(Htm::from_cpuid(0x800, 0x800), htm(true, Some(HtmFlaw::AlwaysAborts)));
        assert_eq!(Htm::from_cpuid(!0x800, 0x800), htm(false, Some(HtmFlaw::AlwaysAborts)));
    }

    #[test]
    fn power_has_htm_without_nosc_too() {
        assert_eq!(Htm::from_hwcap2(0xff00_0000), htm(true, None));
        assert_eq!(Htm::from_hwcap2(0xfe00_0000), htm(true, Some(HtmFlaw::LacksNosc)));
        assert_eq!(Htm::from_hwcap2(0xbe00_0000), htm(false, None));
    }
}
