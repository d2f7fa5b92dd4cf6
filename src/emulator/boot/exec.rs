//! What `execve` does: maps the executable and its loader, and builds the first stack.

use anyhow::{Context, Result, bail};
use object::LittleEndian;
use object::elf::PT_LOAD;
use object::read::elf::{FileHeader, ProgramHeader};

use super::program;
use crate::arch::elf;
use crate::emulator::cpu::Model;
use crate::emulator::kernel::{File, Host, Machine, VDSO};
use crate::emulator::memory::{Backing, PAGE, Protection};

const STACK_SIZE: u64 = 1 << 20;

/// Where the new process's parts are.
pub struct Layout {
    pub program: u64,
    /// The address of `argc`.
    pub stack: u64,
}

/// Leaves the machine's only thread at the loader's first instruction.
pub fn exec(
    machine: &mut Machine,
    model: Model,
    loader: &File,
    needed: &[&str],
    environment: &[String],
    announces_vdso: bool,
) -> Result<Layout> {
    // An unwinder reads the code at a return address that it has no table for.
    machine.memory.map(Host::Return.address() & !(PAGE - 1), PAGE, Protection::READ, Backing::Zero);
    machine.map_vdso();
    machine.map_vsyscalls();
    machine.memory.map_alias(0);
    let image = program::image(machine.abi.platform, &loader.path, needed);
    let program = machine.allocate(program::SIZE).context("no room for the program")?.start;
    let (base, entry) =
        map_loader(machine, loader).with_context(|| format!("cannot use {}", loader.source))?;
    let stack = machine.allocate(STACK_SIZE).context("no room for the stack")?;

    let (platform, processor) = (machine.abi.platform.describe)(model);
    let mut strings = Vec::new();
    let text_size = environment.iter().map(|entry| entry.len() as u64 + 1).sum::<u64>() + 64;
    if text_size > STACK_SIZE / 4 {
        bail!("the environment is too large");
    }
    let strings_at = stack.end - text_size;
    let mut intern = |text: &str| {
        let address = strings_at + strings.len() as u64;
        strings.extend(text.bytes().chain([0]));
        address
    };
    let (name, platform, random) = (intern("/worker"), intern(platform), intern("not very random."));
    let mut words = vec![1, name, 0];
    words.extend(environment.iter().map(|entry| intern(entry)).chain([0]));
    // AT_PHDR, AT_PHENT, AT_PHNUM, AT_PAGESZ, AT_BASE, AT_ENTRY, the four IDs, AT_PLATFORM, AT_CLKTCK,
    // AT_SECURE, AT_RANDOM and AT_EXECFN.
    let auxiliary = [
        (3, program + program::HEADERS),
        (4, program::HEADER_SIZE),
        (5, program::HEADER_COUNT),
        (6, PAGE),
        (7, base),
        (9, Host::Start.address()),
        (11, 1000),
        (12, 1000),
        (13, 1000),
        (14, 1000),
        (15, platform),
        (17, 100),
        (23, 0),
        (25, random),
        (31, name),
    ];
    const AT_SYSINFO_EHDR: u64 = 33;
    let vdso = announces_vdso.then_some((AT_SYSINFO_EHDR, VDSO));
    let auxiliary = auxiliary.into_iter().chain(processor).chain(vdso).chain([(0, 0)]);
    words.extend(auxiliary.flat_map(|(key, value)| [key, value]));
    let words: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    let top = (strings_at - words.len() as u64) & !15;
    for (address, bytes) in [(program, &image), (strings_at, &strings), (top, &words)] {
        machine.memory.write(address, bytes).ok().context("the environment is too large")?;
    }
    let cpu = &mut machine.threads[0].cpu;
    cpu.set(machine.abi.stack_pointer, top);
    machine.abi.enter(cpu, entry);
    Ok(Layout { program, stack: top })
}

/// Returns the loader's bias and its entry point.
fn map_loader(machine: &mut Machine, loader: &File) -> Result<(u64, u64)> {
    let (_, file) = elf::parse_shared_object(&loader.contents)?;
    let order = LittleEndian;
    let segments = || file.elf_program_headers().iter().filter(|header| header.p_type(order) == PT_LOAD);
    let start =
        segments().map(|header| header.p_vaddr(order) & !(PAGE - 1)).min().context("it has no segments")?;
    let end = segments()
        .map(|header| header.p_vaddr(order).saturating_add(header.p_memsz(order)))
        .max()
        .unwrap_or(start);
    let bias = machine.reserve(end - start).context("it is too large")?.start.wrapping_sub(start);
    for header in segments() {
        let address = bias.wrapping_add(header.p_vaddr(order));
        let (file_size, size) = (header.p_filesz(order), header.p_memsz(order));
        let offset = header.p_offset(order).checked_sub(address % PAGE).filter(|_| file_size <= size);
        let offset = offset.context("one of its segments is damaged")?;
        let (first, file_end, end) =
            (address & !(PAGE - 1), address + file_size, (address + size).next_multiple_of(PAGE));
        // The segment's flags are the protection bits in reverse.
        let protection = Protection((header.p_flags(order).0 as u8).reverse_bits() >> 5);
        machine.memory.map(first, end - first, protection, Backing::Zero);
        machine.memory.map(
            first,
            file_end.next_multiple_of(PAGE) - first,
            protection,
            loader.backing(offset),
        );
        if size > file_size {
            let zeros = vec![0; (file_end.next_multiple_of(PAGE) - file_end) as usize];
            machine.memory.write(file_end, &zeros).ok().context("one of its segments is damaged")?;
        }
    }
    Ok((bias, bias.wrapping_add(file.elf_header().e_entry(order))))
}
