//! What a workload may do, in whichever world runs it.
//!
//! Roles share only words and object handles. They use no pointers, atomics, statics, clocks or
//! values with `Drop`, so a world can see every interaction and can abandon a role at any point.

mod custom_lock;
mod function;
mod life;
mod object;
mod violation;

use core::hash::Hash;

pub use custom_lock::{Conventions, LARGEST_LOCK, MOST_INIT_ARGUMENTS, STRICTEST_ALIGNMENT, Shape, Success};
pub use function::{Arg, Deadline, Errno, Function};
pub use life::{Ending, Handler, TlsLibrary};
pub use object::{Object, ObjectSpec, Primitive, Storage};
pub use violation::{Kind, Unsupported, Violation};

/// A 64-bit cell that all roles of a round share. It holds zero when the round starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word(pub u32);

/// One thread of a round. Role 0 runs the workload's `round` and spawns the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role(pub u32);

/// The most bytes that a spawned role may capture.
pub const MAX_CAPTURE: usize = 48;

/// One role's view of the place where a workload runs.
pub trait World: Sized + 'static {
    /// Whether this world searches interleavings. Its rounds must then be tiny.
    const SEARCHES: bool;

    /// The value of the workload's parameter number `index` in this round: the position of a
    /// choice, or the number itself.
    fn parameter(&self, index: usize) -> u64;

    /// How many roles the round has, role 0 included.
    fn roles(&self) -> u32;

    /// A number below `choices`. This is a workload's only source of randomness.
    fn choose(&self, choices: u32) -> u32;

    /// Runs a part of the role that passes nothing but its result on to the rest, so it must set no `Cell`.
    /// A search can then take schedules that differ only in there for the same.
    #[inline(always)]
    fn self_contained<R: Hash>(&self, body: impl Fn() -> R) -> R {
        body()
    }

    /// Starts `role`. Only role 0 spawns, and it joins a role before spawning it again.
    fn spawn(&self, role: Role, body: impl FnOnce(&Self) + Copy + Send + 'static);

    /// Calls `pthread_create` for a thread that plays `role`, with `body` as its start routine. Such a role is
    /// never spawned, and its creator joins it, and sees its handlers run, before creating it again.
    fn create(
        &self,
        role: Role,
        id: Object,
        attributes: Arg,
        body: impl FnOnce(&Self) -> Ending + Copy + Send + 'static,
    ) -> Errno;

    /// Says what `Arg::Handler` runs on this role's thread. It may do all that the role may.
    fn set_handler(&self, handler: Handler<Self>);

    /// Runs `body` with the room that `Function::CleanupPush` needs, on this created role's own stack.
    fn with_cleanup_buffer(&self, body: impl FnOnce(Arg));

    /// Declares that a created role's thread has been joined, whose body a cancellation may have cut short.
    fn forget(&self, _role: Role) {}

    /// Calls `exit` in role 0 of a workload that `needs_own_process`. Once the process has ended, `epilogue`
    /// gets its status, and can still read the words and the objects on the roles' stacks.
    fn exit(&self, status: u8, epilogue: fn(&Self, u8)) -> !;

    /// Waits for the body of `role` to return.
    fn join(&self, role: Role);

    /// Waits until `role` is blocked inside a library call, and says whether it is. Gives up if the
    /// role ends, waits on a word, or spins.
    fn wait_asleep(&self, role: Role) -> bool;

    /// Stops `role` wherever it is, as a signal handler that waits would, and says whether that is
    /// inside a library call. A role that has signals blocked is left running.
    fn suspend(&self, role: Role) -> bool;

    /// Lets a suspended role go on.
    fn resume(&self, role: Role);

    /// Lets other roles run, after an attempt that cannot succeed until one of them has.
    fn back_off(&self);

    /// Reads a word. This, `store`, `add` and `wait_until` are full fences, so a role may conclude from
    /// them that one call came before another.
    fn load(&self, word: Word) -> u64;

    /// Writes a word.
    fn store(&self, word: Word, value: u64);

    /// Adds to a word, wrapping, and returns what it held before.
    fn add(&self, word: Word, amount: i64) -> u64;

    /// As `add`, but it need order nothing else. It can show only that two roles were somewhere at once.
    #[inline(always)]
    fn count(&self, word: Word, amount: i64) -> u64 {
        self.add(word, amount)
    }

    /// Waits until the word satisfies `ready`, and returns that value. Once true, `ready` must stay
    /// true until the caller acts.
    fn wait_until(&self, word: Word, ready: impl Fn(u64) -> bool + Copy + 'static) -> u64;

    /// Reads a word that a tested lock protects. It adds no fence that could hide a missing one.
    fn load_protected(&self, word: Word) -> u64 {
        self.load(word)
    }

    /// Writes a word that a tested lock protects. Nobody may `wait_until` on such a word.
    fn store_protected(&self, word: Word, value: u64) {
        self.store(word, value);
    }

    /// Calls the library. A failure gives the error number, also for functions that report through
    /// `errno`; an absent function gives `ENOSYS`.
    fn call(&self, function: Function, args: &[Arg]) -> Errno;

    /// As `call`, for a call after which another role may destroy its first object, perhaps
    /// before the call has returned. This is the call that stress aims at.
    fn releasing_call(&self, function: Function, args: &[Arg]) -> Errno {
        self.call(function, args)
    }

    /// Calls a function that returns a pointer, a count or nothing.
    fn call_for_value(&self, function: Function, args: &[Arg]) -> i64;

    /// Calls `pthread_once`. The routine runs on this role, and may use words but not the library.
    fn once(&self, control: Object, routine: &dyn Fn()) -> Errno;

    /// Forks a child that does nothing but exit, and says whether there was room for one.
    fn fork(&self) -> bool;

    /// Forks a child that plays the last role: it runs `body`, and exits. Says whether there was room for one.
    /// Only role 0 forks, in a workload whose `Processes` have a child, and it ends each before the next.
    fn fork_child(&self, _body: impl FnOnce(&Self) + Copy + Send + 'static) -> bool {
        false
    }

    /// Waits until the child has exited and is gone.
    fn join_child(&self) {}

    /// Kills the child wherever it is, and waits until it is gone. Nobody else may be waiting for its words.
    fn kill_child(&self) {}

    /// How often role 0 has called `fork_child` in the life of its process, which may span many rounds.
    fn children_forked(&self) -> u32 {
        0
    }

    /// A fork handler that only notes its number, from 1 to 9.
    fn fork_handler(&self, _number: u8) -> Arg {
        Arg::NULL
    }

    /// The handlers that have run since role 0 last asked, as decimal digits. A child inherits these.
    fn take_handlers_run(&self) -> u64 {
        0
    }

    /// As `with_object`, in memory that all the processes of a round share. Each has it at an address of its
    /// own, except that a child has its parent's. Only role 0 makes such objects.
    fn with_shared_object<R>(&self, primitive: Primitive, body: impl FnOnce(Object) -> R) -> R {
        self.with_object(ObjectSpec { primitive, storage: Storage::Protected, kernel_visible: true }, body)
    }

    /// Runs `body` with fresh memory for an object. Afterwards it waits for releasing calls on the
    /// object to return, and checks the memory.
    fn with_object<R>(&self, spec: ObjectSpec, body: impl FnOnce(Object) -> R) -> R;

    /// Takes memory for an object from the library's `malloc`. Any role may `discard` it.
    fn allocate(&self, primitive: Primitive, padding: u32) -> Object;

    /// Ends an allocated object as `with_object` does, and frees it.
    fn discard(&self, object: Object);

    /// Declares that the object's destroy call has returned, so its memory belongs to the program
    /// again. From here on, an access by a call that began earlier is late. If another role is still
    /// inside a releasing call on it, the round has reached its race.
    fn retire(&self, object: Object);

    /// Reads the 16-bit lane at `offset` of a live object.
    fn peek(&self, object: Object, offset: u32) -> u16;

    /// Writes the 16-bit lane at `offset` of a live object.
    fn poke(&self, object: Object, offset: u32, value: u16);

    /// Makes a harmless system call, which aborts any transaction that this role is in.
    fn abort_transaction(&self);

    /// Marks where a role is about to race with a releasing call on `object`. A world that cannot pick
    /// thread switches times the role here.
    fn approach(&self, _object: Object) {}

    /// Marks where a short delay makes contention likelier.
    fn linger(&self) {}

    /// In a round that is there to time a lock and not to test it, does that and says so.
    fn time_lock(&self, _lock: Object, _take: Function, _release: Function) -> bool {
        false
    }

    /// Declares that this round did what the workload is for. A cell with no such round cannot pass.
    fn reached(&self);

    /// As `reached`, if the word is not zero. The role learns nothing, so a search need not order this.
    #[inline(always)]
    fn reached_if_set(&self, word: Word) {
        if self.load(word) != 0 {
            self.reached();
        }
    }

    /// Counts one occurrence of the workload's observation number `index`.
    fn observe(&self, index: usize);

    /// Ends the round with a finding.
    fn report(&self, violation: Violation) -> !;
}
