//! A process for each round, for the workloads whose rounds end it or leave it changed.
//!
//! The worker then starts no thread, so its child may do whatever it likes after the fork. The team's memory
//! is shared, and shows the worker what became of the round.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::shared_page::{Activity, Detector, Phase, Report};
use crate::thread::Thread;
use crate::workloads::{self, Round};
use crate::world::{Arg, Errno, Function, Kind, Unsupported, World};
use crate::{library, shared_page, sys, team};

/// How far role 0 has come.
#[derive(Clone, Copy)]
pub enum Stage {
    Running,
    Returned(Round),
    Exiting { epilogue: fn(&Thread, u8) },
}

pub type SharedStage = Cell<Stage>;

pub fn is_wanted() -> bool {
    crate::workload().needs_own_process
}

/// Stands in for the workload's round, on the worker's only thread.
pub fn run(leader: &Thread) -> Round {
    team::renew(leader);
    let worker = sys::process_id();
    // SAFETY: it takes no arguments, and this process has one thread.
    let forked = library::entry(Function::Fork).map_or(-1, |fork| unsafe { fork(0, 0, 0, 0) } as i32);
    match u32::try_from(forked) {
        Ok(0) => {
            sys::die_with(worker);
            shared_page().round_process.store(sys::process_id(), SeqCst);
            team::run_threads();
            sys::exit(0)
        }
        Ok(child) => conclude(leader, sys::await_child(child)),
        Err(_) => Err(Unsupported { function: Function::Fork, error: Errno(sys::errno()) }),
    }
}

/// Role 0 of the child.
pub fn play(thread: &Thread) {
    let round = workloads::round::<Thread>(shared_page().orders.workload as usize);
    thread.team.stage.set(Stage::Returned(round(thread)));
}

pub fn exit(thread: &Thread, status: u8, epilogue: fn(&Thread, u8)) -> ! {
    assert!(is_wanted(), "exits a process that is not the round's own");
    thread.team.stage.set(Stage::Exiting { epilogue });
    thread.call(Function::Exit, &[Arg::Int(status.into())]);
    thread.report(crate::world::Violation::returned(Function::Exit))
}

/// In a child, posts a report and leaves the rest to the worker, which has the child to collect first.
pub fn hand_in(report: &Report) {
    if shared_page().round_process.load(SeqCst) == sys::process_id() {
        shared_page().round_has_reported.store(true, SeqCst);
        shared_page().post(report, true);
        sys::exit(0);
    }
}

/// `ending` is the child's exit status, or the signal that killed it.
fn conclude(leader: &Thread, ending: Result<u8, u8>) -> Round {
    shared_page().round_process.store(0, SeqCst);
    leader.status.tid.store(0, Relaxed);
    if shared_page().round_has_reported.load(SeqCst) {
        crate::finish(Phase::Reported);
    }
    match (ending, leader.team.stage.get()) {
        (Err(signal), _) => sys::complain(format_args!("a round's process was killed by signal {signal}")),
        (Ok(sys::COMPLAINED), _) => sys::exit(sys::COMPLAINED.into()),
        (Ok(0), Stage::Returned(round)) => round,
        (Ok(status), Stage::Exiting { epilogue }) => {
            epilogue(leader, status);
            Ok(())
        }
        (Ok(status), _) => {
            let report = Report::new(Kind::ExitStatus, Detector::Exit, only_call());
            crate::report_and_exit(&leader.with_parameters(Report { observed: status.into(), ..report }))
        }
    }
}

/// Nothing tells which thread has ended a process, so a function is blamed only if no other was under way.
fn only_call() -> Option<Function> {
    let mut calls = team::threads().filter_map(|thread| match thread.status.activity() {
        Activity::Calling(function) => Some(function),
        _ => None,
    });
    calls.next().filter(|first| calls.all(|other| other == *first))
}
