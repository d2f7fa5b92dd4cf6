//! The world as a role sees it: every operation suspends the role with a request.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::coroutine::{Coroutine, Suspender};
use super::objects::MARGIN;
use crate::emulator::kernel::{HarnessEntry, Machine};
use crate::workloads::Round;
use crate::world::{
    Arg, Ending, Errno, Function, Handler, Kind, Object, ObjectSpec, Primitive, Role, Shape, Storage,
    Violation, Word, World,
};

pub const MAX_ARGUMENTS: usize = 6;
pub const MAX_PARAMETERS: usize = 8;

/// The reply that has a role run its routine. No call that takes one returns this.
pub const RUN_ROUTINE: u64 = u64::MAX;
/// The same for its handler, which no call returns.
pub const RUN_HANDLER: u64 = u64::MAX - 1;

/// What a role runs.
pub type Body = Box<dyn Fn(&Explored)>;

/// The arguments of a call, which stay on the stack of the role while it is suspended.
#[derive(Clone, Copy)]
pub struct Arguments(*const [Arg]);

impl Arguments {
    /// # Safety
    /// The role must still be suspended in the request that these came with.
    pub unsafe fn get(&self) -> &[Arg] {
        // SAFETY: the role's frame, which borrows them, is then still there.
        unsafe { &*self.0 }
    }
}

/// A test of a word's value, which stays on the stack of the role while it is suspended.
#[derive(Clone, Copy)]
pub struct Condition(*const dyn Fn(u64) -> bool);

impl Condition {
    /// # Safety
    /// The role must still be suspended in the request that this came with.
    pub unsafe fn holds(self, value: u64) -> bool {
        // SAFETY: the role's frame, which owns the closure, is then still there.
        unsafe { (*self.0)(value) }
    }
}

/// An operation that other threads can see or must wait for, so that a switch can come before it.
#[derive(Clone, Copy)]
pub enum RoleAction {
    Load(Word),
    ReachedIfSet(Word),
    Store(Word, u64),
    Add(Word, i64),
    Count(Word, i64),
    /// With the value, if it is a store.
    Protected(Word, Option<u64>),
    WaitUntil(Word, Condition),
    Peek(u64),
    Poke(u64, u16),
    Retire(Object),
    /// Waits for releasing calls on the object, and stops watching it. The reply is its block.
    Release(Object),
    Join(Role),
    WaitAsleep(Role),
    Suspend(Role),
    Resume(Role),
    BackOff,
}

/// A role's request about a thread's life.
pub enum LifeRequest {
    /// The next thread that starts for this role is to run the body.
    Expect(Role, Body),
    /// None will start after all.
    Forget(Role),
    /// The start routine is over.
    End(Ending),
    CleanupBuffer,
    HandlerArgument,
    LeaveHandler,
}

pub enum ProcessRequest {
    /// The child of this role's next `fork` is to run this.
    ExpectChild(Body),
    /// This role's next `_exit` is no fault.
    ExpectExit,
    /// As `Request::Track`, in the page that every process has an alias of.
    Track(Primitive),
    ChildrenForked,
    TakeHandlersRun,
    ChildId,
}

pub enum Request {
    Act(RoleAction),
    Call {
        function: Function,
        arguments: Arguments,
        is_releasing: bool,
    },
    /// Goes on with the call whose routine has just run.
    LeaveRoutine,
    Life(LifeRequest),
    Choose(u32),
    /// The reply stands for all that the role has seen.
    Mark,
    /// This stands for all that still matters of it.
    Forget(u64),
    Spawn(Role, Body),
    /// Starts watching an object, in a block from `malloc` or else in the role's own page.
    Track {
        primitive: Primitive,
        block: Option<(u64, u32)>,
    },
    Process(ProcessRequest),
    AbortTransaction,
    Reached,
    Observe(usize),
    Report(Box<Violation>),
    Finish(Round),
}

/// What is the same for every role of a round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scenario {
    pub parameters: [u64; MAX_PARAMETERS],
    pub roles: u32,
    pub mutex_size: u32,
    pub custom_lock: Shape,
    /// How many rounds the schedule runs in a row.
    pub rounds: u32,
    /// Whether it has the architecture's memory model.
    pub is_weak: bool,
    /// Whether an AArch64 CPU has announced LSE atomics.
    pub has_lse: bool,
}

pub struct Explored {
    suspender: Suspender<Request>,
    scenario: Scenario,
    handler: Cell<Option<Handler<Self>>>,
}

/// One role's coroutine.
pub struct RoleCoroutine {
    // The coroutine borrows the body, so it has to be dropped first.
    coroutine: Coroutine<Request>,
    body: Option<Body>,
}

impl RoleCoroutine {
    pub fn new() -> Self {
        Self { coroutine: Coroutine::new(), body: None }
    }

    pub fn lead(&mut self, scenario: Scenario, round: fn(&Explored) -> Round) {
        // SAFETY: the `World` contract forbids roles to hold values with `Drop`.
        unsafe {
            self.coroutine.start(move |suspender| Request::Finish(round(&Explored::new(suspender, scenario))))
        };
    }

    pub fn follow(&mut self, scenario: Scenario, body: Body) {
        // The old run may be suspended inside the old body, and on POWER it ends by unwinding through it.
        self.coroutine.abandon();
        let borrowed: *const dyn Fn(&Explored) = &raw const **self.body.insert(body);
        // SAFETY: the `World` contract forbids roles to hold values with `Drop`. The body stays in its
        // box until this run has been abandoned: by the next `follow`, or by the coroutine's drop.
        unsafe {
            self.coroutine.start(move |suspender| {
                (*borrowed)(&Explored::new(suspender, scenario));
                Request::Finish(Ok(()))
            });
        }
    }

    #[inline]
    pub fn resume(&mut self, reply: u64) -> Request {
        self.coroutine.resume(reply)
    }
}

impl Explored {
    fn new(suspender: Suspender<Request>, scenario: Scenario) -> Self {
        Self { suspender, scenario, handler: Cell::new(None) }
    }

    fn ask(&self, request: Request) -> u64 {
        self.suspender.suspend(request)
    }

    fn act(&self, action: RoleAction) -> u64 {
        self.ask(Request::Act(action))
    }

    fn invoke(&self, function: Function, args: &[Arg], is_releasing: bool) -> u64 {
        self.ask_of_library(Request::Call { function, arguments: Arguments(args), is_releasing })
    }

    /// As `ask`, for a request that runs guest code, which may call the handler.
    #[inline(always)]
    fn ask_of_library(&self, request: Request) -> u64 {
        let mut reply = self.ask(request);
        while reply == RUN_HANDLER {
            let handler = self.handler.get().unwrap_or(|world, _| world.report(Violation::STRAY_HANDLER));
            handler(self, self.ask(Request::Life(LifeRequest::HandlerArgument)));
            reply = self.ask(Request::Life(LifeRequest::LeaveHandler));
        }
        reply
    }
}

impl World for Explored {
    const SEARCHES: bool = true;

    fn parameter(&self, index: usize) -> u64 {
        self.scenario.parameters[index]
    }

    fn roles(&self) -> u32 {
        self.scenario.roles
    }

    fn choose(&self, choices: u32) -> u32 {
        self.ask(Request::Choose(choices)) as u32
    }

    fn self_contained<R: Hash>(&self, body: impl Fn() -> R) -> R {
        let mark = self.ask(Request::Mark);
        let result = body();
        self.ask(Request::Forget(FxBuildHasher.hash_one((mark, &result))));
        result
    }

    fn spawn(&self, role: Role, body: impl FnOnce(&Self) + Copy + Send + 'static) {
        self.ask(Request::Spawn(role, Box::new(move |world| body(world))));
    }

    fn create(
        &self,
        role: Role,
        id: Object,
        attributes: Arg,
        body: impl FnOnce(&Self) -> Ending + Copy + Send + 'static,
    ) -> Errno {
        let life = move |world: &Self| {
            world.ask_of_library(Request::Life(LifeRequest::End(body(world))));
            world.report(Violation::returned(Function::ThreadExit))
        };
        self.ask(Request::Life(LifeRequest::Expect(role, Box::new(life))));
        let start = Arg::Int(HarnessEntry::ThreadStart.address() as i64);
        let result =
            self.call(Function::ThreadCreate, &[id.into(), attributes, start, Arg::Int(role.0.into())]);
        if result != Errno::OK {
            self.ask(Request::Life(LifeRequest::Forget(role)));
        }
        result
    }

    fn set_handler(&self, handler: fn(&Self, u64)) {
        self.handler.set(Some(handler));
    }

    fn with_cleanup_buffer(&self, body: impl FnOnce(Arg)) {
        body(Arg::Int(self.ask(Request::Life(LifeRequest::CleanupBuffer)) as i64));
    }

    fn exit(&self, status: u8, epilogue: fn(&Self, u8)) -> ! {
        epilogue(self, self.invoke(Function::Exit, &[Arg::Int(status.into())], false) as u8);
        self.ask(Request::Finish(Ok(())));
        unreachable!("a role that has finished is never resumed")
    }

    fn join(&self, role: Role) {
        self.act(RoleAction::Join(role));
    }

    fn wait_asleep(&self, role: Role) -> bool {
        self.act(RoleAction::WaitAsleep(role)) != 0
    }

    fn suspend(&self, role: Role) -> bool {
        self.act(RoleAction::Suspend(role)) != 0
    }

    fn resume(&self, role: Role) {
        self.act(RoleAction::Resume(role));
    }

    fn back_off(&self) {
        self.act(RoleAction::BackOff);
    }

    fn load(&self, word: Word) -> u64 {
        self.act(RoleAction::Load(word))
    }

    fn store(&self, word: Word, value: u64) {
        self.act(RoleAction::Store(word, value));
    }

    fn add(&self, word: Word, amount: i64) -> u64 {
        self.act(RoleAction::Add(word, amount))
    }

    fn count(&self, word: Word, amount: i64) -> u64 {
        self.act(RoleAction::Count(word, amount))
    }

    fn load_protected(&self, word: Word) -> u64 {
        self.act(RoleAction::Protected(word, None))
    }

    fn store_protected(&self, word: Word, value: u64) {
        self.act(RoleAction::Protected(word, Some(value)));
    }

    fn wait_until(&self, word: Word, ready: impl Fn(u64) -> bool + Copy + 'static) -> u64 {
        self.act(RoleAction::WaitUntil(word, Condition(&raw const ready)))
    }

    fn call(&self, function: Function, args: &[Arg]) -> Errno {
        Errno(self.invoke(function, args, false) as i32)
    }

    fn releasing_call(&self, function: Function, args: &[Arg]) -> Errno {
        Errno(self.invoke(function, args, true) as i32)
    }

    fn call_for_value(&self, function: Function, args: &[Arg]) -> i64 {
        self.invoke(function, args, false) as i64
    }

    fn once(&self, control: Object, routine: &dyn Fn()) -> Errno {
        let mut reply = self.invoke(Function::Once, &[control.into(), Arg::Routine], false);
        while reply == RUN_ROUTINE {
            routine();
            reply = self.ask(Request::LeaveRoutine);
        }
        Errno(reply as i32)
    }

    fn fork(&self) -> bool {
        self.call(Function::Fork, &[]).0 > 0
    }

    fn fork_child(&self, body: impl FnOnce(&Self) + Copy + Send + 'static) -> bool {
        self.ask(Request::Process(ProcessRequest::ExpectChild(Box::new(move |world| {
            body(world);
            world.ask(Request::Process(ProcessRequest::ExpectExit));
            world.call(Function::ExitProcess, &[Arg::NULL]);
        }))));
        self.fork()
    }

    fn join_child(&self) {
        self.join(Role(self.roles() - 1));
    }

    fn kill_child(&self) {
        let child = self.ask(Request::Process(ProcessRequest::ChildId));
        self.call(Function::Kill, &[Arg::Int(child as i64), Arg::Int(libc::SIGKILL.into())]);
    }

    fn children_forked(&self) -> u32 {
        self.ask(Request::Process(ProcessRequest::ChildrenForked)) as u32
    }

    fn fork_handler(&self, number: u8) -> Arg {
        Arg::Int(Machine::marker(number) as i64)
    }

    fn take_handlers_run(&self) -> u64 {
        self.ask(Request::Process(ProcessRequest::TakeHandlersRun))
    }

    fn with_shared_object<R>(&self, primitive: Primitive, body: impl FnOnce(Object) -> R) -> R {
        let object = Object(self.ask(Request::Process(ProcessRequest::Track(primitive))));
        let result = body(object);
        self.act(RoleAction::Release(object));
        result
    }

    /// Every access is checked here, so the storages that exist to trap one need no mapping of their own.
    fn with_object<R>(&self, spec: ObjectSpec, body: impl FnOnce(Object) -> R) -> R {
        let on_heap = spec.storage == Storage::Heap;
        let object = match on_heap {
            true => self.allocate(spec.primitive, 0),
            false => Object(self.ask(Request::Track { primitive: spec.primitive, block: None })),
        };
        let result = body(object);
        if on_heap {
            self.discard(object);
        } else {
            self.act(RoleAction::Release(object));
        }
        result
    }

    fn allocate(&self, primitive: Primitive, padding: u32) -> Object {
        let footprint = self.scenario.custom_lock.footprint(primitive, self.scenario.mutex_size);
        let size = 2 * MARGIN + u64::from(footprint.size + footprint.alignment - 1) + u64::from(padding);
        let block = self.invoke(Function::Malloc, &[Arg::Int(size as i64)], false);
        if block == 0 {
            let complaint = "refused a small block";
            self.report(Violation {
                kind: Kind::WrongResult,
                function: Function::Malloc,
                complaint,
                expected: 1,
                observed: 0,
            });
        }
        Object(self.ask(Request::Track { primitive, block: Some((block, padding)) }))
    }

    fn discard(&self, object: Object) {
        let block = self.act(RoleAction::Release(object));
        self.invoke(Function::Free, &[Arg::Int(block as i64)], false);
    }

    fn retire(&self, object: Object) {
        self.act(RoleAction::Retire(object));
    }

    fn peek(&self, object: Object, offset: u32) -> u16 {
        self.act(RoleAction::Peek(object.0 + u64::from(offset))) as u16
    }

    fn poke(&self, object: Object, offset: u32, value: u16) {
        self.act(RoleAction::Poke(object.0 + u64::from(offset), value));
    }

    fn abort_transaction(&self) {
        self.ask(Request::AbortTransaction);
    }

    fn reached(&self) {
        self.ask(Request::Reached);
    }

    fn reached_if_set(&self, word: Word) {
        self.act(RoleAction::ReachedIfSet(word));
    }

    fn observe(&self, index: usize) {
        self.ask(Request::Observe(index));
    }

    fn report(&self, violation: Violation) -> ! {
        self.ask(Request::Report(Box::new(violation)));
        unreachable!("a role that has reported is never resumed")
    }
}
