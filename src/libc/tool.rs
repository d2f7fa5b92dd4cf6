//! Running the user's own programs: package clients, git, compilers and make.

use std::env;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::support::clock;

/// The file that running `program` would start.
pub fn find(program: &str) -> Option<PathBuf> {
    let runnable =
        |path: &PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    if program.contains('/') {
        return std::path::absolute(Path::new(program)).ok().filter(runnable);
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(runnable)
}

/// Fails if the user has asked the program to stop.
pub fn check_interrupt() -> Result<()> {
    ensure!(!clock::interrupted(), "interrupted");
    Ok(())
}

/// A process group that does not outlive this process, even if that is killed. A signal to make alone would
/// not reach the makes below it. The leader is a shell, which ends the group when its input closes.
struct Group(Child);

impl Group {
    fn new() -> std::io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read _; kill -TERM 0"]).stdin(Stdio::piped());
        shell.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().map(Self)
    }

    fn id(&self) -> i32 {
        self.0.id() as i32
    }

    fn end(&mut self) -> std::io::Result<()> {
        drop(self.0.stdin.take());
        self.0.wait().map(drop)
    }
}

impl Drop for Group {
    /// Spares what a finished program meant to leave running, such as git's housekeeping.
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `command` to its end, calling `tick` meanwhile. An interrupt ends it and all that it started.
pub fn supervise(command: &mut Command, tick: &mut dyn FnMut()) -> Result<ExitStatus> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);
    let mut group = Group::new().context("cannot run /bin/sh")?;
    let child = command.process_group(group.id()).stdin(Stdio::null()).env("LC_ALL", "C").spawn();
    let mut child = child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(status) = child.try_wait()? {
            // A signal that reached the child too must not pass for a failure of its own.
            return check_interrupt().map(|()| status);
        }
        if clock::interrupted() {
            group.end()?;
            child.wait()?;
            check_interrupt()?;
        }
        tick();
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 5 / 4);
    }
}

/// What a program printed, and whether it succeeded.
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

pub fn capture(command: &mut Command) -> Result<Output> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let status = supervise(command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?), &mut || {})?;
    Ok(Output { success: status.success(), stdout: read_back(stdout)?, stderr: read_back(stderr)? })
}

/// The output of a program that must succeed. The error holds its last words.
pub fn output(command: &mut Command) -> Result<String> {
    let Output { success, stdout, stderr } = capture(command)?;
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display();
    ensure!(
        success,
        "{program} failed:{}",
        last_lines(if stderr.trim().is_empty() { &stdout } else { &stderr })
    );
    Ok(stdout)
}

fn read_back(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The end of a program's output, each line indented on a line of its own.
pub fn last_lines(text: &str) -> String {
    const SHOWN: usize = 6;
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(SHOWN)..].iter().map(|line| format!("\n  {line}")).collect()
}
