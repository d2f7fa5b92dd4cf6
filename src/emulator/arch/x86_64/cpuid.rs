//! What the emulated processor says of itself.

const fn bits<const N: usize>(positions: [u32; N]) -> u32 {
    let (mut all, mut index) = (0, 0);
    while index < N {
        all |= 1 << positions[index];
        index += 1;
    }
    all
}

/// FPU, TSC, CMPXCHG8B, CMOV, CLFLUSH, MMX, FXSR, SSE and SSE2.
pub const BASELINE: u32 = bits([0, 4, 8, 15, 19, 23, 24, 25, 26]);

/// What `cpuid` leaves in EAX, EBX, ECX and EDX. `model` is as in the `MODEL` slot; the levels are
/// the baseline, x86-64-v2 and x86-64-v3.
pub fn cpuid(leaf: u64, subleaf: u64, model: u64) -> [u32; 4] {
    let from_level = |level, features| if model / 2 >= level { features } else { 0 };
    let cache = |kind: u32, level: u32, sets: u32| [level << 5 | kind, 7 << 22 | 63, sets - 1, 0];
    match (leaf, subleaf) {
        (0, _) => {
            [0xd, u32::from_le_bytes(*b"Genu"), u32::from_le_bytes(*b"ntel"), u32::from_le_bytes(*b"ineI")]
        }
        (1, _) => {
            // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT; then FMA, MOVBE, XSAVE, OSXSAVE, AVX, F16C.
            let features =
                from_level(1, bits([0, 9, 13, 19, 20, 23])) | from_level(2, bits([12, 22, 26, 27, 28, 29]));
            [0x0001_0676, 0x0800, features, BASELINE]
        }
        // The caches are described by leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, 0) => cache(1, 1, 64),
        (4, 1) => cache(2, 1, 64),
        (4, 2) => cache(3, 2, 2048),
        (4, 3) => cache(3, 3, 16384),
        // BMI1, AVX2 and BMI2; RTM.
        (7, 0) => [0, from_level(2, bits([3, 5, 8])) | (model as u32 & 1) << 11, 0, 0],
        (0xd, 0) => [7, 832, 832, 0],
        (0xd, 2) => [256, 576, 0, 0],
        (0x8000_0000, _) => [0x8000_0001, 0, 0, 0],
        // LAHF and LZCNT; SYSCALL, NX and long mode.
        (0x8000_0001, _) => [0, 0, from_level(1, bits([0])) | from_level(2, bits([5])), bits([11, 20, 29])],
        _ => [0; 4],
    }
}
