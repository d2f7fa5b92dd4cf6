//! One case for each error that SLEIGH's semantics have, with the answer of a real CPU or of qemu.
//! These need no reference, so plain `cargo test` runs them.

use lockrattle::emulator::Probe;
use lockrattle::emulator::cpu::{Tier, Trap};
use lockrattle::libc::Arch::{self, *};

pub fn hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

/// `NAME=HEX` is a register's low word, `NAME.1=HEX` its next, and `[]=HEX` the word at the address `@`.
fn settings(text: &str) -> impl Iterator<Item = (&str, u16, u64)> {
    text.split_whitespace().map(|setting| {
        let (place, value) = setting.split_once('=').unwrap();
        let (name, limb) = place.split_once('.').unwrap_or((place, "0"));
        (
            name,
            limb.parse().unwrap(),
            if value == "@" { Probe::DATA } else { u64::from_str_radix(value, 16).unwrap() },
        )
    })
}

/// Runs an instruction, and lists its accesses in the style of `L4 S4`.
fn run(arch: Arch, code: &str, before: &str) -> (Probe, Option<Trap>, String) {
    let mut probe = Probe::new(arch, Tier::Exact);
    probe.load(&hex(code));
    for (name, limb, value) in settings(before) {
        if name == "[]" {
            probe.write(Probe::DATA, &value.to_le_bytes())
        } else {
            probe.set(name, limb, value)
        }
    }
    let (_, trap) = probe.step(Probe::CODE);
    let accesses =
        probe.accesses.iter().map(|a| format!("{}{}", if a.stored.is_some() { 'S' } else { 'L' }, a.size));
    let accesses = accesses.collect::<Vec<_>>().join(" ");
    (probe, trap, accesses)
}

/// Each row is an instruction, its encoding, the state before and after, and its accesses.
fn check(arch: Arch, rows: &[[&str; 5]]) {
    for &[text, code, before, after, expected_accesses] in rows {
        let (mut probe, trap, accesses) = run(arch, code, before);
        assert_eq!((trap, accesses.as_str()), (None, expected_accesses), "{text}");
        let mut memory = [0; 8];
        probe.read(Probe::DATA, &mut memory);
        for (name, limb, expected) in settings(after) {
            let found = if name == "[]" { u64::from_le_bytes(memory) } else { probe.get(name, limb) };
            assert_eq!(found, expected, "{name} after {text}: {found:#x}");
        }
    }
}

#[test]
fn x86_64() {
    #[rustfmt::skip]
    check(X86_64, &[
        ["xchg [rdi],eax", "8707", "RDI=@ RAX=ff00000001 []=2", "RAX=2 []=1", "L4 S4"],
        ["dec dword [rdi]", "ff0f", "RDI=@ []=1", "ZF=1 []=0", "L4 S4"],
        ["lock xadd [rcx],rcx", "f0480fc109", "RCX=@ []=0", "RCX=0 []=@", "L8 S8"],
        ["cmpxchg [rdi],edx, failing", "0fb117", "RDI=@ RAX=1 RDX=3 []=2", "RAX=2 ZF=0 []=2", "L4 S4"],
        ["shr edx,1", "d1ea", "RDX=80000000", "RDX=40000000 OF=1", ""],
        ["bsf eax,ecx", "0fbcc1", "RAX=7 RCX=0", "RAX=7 ZF=1", ""],
        ["lzcnt eax,ecx", "f30fbdc1", "RCX=1", "RAX=1f", ""],
        ["cvttsd2si eax,xmm0", "f20f2cc0", "YMM0=43e158e460913d00", "RAX=80000000", ""],
        ["cvtsd2si eax,xmm0", "f20f2dc0", "YMM0=4004000000000000", "RAX=2", ""],
        ["vpsrldq xmm1,xmm0,8", "c5f173d808", "YMM0.1=5 YMM1.2=9", "YMM1=5 YMM1.2=0", ""],
    ]);
}

#[test]
fn a_quotient_that_does_not_fit_traps_on_x86() {
    let overflow = Some(Trap::Signal(libc::SIGFPE as u8));
    assert_eq!(run(X86_64, "f7f6", "RDX=2 RSI=2").1, overflow);
    assert_eq!(run(X86_64, "f7f6", "RDX=1 RSI=2").1, None);
    assert_eq!(run(X86_64, "f7fe", "RDX=ffffffff RAX=80000000 RSI=ffffffff").1, overflow);
    assert_eq!(run(X86_64, "f7fe", "RDX=ffffffff RAX=80000000 RSI=1").1, None);
}

#[test]
fn aarch64() {
    #[rustfmt::skip]
    check(Aarch64, &[
        ["ldar w0,[x1]", "20fcdf88", "x1=@ []=100000002", "x0=2", "L4"],
        ["ldrsb x0,[x1]", "20008039", "x1=@ []=80", "x0=ffffffffffffff80", "L1"],
        ["stlrb w1,[x0]", "01fc9f08", "x0=@ x1=11223344 []=aaaaaaaa", "[]=aaaaaa44", "S1"],
        ["stlrh w1,[x0]", "01fc9f48", "x0=@ x1=11223344 []=aaaaaaaa", "[]=aaaa3344", "S2"],
        ["casp x0,x1,x2,x3,[x4]", "827c2048", "x4=@ x0=5 x1=0 x2=1 x3=2 []=5", "x0=5 x1=0 []=1", "L8 L8 S8 S8"],
        ["addv b0,v0.8b", "00b8310e", "q0=0102030405060708 q0.1=9", "q0=24 q0.1=0", ""],
        ["rev64 v0.2s,v0.2s", "0008a00e", "q0=100000002 q0.1=9", "q0=200000001 q0.1=0", ""],
        ["fcvtzs w0,d0", "0000781e", "q0=f52db7d183b36238", "x0=80000000", ""],
        ["fcvtzu w2,d0", "0200791e", "q0=bff9000000000000 x2=1", "x2=0", ""],
        ["frintp s3,s1", "23c0241e", "q1=1", "q3=3f800000", ""],
        ["fmaxnm d0,d1,d8", "2068681e", "q1=c15ab3d2 q8=fffffffffffffffd", "q0=c15ab3d2", ""],
        // (1 + 2^-52) * (1 - 2^-52) - 1 is zero unless it is rounded only once.
        ["fmadd d3,d0,d1,d2", "0308411f", "q0=3ff0000000000001 q1=3feffffffffffffe q2=bff0000000000000 q3.1=9",
            "q3=b970000000000000 q3.1=0", ""],
    ]);
}

#[test]
fn ppc64le() {
    #[rustfmt::skip]
    check(Ppc64le, &[
        ["lwbrx r3,0,r4", "2c24607c", "r4=@ []=11223344", "r3=44332211", "L4"],
        ["lxsdx vs32,0,r7", "993c007c", "r7=@ []=5", "vs32.1=5", "L8"],
        ["xsadddp vs0,vs0,vs34", "021100f0", "vs0.1=3ff0000000000000 vs34.1=3ff0000000000000", "vs0.1=4000000000000000", ""],
        ["xscvdpspn vs0,vs1", "2c0c00f0", "vs1.1=3ff0000000000000", "vs0.1=3f8000003f800000", ""],
        ["fcfidu f0,f0", "9c0700fc", "vs0.1=8000000080000000", "vs0.1=43e0000000100000", ""],
        ["fctiwz f0,f0", "1e0000fc", "vs0.1=7ff0000000000000", "vs0.1=7fffffff", ""],
        ["fmadd f1,f2,f0,f1", "3a0822fc", "vs2.1=3ff0000000000001 vs0.1=3feffffffffffffe vs1.1=bff0000000000000",
            "vs1.1=b970000000000000", ""],
        ["mfxer r0", "a602017c", "xer_so=1 xer_ca=1", "r0=a0000000", ""],
        ["mtxer r0", "a603017c", "r0=40000000 xer_so=1", "xer_so=0 xer_ov=1", ""],
        // SLEIGH crashes on these two.
        ["vaddubm v1,v2,v3", "00182210", "vs34=ffff00ff vs35=10001", "vs33=ff000000", ""],
        ["vadduhm v1,v2,v3", "40182210", "vs34=ffff00ff vs35=10001", "vs33=100", ""],
        ["vsubuhm v1,v2,v3", "401c2210", "vs34=100 vs35=10001", "vs33=ffff00ff", ""],
    ]);
}

#[test]
fn what_would_come_out_wrong_is_refused() {
    let refused = [
        (X86_64, "lahf", "9f"),
        (X86_64, "fsin", "d9fe"),
        (X86_64, "vmovntdq [rdi+0x180],zmm2", "62f17d48e75706"),
        (Aarch64, "stg x0,[x0]", "000820d9"),
        (Aarch64, "msr fpcr,x0", "00441bd5"),
        (Ppc64le, "mtfsf 0xff,f0", "8e05fefd"),
        (Ppc64le, "vextractub v12,v1,7", "0d0a8711"),
    ];
    for (arch, text, code) in refused {
        assert_eq!(run(arch, code, "").1, Some(Trap::Unsupported), "{text}");
    }
}
