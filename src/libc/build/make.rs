//! Runs configure and make in a workspace, and explains their failures.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};

use super::recipe::Recipe;
use super::workspace::Workspace;
use super::{BuildError, BuildOptions, Progress, Watcher};
use crate::libc::{Flavour, tool};

/// Leaving out the static libraries halves the work.
const SHARED_ONLY: &str = "object-suffixes=.os";
/// Settings that would make the result depend on the shell it was started from.
const IGNORED_ENVIRONMENT: [&str; 9] =
    ["CC", "CXX", "CPP", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "MAKEFLAGS", "MAKELEVEL"];

const ADVICE: &str = "Old source may need an older compiler (--cc), other flags (--cflags, --configure, --make), or a --patch.";

pub struct Make<'a> {
    pub workspace: &'a Workspace,
    pub recipe: &'a Recipe,
    pub options: &'a BuildOptions,
    pub log: &'a Path,
    pub watcher: Watcher<'a>,
}

/// The output of a step that failed.
type Failure = Option<String>;

impl Make<'_> {
    /// `reshaped` says that the objects may be stale in ways that make cannot see.
    pub fn run(&self, reshaped: bool) -> Result<()> {
        let marker = |name: &str| self.workspace.folder.join(name);
        let (running, proven, needs_static) = (marker("running"), marker("proven"), marker("needs-static"));
        let doubtful = self.workspace.is_configured() && (reshaped || running.exists());
        fs::write(&running, "")?;

        let mut failure = self.attempt(needs_static.exists())?;
        let unexplained =
            |failure: &Failure| failure.as_ref().is_some_and(|output| !is_the_sources_fault(output));
        if unexplained(&failure) && doubtful {
            self.workspace.clean()?;
            failure = self.attempt(needs_static.exists())?;
        }
        if unexplained(&failure)
            && self.recipe.flavour == Flavour::Glibc
            && self.workspace.is_configured()
            && !proven.exists()
            && !needs_static.exists()
        {
            failure = self.attempt(true)?;
            if failure.is_none() {
                fs::write(&needs_static, "")?;
            }
        }
        fs::remove_file(running)?;
        match failure {
            None => Ok(fs::write(proven, "")?),
            Some(output) => {
                let (flavour, lines, log) = (self.recipe.flavour, telling_lines(&output), self.log.display());
                Err(BuildError(format!(
                    "{flavour} did not build:{lines}\n  {ADVICE}\n  The whole log is {log}"
                ))
                .into())
            }
        }
    }

    fn attempt(&self, with_static: bool) -> Result<Failure> {
        if !self.workspace.is_configured()
            && let Some(output) = self.configure()?
        {
            return Ok(Some(output));
        }
        // One at a time, since each links against those before it.
        let extra: &[_] =
            if self.options.all_libraries { &["math/others", "rt/others", "resolv/others"] } else { &[] };
        let mut compiled = 0;
        let is_glibc = self.recipe.flavour == Flavour::Glibc;
        let targets = if is_glibc {
            [&["lib", "dlfcn/others", "nptl/others"], extra].concat()
        } else {
            vec!["lib/libc.so"]
        };
        for target in targets {
            let mut make = Command::new("make");
            make.arg(format!("-j{}", self.options.jobs))
                .arg(target)
                .args((is_glibc && !with_static).then_some(SHARED_ONLY))
                .args(&self.recipe.make);
            let failure = self.step(&mut make, &mut |output| {
                compiled += output.matches(if is_glibc { " -MD " } else { " -c " }).count();
                (self.watcher)(Progress::Compiling(compiled));
            })?;
            if failure.is_some() {
                return Ok(failure);
            }
        }
        Ok(None)
    }

    fn configure(&self) -> Result<Failure> {
        let run = |script: &Path| {
            self.workspace.clean()?;
            let mut command = Command::new("sh");
            command.arg(script).arg(format!("--srcdir={}", self.workspace.source.display()));
            self.step(command.args(&self.recipe.configure), &mut |_| (self.watcher)(Progress::Configuring))
        };
        let script = self.workspace.source.join("configure");
        let failure = run(&script)?;
        if !failure.as_ref().is_some_and(|output| output.contains("missing or too old")) {
            return Ok(failure);
        }
        // Old scripts take any version that they have not heard of, such as make 4 or GCC 10, for too old.
        let strict = String::from_utf8_lossy(&fs::read(script)?).into_owned();
        let lenient = self.workspace.folder.join("configure");
        fs::write(
            &lenient,
            strict.replace("version, bad\"; ac_verc_fail=yes", "version, untried\"; ac_verc_fail=no"),
        )?;
        run(&lenient)
    }

    /// Runs one command with its output added to the log, and passes that output to `seen` as it comes.
    fn step(&self, command: &mut Command, seen: &mut dyn FnMut(&str)) -> Result<Failure> {
        let mut log = OpenOptions::new().append(true).open(self.log)?;
        writeln!(log, "$ {command:?}")?;
        let mut reader = File::open(self.log)?;
        let start = reader.seek(SeekFrom::End(0))?;
        let mut read_on = |from: SeekFrom| {
            let mut bytes = Vec::new();
            let _ = reader.seek(from).and_then(|_| reader.read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).into_owned()
        };
        for name in IGNORED_ENVIRONMENT {
            command.env_remove(name);
        }
        command.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(&self.workspace.objects);
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        if tool::supervise(command, &mut || seen(&read_on(SeekFrom::Current(0))))?.success() {
            return Ok(None);
        }
        // Trouble with the machine says nothing about the source, so a bisect must not step round it.
        let output = read_on(SeekFrom::Start(start));
        let troubles =
            ["No space left on device", "Disk quota exceeded", "Killed signal terminated", "out of memory"];
        if let Some(trouble) = troubles.iter().find(|trouble| output.contains(**trouble)) {
            bail!("the build in {} stopped: {trouble}", self.workspace.folder.display());
        }
        // On a full disk the complaint itself may not have reached the log, and nor will a further block.
        if let Err(error) = writeln!(log, "{:-<4096}", "failed ") {
            bail!("cannot write {}: {error}", self.log.display());
        }
        Ok(Some(output))
    }
}

/// Whether the compiler or assembler rejected a file, as it would in a clean tree too.
fn is_the_sources_fault(output: &str) -> bool {
    let diagnostic = |line: &str| {
        // The linker's driver has errors too, with no line. So has the assembler, for a whole file.
        line.contains(": Error: ")
            || line
                .split_once(": error: ")
                .is_some_and(|(place, _)| place.ends_with(|c: char| c.is_ascii_digit()))
    };
    output.lines().any(diagnostic)
}

/// The first few lines that name a cause, or else the last ones.
fn telling_lines(output: &str) -> String {
    let signs = [
        "error: ",
        "Error: ",
        "undefined reference",
        "multiple definition",
        "No rule to make",
        "*** These",
        "not found",
    ];
    let causes: Vec<_> =
        output.lines().filter(|line| signs.iter().any(|sign| line.contains(sign))).take(3).collect();
    let text = if causes.is_empty() { output.into() } else { causes.join("\n") };
    tool::last_lines(
        &text.lines().map(|line| line.chars().take(200).collect::<String>() + "\n").collect::<String>(),
    )
}
