//! Decides which of the things that went wrong in a run is its failure. The first is usually the cause
//! of the rest.

use std::sync::atomic::Ordering;

use super::setup::Setup;
use super::supervisor::Termination;
use super::watch::Watch;
use crate::diagnose::messages::{self, LoaderFailure};
use crate::diagnose::{self, is_fault_signal};
use crate::record::Finding;
use crate::world::Kind;

/// What the loader exits with when a symbol is undefined or a library missing, and when a version is.
const LOADER_STATUSES: [i32; 2] = [127, 1];

pub struct Judge<'a> {
    setup: &'a Setup<'a>,
    watch: &'a Watch<'a>,
    pub failure: Option<Finding>,
    /// Whether `--ignore` matched a failure.
    pub has_ignored: bool,
    /// Why the program cannot run in this cell at all.
    pub error: Option<String>,
    /// Whether processes outlived the first one.
    pub left_behind: bool,
}

impl<'a> Judge<'a> {
    pub fn new(setup: &'a Setup<'a>, watch: &'a Watch<'a>) -> Self {
        Self { setup, watch, failure: None, has_ignored: false, error: None, left_behind: false }
    }

    /// Whether another failure could still be the run's.
    pub fn is_open(&self) -> bool {
        self.failure.is_none() && self.error.is_none()
    }

    /// Returns whether it counts.
    pub fn consider(&mut self, finding: Finding) -> bool {
        // A library that is too new may be loaded late, and the program then gives up in its own way.
        let said = || [finding.message.clone(), self.watch.output().recent()].join("\n");
        if let Some(LoaderFailure::Unfit(why)) =
            self.setup.foreign.as_ref().and_then(|_| messages::loader_failure(&said()))
        {
            self.unfit(&why);
            return false;
        }
        if self.setup.program.ignores(&finding, || self.watch.output().kept()) {
            self.has_ignored = true;
            return false;
        }
        self.watch.has_failed.store(true, Ordering::Relaxed);
        self.failure.get_or_insert(finding);
        true
    }

    /// A helper's exit status is its wrapper's business, unless the loader gave up on it.
    pub fn some_process_exited(&mut self, status: i32, is_in_loader: impl Fn() -> bool) {
        if !LOADER_STATUSES.contains(&status) {
            return;
        }
        let is_foreign = self.setup.foreign.is_some();
        let complaint = messages::loader_failure(&self.watch.output().recent());
        match complaint {
            Some(LoaderFailure::Finding(finding)) if status == 127 => _ = self.consider(*finding),
            Some(LoaderFailure::Unfit(why)) if is_foreign => self.unfit(&why),
            None if is_foreign && is_in_loader() => {
                self.unfit("its loader refused it, and the message went elsewhere")
            }
            _ => {}
        }
    }

    fn unfit(&mut self, why: &str) {
        self.error
            .get_or_insert(format!("the program cannot run on {}: {why}", self.setup.cell.libc.describe()));
        self.watch.has_failed.store(true, Ordering::Relaxed);
    }

    /// Weighs how the first process ended, and what the run printed.
    pub fn close(&mut self, termination: Termination, is_traced: bool) {
        let recent = self.watch.output().recent();
        if let Some(line) =
            recent.lines().find(|line| !is_traced && line.contains("LD_PRELOAD cannot be preloaded"))
        {
            self.error = Some(messages::excerpt(line));
        }
        if !self.setup.preloads.is_empty() && recent.contains("ASan runtime does not come first") {
            self.error = Some(
                "AddressSanitizer refused to start behind a preload. Whatever sets ASAN_OPTIONS for the program \
                 must add verify_asan_link_order=0"
                    .into(),
            );
        }
        let finding = match termination {
            _ if !self.is_open() => None,
            Termination::NotStarted(errno) => {
                let (file, error) =
                    (self.setup.executable.display(), std::io::Error::from_raw_os_error(errno));
                let advice =
                    if errno == libc::ENOENT { "; its loader or interpreter is missing" } else { "" };
                self.error = Some(format!("cannot run {file}: {error}{advice}"));
                None
            }
            Termination::Stopped | Termination::Status(0) => None,
            Termination::Status(status) if libc::WIFSIGNALED(status) => {
                self.signalled(libc::WTERMSIG(status), &recent)
            }
            Termination::Status(status) => self.exited(libc::WEXITSTATUS(status), &recent, is_traced),
        };
        // A crash says more than a line that matches, and that says more than an exit status.
        let (plain, telling): (Vec<_>, Vec<_>) =
            finding.into_iter().partition(|found| found.kind == Kind::ExitStatus);
        let line = self.watch.output().matching_line.clone();
        let matched = line.as_deref().map(messages::matching_line);
        for finding in telling.into_iter().chain(matched).chain(plain) {
            if self.is_open() {
                self.consider(finding);
            }
        }
    }

    /// For a death that the tracer did not see, or that was ignored when it did.
    fn signalled(&self, signal: i32, recent: &str) -> Option<Finding> {
        (!self.has_ignored || !is_fault_signal(signal)).then(|| diagnose::death_unseen(signal, recent))
    }

    fn exited(&mut self, status: i32, recent: &str, is_traced: bool) -> Option<Finding> {
        match messages::loader_failure(recent).filter(|_| LOADER_STATUSES.contains(&status)) {
            Some(LoaderFailure::Finding(finding)) => return Some(*finding),
            Some(LoaderFailure::Unfit(why)) => {
                self.unfit(&why);
                return None;
            }
            None => {}
        }
        let signal = messages::shell_signal(status);
        if let Some(signal) =
            signal.filter(|&signal| is_fault_signal(signal) && (self.has_ignored || !is_traced))
        {
            return self.signalled(signal, recent);
        }
        Some(messages::exit_status(status, recent))
    }
}
