//! A plan's matrix, joined with the plan's folder and with the command line.

use std::path::Path;
use std::sync::Arc;

use crate::plan::{Matrix, Program};
use crate::record::Engine;

impl Matrix {
    /// This matrix with its paths relative to `folder`. A program also runs there.
    pub(super) fn in_folder(mut self, folder: &Arc<Path>) -> Self {
        for spec in self.libc.iter_mut().filter(|spec| *spec != "host") {
            // Anything else is a name in the store, a URL or a package.
            if folder.join(&spec).exists() || (spec.contains('/') && !spec.contains(':')) {
                *spec = folder.join(&spec).to_string_lossy().into_owned();
            }
        }
        for path in self.lock.iter_mut().filter(|path| *path != "none") {
            *path = folder.join(&path).to_string_lossy().into_owned();
        }
        self.program.directory = Some(folder.to_path_buf());
        Self { folder: Some(Arc::clone(folder)), preload_folder: Some(Arc::clone(folder)), ..self }
    }

    /// This matrix, but for the options that `other` sets.
    pub(super) fn replaced_by(self, other: &Self) -> Self {
        fn or<T: Clone>(given: &[T], own: Vec<T>) -> Vec<T> {
            if given.is_empty() { own } else { given.to_vec() }
        }
        let (own, given) = (self.program, &other.program);
        // These options are refused where they make no sense, so they pass such a matrix by.
        let for_workloads = if own.command.is_empty() { other } else { &Self::default() };
        let for_programs =
            if own.command.is_empty() && given.command.is_empty() { &Self::default() } else { other };
        let is_explored =
            self.engine == [Engine::Explore] && other.engine.iter().all(|it| *it == Engine::Explore);
        let for_native = if is_explored { &Self::default() } else { for_programs };
        Self {
            workloads: or(&for_workloads.workloads, self.workloads),
            libc: or(&other.libc, self.libc),
            preload: or(&other.preload, self.preload),
            preload_folder: self.preload_folder.filter(|_| other.preload.is_empty()),
            lock: or(&for_workloads.lock, self.lock),
            engine: or(&for_workloads.engine, self.engine),
            placement: or(&other.placement, self.placement),
            threads: or(&other.threads, self.threads),
            set: or(&for_workloads.set, self.set),
            elision: or(&other.elision, self.elision),
            memory: or(&if is_explored { other } else { for_workloads }.memory, self.memory),
            env: or(&other.env, self.env),
            guard: or(&for_native.guard, self.guard),
            program: Program {
                command: or(&given.command, own.command),
                directory: own.directory.filter(|_| given.command.is_empty()),
                timeout: for_native.program.timeout.or(own.timeout),
                stall: for_native.program.stall.or(own.stall),
                fail_on: or(&for_programs.program.fail_on, own.fail_on),
                ignore: or(&for_programs.program.ignore, own.ignore),
            },
            folder: self.folder,
        }
    }
}
