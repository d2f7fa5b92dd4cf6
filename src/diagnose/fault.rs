//! A fault that an instruction raised: where, on what address, and what the registers suggest.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use super::frame::{self, Frame};
use super::module::Process;
use super::registers::Registers;
use super::{Signal, damaged_pointer, illegal};
use crate::arch::Encoding;
use crate::process::signal_name;
use crate::record::Finding;
use crate::symbols::instruction;
use crate::world::Kind;

/// How far a field may be from its object's pointer, and a stack probe from the stack pointer.
pub const NEAR: u64 = 1 << 16;
const ALLOCATOR: [&str; 6] = ["malloc", "free", "cfree", "calloc", "realloc", "malloc_consolidate"];

/// The memory access that failed.
#[derive(Default)]
struct Access {
    address: Option<u64>,
    /// Completes "SIGSEGV …", before the address.
    verb: &'static str,
    /// The values that the address was made of, and what held them.
    sources: Vec<(String, u64)>,
}

/// `frames` start at the instruction that raised `signal`, which had these `registers`.
pub fn describe(process: Process, signal: Signal, registers: &Registers, frames: &[Frame]) -> Finding {
    let code = process.bytes(registers.pc, 16);
    let name = signal_name(signal.number);
    let place = frames.iter().find(|frame| frame.label().is_some());
    let inside = place.and_then(Frame::label).map(|label| format!(" in {label}")).unwrap_or_default();
    let instruction =
        instruction::decode(process.arch, &code, registers.pc).map(|found| found.text).or_else(|| {
            match process.arch.facts().encoding {
                Encoding::X86 => None,
                Encoding::Words | Encoding::Parcels => {
                    Some(format!(".long {:#010x}", u32::from_le_bytes(*code.first_chunk()?)))
                }
            }
        });
    let mut finding = match signal.number {
        libc::SIGILL => {
            let shown = instruction.as_ref().map(|text| format!(" `{text}`")).unwrap_or_default();
            let why = illegal::explain(process.arch, &code, process.is_local);
            Finding::new(
                Kind::IllegalInstruction,
                format!("{name}: illegal instruction{shown}{inside}. {why}"),
            )
        }
        libc::SIGFPE => {
            let cause =
                if signal.code == 1 { "integer division by zero or overflow" } else { "arithmetic error" };
            Finding::new(Kind::Crash, format!("{name}: {cause}{inside}."))
        }
        _ => {
            let access = failed_access(process, signal, registers, &code);
            let target =
                access.address.map(|address| format!(" {} {address:#x}", access.verb)).unwrap_or_default();
            let mut finding = Finding::new(Kind::Crash, format!("{name}{target}{inside}."));
            finding.address = access.address.map(|address| format!("{address:#x}"));
            damaged_pointer::report(&mut finding, &access.sources, &process.maps);
            add_hints(&mut finding, &access, registers, frames);
            // Where a log has no code, the function tells. Only x86 faults there.
            let commits = match instruction.as_deref() {
                Some(text) => text == "xend",
                None => place.and_then(Frame::function).is_some_and(|name| name == "__lll_unlock_elision"),
            };
            if commits && process.arch.facts().encoding == Encoding::X86 {
                finding
                    .hints
                    .push("An elided mutex was unlocked while not locked. Try `--guard check`.".into());
            }
            finding
        }
    };
    finding.instruction = instruction;
    finding.signature = Some(format!("{} {name}{}", finding.kind, frame::trail(frames)));
    frame::blame(&mut finding, place);
    finding
}

fn failed_access(process: Process, signal: Signal, registers: &Registers, code: &[u8]) -> Access {
    let address = (signal.code != Signal::FROM_KERNEL).then_some(signal.address);
    if address == Some(registers.pc) {
        return Access {
            address,
            verb: "jumping to",
            sources: vec![("The jump's target".into(), registers.pc)],
        };
    }
    let decoded = match process.arch.facts().encoding {
        Encoding::X86 => x86_access(process, address, registers, code),
        Encoding::Words | Encoding::Parcels => None,
    };
    decoded.unwrap_or_else(|| {
        let is_near = |value: u64| address.is_some_and(|address| address.abs_diff(value) < NEAR);
        Access {
            address,
            verb: "accessing",
            sources: registers.named().filter(|(_, value)| is_near(*value)).collect(),
        }
    })
}

/// The CPU names no address when the top bits of one are wrong, which is just what a late write does
/// to a pointer. So the address is worked out from the instruction.
fn x86_access(process: Process, known: Option<u64>, registers: &Registers, code: &[u8]) -> Option<Access> {
    let instruction = Decoder::with_ip(64, code, registers.pc, DecoderOptions::NONE).decode();
    let lookup = |register: Register| {
        let name = format!("{:?}", register.full_register()).to_lowercase();
        registers.named().find(|(known, _)| *known == name)
    };
    let value = |register: Register, _, _| match register {
        Register::FS | Register::GS => None,
        _ if register.is_segment_register() => Some(0),
        _ => lookup(register).map(|(_, value)| value),
    };
    let mut factory = InstructionInfoFactory::new();
    let used: Vec<_> = (factory.info(&instruction).used_memory().iter())
        .filter_map(|memory| Some((*memory, memory.virtual_address(0, value)?)))
        .collect();
    let failed = used.iter().find(|(_, address)| match known {
        Some(known) => known.wrapping_sub(*address) < 64,
        None => process.maps.holding(*address).is_none(),
    });
    if let Some(&(memory, address)) = failed {
        let verb = if matches!(memory.access(), OpAccess::Read | OpAccess::CondRead) {
            "reading"
        } else {
            "writing"
        };
        let index = Some(memory.index()).filter(|_| memory.scale() == 1);
        // Of two registers, the smaller is an offset.
        let pointer =
            [Some(memory.base()), index].into_iter().flatten().filter_map(lookup).max_by_key(|found| found.1);
        return Some(Access {
            address: known.or(Some(address)),
            verb,
            sources: pointer.into_iter().collect(),
        });
    }
    let source = match instruction.mnemonic() {
        Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret if known.is_none() => {
            lookup(instruction.op0_register()).or_else(|| {
                let read = used.iter().find(|(memory, _)| memory.access() == OpAccess::Read)?;
                Some(("The jump's target".into(), process.word(read.1)?))
            })?
        }
        _ => return None,
    };
    Some(Access { address: Some(source.1), verb: "jumping to", sources: vec![source] })
}

fn add_hints(finding: &mut Finding, access: &Access, registers: &Registers, frames: &[Frame]) {
    let is_on_stack = |address: u64| registers.sp().is_some_and(|sp| sp.abs_diff(address) < 4096);
    let plain = match access.address {
        Some(..4096) => Some("The address is null, or a small offset from it."),
        Some(address) if is_on_stack(address) && address != registers.pc => {
            Some("The address is at the stack pointer: the stack has overflowed.")
        }
        _ => None,
    };
    let hints = &mut finding.hints;
    hints.extend(plain.filter(|_| hints.is_empty()).map(Into::into));
    let mut runtime = frames.iter().take_while(|frame| frame.is_runtime()).filter_map(Frame::function);
    if runtime.any(|function| ALLOCATOR.contains(&function.trim_start_matches("__libc_"))) {
        hints.push("It is inside the allocator, so the heap was probably corrupted earlier.".into());
    }
}
