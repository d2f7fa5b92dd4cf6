//! The shared scratch folder, with what the tests of the store and of bisecting add to it.

use std::fs;
use std::ops::Deref;
use std::process::{Command, Output};

use lockrattle::libc::Libc;
use serde_json::Value;

use crate::common::{Ran, Scratch};

/// Its temporary files are its own too, so that a test can see what a command leaves behind.
pub struct Sandbox(Scratch);

impl Deref for Sandbox {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(Scratch::new());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(arguments);
        command.env("TMPDIR", self.path("tmp")).env("NO_PROXY", "127.0.0.1");
        command
    }

    /// Everything that a command printed, having exited with `status`.
    #[track_caller]
    pub fn expect(&self, status: i32, arguments: &str) -> String {
        checked(status, self.command(arguments).output().unwrap())
    }

    /// The JSON lines of a command that exits with `status`.
    #[track_caller]
    pub fn records(&self, status: i32, arguments: &str) -> Vec<Value> {
        Ran::from(self.command(arguments).output().unwrap()).exits(status).records()
    }

    pub fn stored(&self) -> Vec<Value> {
        self.records(0, "libc list --json")
    }

    pub fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.path("glibc")).args(["-c", "user.name=test", "-c", "user.email="]);
        git.args(arguments.split(' '));
        checked(0, git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap()).trim().into()
    }

    /// Writes `glibc/`: a tree with glibc's entry points, which builds in a moment. It copies this machine's
    /// libc, and makes a libpthread of `nptl/lock.c`, whose functions therefore come first.
    pub fn write_small_glibc(&self) {
        let host = Libc::host().unwrap();
        let (libc, loader) = (host.main_library().display(), host.loader.display());
        self.write("glibc/version.h", "#define VERSION \"2.24\"\n");
        self.write("glibc/Makeconfig", "");
        self.write("glibc/nptl/lock.c", "#include <setting.h>\nint setting = SETTING;\n");
        self.write("glibc/generic/setting.h", "#define SETTING 1\n");
        self.write(
            "glibc/configure",
            "# Knows --enable-lock-elision.\n\
             echo \"configured with $*\"\n\
             { echo \"source = ${1#--srcdir=}\"; echo 'include $(source)/Makefile'; } >Makefile\n",
        );
        self.write(
            "glibc/Makefile",
            format!(
                "lib:\n\tmkdir -p elf nptl; cp {libc} libc.so; cp {loader} elf/ld.so\n\
                 dlfcn/others:\n\
                 nptl/others: nptl/lock.os\n\tgcc -shared -Wl,-soname,libpthread.so.0 -o nptl/libpthread.so $<\n\
                 nptl/lock.os: $(source)/nptl/lock.c\n\
                 \tgcc -fPIC -I$(source)/special -I$(source)/generic -MD -MP -MF $@.dt -c -o $@ $<\n\
                 -include nptl/lock.os.dt\n"
            ),
        );
    }
}

#[track_caller]
pub fn checked(status: i32, output: Output) -> String {
    let ran = Ran::from(output).exits(status);
    ran.stdout + &ran.stderr
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
