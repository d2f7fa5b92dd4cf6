//! Roles that are processes: forking them, and seeing to it that none outlives the harness.
//!
//! What roles share with each other, the `Team` and its `Thread`s, is then in shared memory. Everything
//! else that a body needs is at the same address in each process, since all are forks of one.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::shared_page::Activity;
use crate::team::{self, Team};
use crate::thread::Thread;
use crate::workloads::{self, Processes};
use crate::world::Function;
use crate::{aliases, leader, library, shared_page, sys};

/// The role of the worker's first thread, if it has one.
static LEADER: AtomicPtr<Thread> = AtomicPtr::new(core::ptr::null_mut());
/// The role of the last process to be forked. In that process it stays so, from within `fork` on.
static NEWCOMER: AtomicPtr<Thread> = AtomicPtr::new(core::ptr::null_mut());

pub static CHILDREN_FORKED: AtomicU32 = AtomicU32::new(0);
pub static HANDLERS_RUN: AtomicU64 = AtomicU64::new(0);

pub fn of_workload() -> Processes {
    crate::workload().processes
}

pub fn are_several() -> bool {
    of_workload() != Processes::ONE
}

/// How many roles have a thread or a process from start to end.
pub fn standing_roles() -> u32 {
    shared_page().orders.threads - u32::from(of_workload().has_child)
}

/// Replaces fresh memory by some that a fork does not copy, if there is to be any fork.
///
/// # Safety
/// As for `sys::unmap`.
pub unsafe fn share(start: usize, length: usize) {
    if are_several() {
        // SAFETY: the caller vouches for the range.
        unsafe { sys::share(start, length, None) };
    }
}

/// The caller's role, if it is the first thread of its process and has one. Its stack does not tell.
pub fn current_role() -> Option<&'static Thread> {
    if !are_several() || sys::thread_id() != sys::process_id() {
        return None;
    }
    let is_worker = sys::process_id() == shared_page().threads[0].pid.load(Relaxed);
    // SAFETY: these are null or point to a `Thread`, and none is ever freed.
    unsafe { if is_worker { &LEADER } else { &NEWCOMER }.load(Relaxed).as_ref() }
}

/// Forks a process for each standing role but the first, and plays that one.
pub fn run_rounds(team: &'static Team) {
    let leader = team.thread(0);
    team::take_up(leader);
    LEADER.store(core::ptr::from_ref(leader).cast_mut(), Relaxed);
    for other in (1..standing_roles()).map(|role| team.thread(role)) {
        let has_forked = fork(leader, other, || {
            aliases::map(other.role);
            other.serve()
        });
        if !has_forked {
            let count = other.role;
            sys::complain(format_args!("the worker could start only {count} processes; try fewer --threads"));
        }
        leader.wait_until_idle(other);
    }
    aliases::map(0);
    leader::run_rounds(leader, workloads::round::<Thread>(shared_page().orders.workload as usize));
}

pub fn fork_child(parent: &Thread, body: impl FnOnce(&Thread)) -> bool {
    let child = child_of(parent);
    CHILDREN_FORKED.fetch_add(1, Relaxed);
    fork(parent, child, || {
        child.begin_sent();
        body(child);
        child.status.may_end.store(true, SeqCst);
        child.status.set_activity(Activity::Waiting);
        child.finish_body();
    })
}

pub fn join_child(parent: &Thread) {
    // The watchdog can see that this wait is for good, and not that the next one is.
    parent.wait_until_idle(child_of(parent));
    collect_child(parent, sys::collect_child);
}

pub fn kill_child(parent: &Thread) {
    child_of(parent).status.may_end.store(true, SeqCst);
    collect_child(parent, sys::dispose_of_child);
}

fn child_of(parent: &Thread) -> &'static Thread {
    assert!(parent.role == 0 && of_workload().has_child);
    parent.team.thread(parent.team.roles - 1)
}

fn collect_child(parent: &Thread, collect: fn(u32)) {
    let child = child_of(parent);
    collect(child.status.pid.load(Relaxed));
    [&child.status.tid, &child.status.pid].iter().for_each(|id| id.store(0, SeqCst));
    child.status.may_end.store(false, SeqCst);
    child.finish_body();
}

/// Has a new process take up `newcomer`'s role, `run`, and exit. It counts as having been sent a body.
fn fork(parent: &Thread, newcomer: &'static Thread, run: impl FnOnce()) -> bool {
    let Some(fork) = library::entry(Function::Fork) else { return false };
    let parent_pid = sys::process_id();
    NEWCOMER.store(core::ptr::from_ref(newcomer).cast_mut(), Relaxed);
    newcomer.send(|_| {});
    [parent, newcomer]
        .iter()
        .for_each(|thread| thread.status.set_activity(Activity::Calling(Function::Fork)));
    // Before 2.28, glibc's takes stack for each handler in a list that a race can make endless.
    // SAFETY: it takes no arguments.
    let pid = sys::with_signal_stack(|| unsafe { fork(0, 0, 0, 0) }) as i32;
    if pid == 0 {
        sys::die_with(parent_pid);
        team::take_up(newcomer);
        newcomer.status.set_activity(Activity::Working);
        run();
        sys::exit(0);
    } else if pid > 0 {
        // It may never get out of `fork`, and so never do any of that.
        sys::kill_when_output_closes(pid as u32);
        [&newcomer.status.pid, &newcomer.status.tid].iter().for_each(|id| id.store(pid as u32, SeqCst));
    } else {
        newcomer.finish_body();
    }
    parent.status.set_activity(Activity::Working);
    parent.conclude(Function::Fork, Some(0));
    pid > 0
}

/// The address of the handler with a number from 1 to 9.
pub fn fork_handler(number: u8) -> usize {
    extern "C" fn handler<const NUMBER: u64>() {
        HANDLERS_RUN.store(HANDLERS_RUN.load(Relaxed).wrapping_mul(10).wrapping_add(NUMBER), Relaxed);
    }
    const HANDLERS: [[extern "C" fn(); 3]; 3] = [
        [handler::<1>, handler::<2>, handler::<3>],
        [handler::<4>, handler::<5>, handler::<6>],
        [handler::<7>, handler::<8>, handler::<9>],
    ];
    HANDLERS.as_flattened()[usize::from(number) - 1] as usize
}
