//! What AArch64's instructions order. SLEIGH does not say.

use crate::emulator::cpu::lift::{Lifted, Unsupported};
use crate::emulator::cpu::{Fence, Order};
use crate::sleigh::Instruction;

/// The instructions of the Large System Extensions start with one of these.
const ATOMICS: [&str; 19] = [
    "casp", "cas", "swp", "ldadd", "ldclr", "ldeor", "ldset", "ldsmax", "ldsmin", "ldumax", "ldumin",
    "stadd", "stclr", "steor", "stset", "stsmax", "stsmin", "stumax", "stumin",
];

/// For such an instruction: `a` if it acquires, then `l` if it releases.
pub fn atomic_suffix(mnemonic: &str) -> Option<&str> {
    Some(ATOMICS.iter().find_map(|stem| mnemonic.strip_prefix(stem))?.trim_end_matches(['b', 'h']))
}

/// Of an instruction's loads, and of its stores.
pub fn orders(mnemonic: &str) -> Lifted<[Order; 2]> {
    use Order::*;
    let is = |stems: &[&str]| stems.iter().any(|stem| mnemonic.starts_with(stem));
    Ok(match atomic_suffix(mnemonic) {
        Some("") => [Relaxed, Relaxed],
        Some("a") => [Acquire, Relaxed],
        Some("l") => [Relaxed, Release],
        Some("al") => [Acquire, Release],
        Some(_) => return Err(Unsupported),
        // These order only within a region of memory that the system defines.
        None if is(&["ldlar", "stllr"]) => return Err(Unsupported),
        None if is(&["ldar", "ldax"]) => [Acquire, Relaxed],
        None if is(&["ldap"]) => [AcquirePc, Relaxed],
        None if is(&["stl"]) => [Relaxed, Release],
        None => [Relaxed, Relaxed],
    })
}

/// That of a `dmb`, `dsb` or `isb`.
pub fn fence(instruction: &Instruction) -> Lifted<Option<Fence>> {
    const NON_SHAREABLE: u8 = 1;
    let (domain, accesses) = (instruction.bytes[1] >> 2 & 3, instruction.bytes[1] & 3);
    Ok(Some(match (instruction.mnemonic.as_str(), accesses) {
        ("isb", _) => Fence::Context,
        // These stop only speculation.
        ("dsb", 0) if domain <= NON_SHAREABLE => return Ok(None),
        (_, 1..) if domain == NON_SHAREABLE => return Err(Unsupported),
        (_, 1) => Fence::Loads,
        // `dsb st` also holds back later loads.
        ("dmb", 2) => Fence::Stores,
        _ => Fence::Full,
    }))
}
