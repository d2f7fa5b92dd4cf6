//! What `execve` does: maps the executable and its loader, and builds the first stack.

use anyhow::{Context, Result, bail, ensure};
use object::elf::PT_LOAD;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectKind};

use super::program;
use crate::arch::elf;
use crate::emulator::cpu::Model;
use crate::emulator::kernel::{File, HarnessEntry, Machine, VDSO};
use crate::emulator::memory::{Backing, Memory, PAGE, Protection};

/// Where the new process's parts are.
pub struct Layout {
    pub program: u64,
    /// The address of `argc`.
    pub stack: u64,
}

/// What the first stack tells a new process.
pub struct Start<'a> {
    pub arguments: &'a [Vec<u8>],
    pub environment: &'a [String],
    pub program: Mapped,
    pub loader: Option<Mapped>,
    pub announces_vdso: bool,
}

/// Where an executable or a loader is.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub bias: u64,
    pub entry: u64,
    pub headers: u64,
    pub header_count: u64,
}

/// Leaves the machine's only thread at the loader's first instruction, with an executable that has no code.
pub fn exec(
    machine: &mut Machine,
    model: Model,
    loader: &File,
    needed: &[&str],
    environment: &[String],
    announces_vdso: bool,
) -> Result<Layout> {
    map_fixed_pages(machine);
    machine.memory.map_alias(0);
    let image = program::image(machine.abi.platform, &loader.path, needed);
    let bias = machine.allocate(program::SIZE).context("no room for the program")?.start;
    machine.memory.write(bias, &image).ok().context("no room for the program")?;
    let (headers, header_count) = (bias + program::HEADERS, program::HEADER_COUNT);
    let program = Mapped { bias, entry: HarnessEntry::Start.address(), headers, header_count };
    let loader = Some(map(machine, loader)?);
    let arguments = &["/worker".into()];
    let stack = start(machine, model, &Start { arguments, environment, program, loader, announces_vdso })?;
    Ok(Layout { program: bias, stack })
}

pub fn map_fixed_pages(machine: &mut Machine) {
    // An unwinder reads the code at a return address that it has no table for.
    machine.memory.map(HarnessEntry::Return.address() & !(PAGE - 1), PAGE, Protection::READ, Backing::Zero);
    machine.map_vdso();
    machine.map_vsyscalls();
}

/// Builds the first stack, and returns the address of `argc`.
pub fn start(machine: &mut Machine, model: Model, start: &Start<'_>) -> Result<u64> {
    let &Start { arguments, environment, program, loader, announces_vdso } = start;
    let stack = machine.allocate(machine.settings.stack_size).context("no room for the stack")?;
    let (platform, processor) = (machine.abi.platform.describe)(model);
    let mut strings = Vec::new();
    let lengths = arguments.iter().map(Vec::len).chain(environment.iter().map(String::len));
    let text_size = lengths.map(|length| length as u64 + 1).sum::<u64>() + 56;
    if text_size > machine.settings.stack_size / 4 {
        bail!("the environment is too large");
    }
    let strings_at = stack.end - text_size;
    let mut intern = |text: &[u8]| {
        let address = strings_at + strings.len() as u64;
        strings.extend(text.iter().chain([&0]));
        address
    };
    let mut words = vec![arguments.len() as u64];
    words.extend(arguments.iter().map(|argument| intern(argument)).chain([0]));
    let (name, platform, random) = (words[1], intern(platform.as_bytes()), intern(b"not very random."));
    words.extend(environment.iter().map(|entry| intern(entry.as_bytes())).chain([0]));
    let auxiliary = [
        (libc::AT_PHDR, program.headers),
        (libc::AT_PHENT, program::HEADER_SIZE),
        (libc::AT_PHNUM, program.header_count),
        (libc::AT_PAGESZ, PAGE),
        (libc::AT_BASE, loader.map_or(0, |loader| loader.bias)),
        (libc::AT_ENTRY, program.entry),
        (libc::AT_UID, 1000),
        (libc::AT_EUID, 1000),
        (libc::AT_GID, 1000),
        (libc::AT_EGID, 1000),
        (libc::AT_PLATFORM, platform),
        (libc::AT_CLKTCK, 100),
        (libc::AT_SECURE, 0),
        (libc::AT_RANDOM, random),
        (libc::AT_EXECFN, name),
    ];
    let vdso = announces_vdso.then_some((libc::AT_SYSINFO_EHDR, VDSO));
    let auxiliary = auxiliary.into_iter().chain(processor).chain(vdso).chain([(0, 0)]);
    words.extend(auxiliary.flat_map(|(key, value)| [key, value]));
    let words: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    let top = (strings_at - words.len() as u64) & !15;
    for (address, bytes) in [(strings_at, &strings), (top, &words)] {
        machine.memory.write(address, bytes).ok().context("the environment is too large")?;
    }
    let cpu = &mut machine.threads[0].cpu;
    cpu.set(machine.abi.stack_pointer, top);
    machine.abi.enter(cpu, loader.unwrap_or(program).entry);
    Ok(top)
}

pub fn map(machine: &mut Machine, file: &File) -> Result<Mapped> {
    map_segments(machine, file).with_context(|| format!("cannot use {}", file.source))
}

fn map_segments(machine: &mut Machine, source: &File) -> Result<Mapped> {
    let (_, file) = elf::parse_loadable(&source.contents)?;
    let order = LittleEndian;
    let segments = || file.elf_program_headers().iter().filter(|header| header.p_type(order) == PT_LOAD);
    let start =
        segments().map(|header| header.p_vaddr(order) & !(PAGE - 1)).min().context("it has no segments")?;
    let end = segments()
        .map(|header| header.p_vaddr(order).saturating_add(header.p_memsz(order)))
        .max()
        .unwrap_or(start);
    let bias = if file.kind() == ObjectKind::Executable {
        ensure!(
            Memory::LOW.start <= start && end <= Memory::LOW.end,
            "it must be loaded at {start:#x}, where explore has no room"
        );
        let unused = machine.reserve(Memory::LOW.end).context("it is too large")?;
        machine.memory.allow_low_addresses(unused.start);
        0
    } else {
        machine.reserve(end - start).context("it is too large")?.start.wrapping_sub(start)
    };
    let (table, mut headers) = (file.elf_header().e_phoff(order), 0);
    for header in segments() {
        let address = bias.wrapping_add(header.p_vaddr(order));
        let (file_size, size) = (header.p_filesz(order), header.p_memsz(order));
        let offset = header.p_offset(order).checked_sub(address % PAGE).filter(|_| file_size <= size);
        let offset = offset.context("one of its segments is damaged")?;
        if let Some(within) = table.checked_sub(header.p_offset(order)).filter(|&within| within < file_size) {
            headers = address + within;
        }
        let (first, file_end, end) =
            (address & !(PAGE - 1), address + file_size, (address + size).next_multiple_of(PAGE));
        // The segment's flags are the protection bits in reverse.
        let protection = Protection((header.p_flags(order).0 as u8).reverse_bits() >> 5);
        machine.memory.map(first, end - first, protection, Backing::Zero);
        machine.memory.map(
            first,
            file_end.next_multiple_of(PAGE) - first,
            protection,
            source.backing(offset),
        );
        if size > file_size {
            let zeros = vec![0; (file_end.next_multiple_of(PAGE) - file_end) as usize];
            machine.memory.write(file_end, &zeros).ok().context("one of its segments is damaged")?;
        }
    }
    let (entry, header_count) = (bias.wrapping_add(file.entry()), file.elf_program_headers().len() as u64);
    Ok(Mapped { bias, entry, headers, header_count })
}
