//! Runs the binary as a user would, in a scratch folder. Shared by the test binaries.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use lockrattle::arch::Arch;
use serde_json::Value;
use tempfile::TempDir;

/// A working directory with a libc store of its own.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// `lockrattle` with these space-separated arguments.
    pub fn command(&self, arguments: &str) -> Command {
        self.prepared(Command::new(env!("CARGO_BIN_EXE_lockrattle")), arguments)
    }

    fn prepared(&self, mut command: Command, arguments: &str) -> Command {
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env("LOCKRATTLE_HOME", self.path("home")).env_remove("LD_PRELOAD").stdin(Stdio::null());
        command
    }

    pub fn lockrattle(&self, arguments: &str) -> Ran {
        self.lockrattle_with(arguments, [""; 0])
    }

    /// As `lockrattle`, with further arguments that may hold spaces.
    pub fn lockrattle_with(&self, arguments: &str, more: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Ran {
        self.command(arguments).args(more).output().unwrap().into()
    }

    /// As `lockrattle`, but started by `wrapper`, which gets it as its last arguments.
    pub fn through(&self, mut wrapper: Command, arguments: &str) -> Ran {
        wrapper.arg(env!("CARGO_BIN_EXE_lockrattle"));
        self.prepared(wrapper, arguments).output().unwrap().into()
    }

    /// Makes the host's own library another one, in `folder`.
    pub fn copy_host_libc(&self, folder: &str) {
        let host = lockrattle::libc::Libc::host().unwrap();
        std::fs::create_dir(self.path(folder)).unwrap();
        let loader = (host.arch.loader_name().to_owned(), host.loader.clone());
        for (name, path) in host.libraries.iter().chain([&loader]) {
            std::fs::copy(path, self.path(folder).join(name)).unwrap();
        }
    }

    /// Starts it with its output captured.
    pub fn start(&self, arguments: &str) -> Running {
        Running(Some(self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// Compiles `tests/fixtures/SOURCE` to the shared library `name` here. `flags` are space-separated.
    pub fn preload(&self, name: &str, source: &str, flags: &str) -> PathBuf {
        self.compile(name, source, &format!("-shared -fPIC {flags} -ldl"))
    }

    /// Compiles `tests/fixtures/SOURCE`, C or C++, to `name` here.
    pub fn compile(&self, name: &str, source: &str, flags: &str) -> PathBuf {
        self.compile_by(if source.ends_with(".c") { "cc" } else { "c++" }, name, source, flags)
    }

    /// The same for C or assembler, and any architecture. `source` may be absolute.
    pub fn compile_for(&self, arch: Arch, name: &str, source: impl AsRef<Path>, flags: &str) -> PathBuf {
        self.compile_by(&format!("{}-linux-gnu-gcc", arch.gnu_name()), name, source, flags)
    }

    fn compile_by(&self, compiler: &str, name: &str, source: impl AsRef<Path>, flags: &str) -> PathBuf {
        let mut compiler = Command::new(compiler);
        compiler.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(source));
        compiler.args(["-O2", "-pthread", "-o"]).arg(self.path(name)).args(flags.split_whitespace());
        let output = compiler.output().expect("a C and a C++ compiler are installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self.path(name)
    }
}

/// A process in the background. It is killed if the test ends first.
pub struct Running(pub Option<Child>);

impl Running {
    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// A finished command.
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that one of the two streams contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "no {text:?} in\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// The records that `--json` printed. Every line must be one.
    pub fn records(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    pub fn of_type(&self, record_type: &str) -> Vec<Value> {
        self.records().into_iter().filter(|record| record["type"] == record_type).collect()
    }

    pub fn cells(&self) -> Vec<Value> {
        self.of_type("cell")
    }

    /// The only cell.
    #[track_caller]
    pub fn cell(&self) -> Value {
        let mut cells = self.cells();
        assert_eq!(cells.len(), 1, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        cells.remove(0)
    }

    /// The first finding of the only cell.
    #[track_caller]
    pub fn finding(&self) -> Value {
        let cell = self.cell();
        assert_eq!(cell["verdict"], "fail", "{cell:#}");
        cell["findings"][0].clone()
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

/// One of the libraries that `scripts/fetch-test-libs` fetches, such as `glibc-2.17-x86_64`.
pub fn test_library(name: &str) -> PathBuf {
    let folder = std::env::var_os("LOCKRATTLE_TEST_LIBS").expect("run this test through scripts/test");
    let path = Path::new(&folder).join(name);
    assert!(path.exists(), "{} is missing; scripts/fetch-test-libs fetches it", path.display());
    path
}

/// The glibc that goes with Debian 12's compiler for an architecture. Debian 13 is the first with riscv64.
pub fn usual_glibc(arch: Arch) -> PathBuf {
    test_library(&format!("glibc-{}-{arch}", if arch == Arch::Riscv64 { "2.41" } else { "2.36" }))
}

pub fn send_signal(pid: u32, signal: i32) {
    // SAFETY: it takes only numbers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Polls until there is a value. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
