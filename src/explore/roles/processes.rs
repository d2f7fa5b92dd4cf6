//! The child that role 0 forks, which plays the last role, and the handlers that its `fork` runs.

use super::boot::RoleThread;
use super::world::ProcessRequest;
use super::{Flow, RoleEvent, RoleSimulation};
use crate::emulator::kernel::{Forking, ThreadId};
use crate::emulator::memory::Memory;
use crate::explore::simulation::{EventKind, Next};

/// What a schedule has done with processes.
#[derive(Default)]
pub struct Forks {
    /// The snapshot's thread for the last role, while a child has its place.
    displaced: Option<(usize, RoleThread)>,
    attempts: u32,
}

impl RoleSimulation {
    fn child_role(&self) -> usize {
        self.subject.scenario.roles as usize - 1
    }

    pub(super) fn answer_about_processes(&mut self, thread: ThreadId, request: ProcessRequest) -> Flow<u64> {
        let (child, task) = (self.child_role(), &mut self.machine.threads[thread].task);
        match request {
            ProcessRequest::ExpectChild(body) => {
                task.forking = Forking::Real;
                self.subject.forks.attempts += 1;
                self.subject.coroutines[child].follow(self.subject.scenario, body);
            }
            ProcessRequest::ExpectExit => task.may_end_process = true,
            ProcessRequest::Track(primitive) => return self.track_in(Memory::ALIASED, primitive, None),
            ProcessRequest::ChildrenForked => return Ok(self.subject.forks.attempts.into()),
            ProcessRequest::TakeHandlersRun => return Ok(std::mem::take(&mut task.markers)),
            ProcessRequest::ChildId => {
                let thread = self.subject.role_threads[child].thread;
                return Ok(self.machine.threads[thread].task.process.pid.into());
            }
        }
        Ok(0)
    }

    /// If a new thread is that of a child, gives it its role. It is still inside its parent's call.
    #[cold]
    pub(super) fn adopt(&mut self, parent: ThreadId, child: ThreadId) {
        let [ours, theirs] = [parent, child].map(|thread| self.machine.threads[thread].task.process);
        let Some(parent_role) = self.role_of(parent).filter(|_| ours != theirs) else { return };
        let (role, threads) = (self.child_role(), &mut self.subject.role_threads);
        self.subject.forks.displaced.get_or_insert((role, threads[role]));
        threads[role] = RoleThread { thread: child, ..threads[parent_role] };
        (self.threads[child].own.role, self.threads[child].own.call) =
            (Some(role), self.threads[parent].own.call);
        self.add_history(child, self.threads[parent].history);
    }

    /// A thread's process has been ended by `caller`, wherever the thread and its role had come to.
    #[cold]
    pub(super) fn end_thread(&mut self, caller: ThreadId, thread: ThreadId) {
        (self.threads[thread].own.call, self.threads[thread].next) = (None, Next::Idle);
        self.note_progress();
        if thread != caller {
            self.note(thread, EventKind::Subject(RoleEvent::Killed));
        }
    }

    /// Goes back to how things were at the snapshot.
    #[inline]
    pub(super) fn forget_forks(&mut self) {
        if let Some((role, thread)) = std::mem::take(&mut self.subject.forks).displaced {
            self.subject.role_threads[role] = thread;
        }
    }
}
