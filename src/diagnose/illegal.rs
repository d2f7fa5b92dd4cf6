//! Why the CPU refused an instruction.

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Mnemonic};

use crate::arch::{Arch, Encoding};

const NO_RACE: &str = "This is not a race: the code was built for another CPU.";

/// The features that Linux has names of its own for.
const KERNEL_NAMES: [(CpuidFeature, &str); 7] = [
    (CpuidFeature::SSE3, "pni"),
    (CpuidFeature::LZCNT, "abm"),
    (CpuidFeature::SHA, "sha_ni"),
    (CpuidFeature::D3NOW, "3dnow"),
    (CpuidFeature::D3NOWEXT, "3dnowext"),
    (CpuidFeature::CMPXCHG16B, "cx16"),
    (CpuidFeature::HLE_or_RTM, "rtm"),
];

/// A sentence on the instruction at the start of `code`. `is_local` says that it ran on this host.
pub fn explain(arch: Arch, code: &[u8], is_local: bool) -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let flags = cpuinfo.lines().find(|line| line.starts_with("flags") || line.starts_with("Features"));
    explain_for(arch, code, is_local, flags.filter(|_| arch == Arch::HOST))
}

fn explain_for(arch: Arch, code: &[u8], is_local: bool, host_flags: Option<&str>) -> String {
    if code.is_empty() {
        return "Its bytes are not known. The usual cause is code that was built for a newer CPU.".into();
    }
    let Some(needs) = needs(arch, code) else {
        let bytes: Vec<String> = code.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        return format!(
            "The bytes [{}] are no instruction that is known here: the code is for a newer CPU, or the \
             program jumped into data.",
            bytes.join(" ")
        );
    };
    if needs.is_empty() {
        return "It is a deliberate trap, as from __builtin_trap or a failed check, and needs no CPU feature.".into();
    }
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let host_has =
        |flag: &str| host_flags.is_some_and(|all| all.split(' ').any(|known| plain(known) == plain(flag)));
    let names = |wanted: bool| -> Vec<&str> {
        needs.iter().filter(|(_, flag)| host_has(flag) == wanted).map(|(name, _)| name.as_str()).collect()
    };
    let (lacking, present) = (names(false).join(" and "), names(true).join(" and "));
    match (lacking.is_empty(), is_local) {
        (false, true) => format!("It needs the CPU feature {lacking}, which this host lacks. {NO_RACE}"),
        (false, false) => {
            let here = if host_flags.is_some() { ", as this host does" } else { "" };
            format!("It needs the CPU feature {lacking}; the CPU that ran it lacks that{here}. {NO_RACE}")
        }
        (true, false) => {
            format!(
                "It needs the CPU feature {present}. This host has that, but the one that ran it may not."
            )
        }
        (true, true) => format!(
            "It needs the CPU feature {present}, which this host has; so it was not enabled for the process, \
             or is not allowed where it stands."
        ),
    }
}

/// Each feature's usual name, and its flag in `/proc/cpuinfo`. None at all for a deliberate trap.
fn needs(arch: Arch, code: &[u8]) -> Option<Vec<(String, String)>> {
    let word = match arch.facts().encoding {
        Encoding::X86 => return needs_on_x86(code),
        Encoding::Words | Encoding::Parcels => u32::from_le_bytes(*code.first_chunk()?),
    };
    let (.., feature) =
        arch.facts().optional_instructions.iter().find(|(mask, value, _)| word & mask == *value)?;
    Some(feature.iter().map(|&name| (name.into(), name.into())).collect())
}

fn needs_on_x86(code: &[u8]) -> Option<Vec<(String, String)>> {
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    let describe = |feature: &CpuidFeature| {
        let name = format!("{feature:?}");
        let flag = KERNEL_NAMES.iter().find(|(known, _)| known == feature).map_or(&*name, |(_, flag)| flag);
        (name.replace("D3NOW", "3DNow"), flag.to_owned())
    };
    match instruction.mnemonic() {
        Mnemonic::INVALID => None,
        Mnemonic::Ud0 | Mnemonic::Ud1 | Mnemonic::Ud2 => Some(Vec::new()),
        _ => Some(instruction.cpuid_features().iter().map(describe).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `vpxord zmm0,zmm0,zmm0`.
    const AVX512: [u8; 6] = [0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0];

    #[test]
    fn a_feature_is_said_to_be_lacking_only_if_it_is() {
        let on = |flags| explain_for(Arch::X86_64, &AVX512, true, Some(flags));
        assert!(on("flags : avx avx2").contains("AVX512F, which this host lacks. This is not a race"));
        assert!(on("flags : avx avx512f").contains("AVX512F, which this host has"));
    }

    #[test]
    fn a_trap_blames_no_feature() {
        assert!(explain_for(Arch::X86_64, &[0x0f, 0x0b], true, Some("")).contains("deliberate trap"));
    }

    #[test]
    fn knows_the_usual_culprits_of_other_architectures() {
        let (ldadd, tbegin) = (0xb820_0020u32, 0x7c00_051du32);
        assert!(explain_for(Arch::Aarch64, &ldadd.to_le_bytes(), false, None).contains("atomics"));
        assert!(explain_for(Arch::Ppc64le, &tbegin.to_le_bytes(), false, None).contains("HTM"));
    }
}
