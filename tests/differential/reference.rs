//! The CPU that the emulator is compared with: this one for x86-64, and qemu's for the others.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use lockrattle::emulator::Probe;
use lockrattle::libc::Arch;

use crate::common::Scratch;
use crate::emulator::{Case, State, WINDOW, register_words};

/// What the reference made of a case. Every case ends in a signal, most at the next instruction.
pub struct Answer {
    pub signal: i32,
    /// The signal's `si_code`.
    pub cause: i32,
    pub pc: u64,
    pub wrote_elsewhere: bool,
    pub state: State,
}

pub struct Reference {
    arch: Arch,
    scratch: Scratch,
}

/// Runs the architecture's C compiler on a file of this folder.
pub fn compile(arch: Arch, source: &str, configure: impl FnOnce(&mut Command) -> &mut Command) {
    let name = if arch == Arch::HOST { "cc".into() } else { format!("{}-linux-gnu-gcc", arch.gnu_name()) };
    let mut compiler = Command::new(&name);
    compiler.arg(format!("{}/tests/differential/{source}", env!("CARGO_MANIFEST_DIR")));
    let output = configure(&mut compiler).output().unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

impl Reference {
    pub fn new(arch: Arch) -> Self {
        let scratch = Scratch::new();
        let definitions = [
            format!("-DCODE={}", Probe::CODE),
            format!("-DDATA={}", Probe::DATA),
            format!("-DWINDOW={WINDOW}"),
            format!("-DREGISTERS={}", register_words(arch).len()),
        ];
        compile(arch, "reference.c", |compiler| {
            compiler.args(["-O1", "-static", "-fno-stack-protector", "-fno-strict-aliasing", "-o"]);
            // A case may leave anything in `gp`.
            compiler
                .arg(scratch.path("reference"))
                .args(definitions)
                .args((arch == Arch::Riscv64).then_some("-Wl,--no-relax"))
        });
        Self { arch, scratch }
    }

    fn command(&self) -> Command {
        let program = self.scratch.path("reference");
        let model = match self.arch {
            Arch::X86_64 if Arch::HOST == Arch::X86_64 => return Command::new(program),
            Arch::X86_64 => "max",
            // Like the emulated CPU, it has no pointer authentication.
            Arch::Aarch64 => "neoverse-n1",
            Arch::Ppc64le => "power9",
            Arch::Riscv64 => "rv64",
        };
        let mut command = Command::new(format!("qemu-{}", self.arch));
        command.args(["-cpu", model]).arg(program);
        command
    }

    pub fn run<'a>(&self, cases: impl Iterator<Item = (&'a [u8], &'a Case)>) -> Vec<Answer> {
        let (input, output) = (self.scratch.path("cases"), self.scratch.path("answers"));
        let mut file = BufWriter::with_capacity(1 << 16, File::create(&input).unwrap());
        for (code, case) in cases {
            let mut record = code.to_vec();
            record.resize(16, 0);
            let header = [code.len() as u64, case.window_offset, case.read_only.into()];
            for word in header.iter().chain(&case.state.registers) {
                record.extend_from_slice(&word.to_le_bytes());
            }
            record.extend_from_slice(&case.state.window);
            file.write_all(&record).unwrap();
        }
        file.flush().unwrap();
        let mut command = self.command();
        command.stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap());
        let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(status.success(), "{command:?}: {status}");

        let words = 4 + register_words(self.arch).len();
        let answer = |record: &[u8]| {
            let (words, window) = record.split_at(8 * words);
            let mut words = words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            let [signal, cause, pc, elsewhere] = std::array::from_fn(|_| words.next().unwrap());
            let state = State { registers: words.collect(), window: window.try_into().unwrap() };
            Answer { signal: signal as i32, cause: cause as i32, pc, wrote_elsewhere: elsewhere != 0, state }
        };
        std::fs::read(output).unwrap().chunks(8 * words + WINDOW).map(answer).collect()
    }
}
