//! Several roles each create a thread and see it to its end, and then another, which may get a used stack.
//!
//! A thread's ID is used only during its life: until the one join or detach, and never by the creator of a
//! detached thread. POSIX then promises that the routine runs once, that living threads have different IDs, and
//! that a join gives the thread's own result.
//!
//! glibc bug 20116 is one fault of this kind: `pthread_create` reads the descriptor of a detached thread that
//! has exited, and whose stack is gone.

use super::calls::{chosen, dawdle, expect, must, set};
use super::creators::{self, Creator};
use super::pthread::{HUGE_STACK, Pthread, with_attributes};
use super::{Group, LeftOut, Parameter, Round, Teams, Threads, Workload};
use crate::world::{Arg, Ending, Errno, Function, Object, Unsupported, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "thread-churn",
    groups: &[Group::Regressions, Group::Thread],
    summary: "creates, joins and detaches threads from several others at once (glibc bug 20116)",
    race: "a thread was created while another creator was at work",
    parameters: &[
        Parameter::choice("end", "what becomes of a creator's first thread", End::NAMES),
        Parameter::choice("attributes", "what that thread is created with", Attributes::NAMES),
    ],
    tests: &[Function::ThreadCreate, Function::ThreadJoin, Function::ThreadDetach, Function::ThreadSelf],
    left_out: Some(LeftOut {
        values: &[(0, &[End::Detach as u64]), (1, &[Attributes::HugeStack as u64])],
        note: "end=detach does not rotate with attributes=huge-stack, which is thread-detach-exiting's race.",
    }),
    threads: Threads { least: 4, stressed: 4, searched: 4, teams: Teams::One },
    words: |roles| FIRST_ID + roles / 2,
    role_name: creators::role_name,
    ..Workload::DEFAULTS
};

numbered! {
    pub enum End {
        Join = "join",
        Tryjoin = "tryjoin",
        Timedjoin = "timedjoin",
        /// It is created detached.
        Detached = "detached",
        Detach = "detach",
        DetachSelf = "detach-self",
    }
}

numbered! {
    pub enum Attributes {
        Default = "default",
        SmallStack = "small-stack",
        HugeStack = "huge-stack",
        /// The library holds the thread back until it has set its scheduling policy.
        Scheduled = "scheduled",
    }
}

/// Whatever thread-local storage fits the stack of a role fits this one.
const SMALL_STACK: i64 = 512 << 10;

/// How many creators have begun and not ended.
const AT_WORK: Word = Word(1);
/// How many have come to each side of their detach.
const BEFORE_DETACH: Word = Word(2);
const AFTER_DETACH: Word = Word(3);
/// For each creator, the ID of its thread while that is in its routine.
const FIRST_ID: u32 = 4;

pub fn round<W: World>(world: &W) -> Round {
    creators::in_each(world, world.roles() / 2, |world, creator| {
        if world.add(AT_WORK, 1) != 0 {
            world.reached();
        }
        let (end, attributes) = (chosen(world, 0, End::ALL), chosen(world, 1, Attributes::ALL));
        let first = live(world, creator, end, attributes, 1);
        let second = live(world, creator, End::Join, Attributes::Default, 2);
        world.add(AT_WORK, -1);
        first.and(second)
    })
}

/// `generation` tells this thread's result from that of an earlier one with the same ID.
fn live<W: World>(world: &W, creator: Creator, end: End, attributes: Attributes, generation: u64) -> Round {
    let create = |attributes| {
        Pthread::playing(world, creator.child(), attributes, move |world| {
            Ending::Return(routine(world, creator, end) + generation)
        })
    };
    let thread = match (attributes, end) {
        (Attributes::Default, _) if end != End::Detached => create(Arg::NULL),
        _ => with_attributes(world, |object| {
            fill_in(world, object, attributes, end).and_then(|()| create(object.into()))
        }),
    };
    dawdle(world, 16);
    let outcome = match end {
        End::Join | End::Tryjoin | End::Timedjoin => {
            thread.and_then(|thread| join(world, thread, end, generation))
        }
        End::Detach => detach(world, creator, thread),
        End::Detached | End::DetachSelf => thread.map(drop),
    };
    world.join(creator.child());
    outcome
}

/// Returns the thread's ID.
fn routine<W: World>(world: &W, creator: Creator, end: End) -> u64 {
    let (own, id_of) = (Pthread::current(world), |creator: Creator| Word(FIRST_ID + creator.number));
    world.store(id_of(creator), own.number());
    if creator.others().any(|other| world.load(id_of(other)) == own.number()) {
        world.report(Violation::wrong(Function::ThreadCreate, "gave two living threads the same ID"));
    }
    if end == End::DetachSelf {
        must(world, Function::ThreadDetach, &[own.id()]);
    }
    dawdle(world, 16);
    world.store(id_of(creator), 0);
    own.number()
}

fn fill_in<W: World>(world: &W, object: Object, attributes: Attributes, end: End) -> Round {
    // `PTHREAD_CREATE_DETACHED` and `PTHREAD_EXPLICIT_SCHED`, in both libraries.
    const DETACHED: i64 = 1;
    const EXPLICIT: i64 = 1;
    let set_to = |function, value| set(world, function, &[object.into(), Arg::Int(value)]);
    if end == End::Detached {
        set_to(Function::ThreadattrSetdetachstate, DETACHED)?;
    }
    match attributes {
        Attributes::Default => Ok(()),
        // POSIX lets a program neither free nor reuse a stack of its own, which only a search can afford.
        Attributes::SmallStack if W::SEARCHES => {
            let [address, size] =
                [world.call_for_value(Function::Malloc, &[Arg::Int(SMALL_STACK)]), SMALL_STACK];
            if address == 0 {
                return Err(Unsupported { function: Function::Malloc, error: Errno::NO_MEMORY });
            }
            set(world, Function::ThreadattrSetstack, &[object.into(), Arg::Int(address), Arg::Int(size)])
        }
        Attributes::SmallStack => set_to(Function::ThreadattrSetstacksize, SMALL_STACK),
        Attributes::HugeStack => set_to(Function::ThreadattrSetstacksize, HUGE_STACK),
        Attributes::Scheduled => set_to(Function::ThreadattrSetinheritsched, EXPLICIT),
    }
}

fn join<W: World>(world: &W, thread: Pthread, end: End, generation: u64) -> Round {
    let (function, not_yet) = match end {
        End::Tryjoin => (Function::ThreadTryjoin, Some(Errno::BUSY)),
        End::Timedjoin => (Function::ThreadTimedjoin, Some(Errno::TIMED_OUT)),
        _ => (Function::ThreadJoin, None),
    };
    loop {
        match thread.try_join(world, function, thread.number() + generation) {
            error @ Errno::NO_SUCH_FUNCTION => {
                thread.join(world);
                return Err(Unsupported { function, error });
            }
            error if Some(error) == not_yet => world.back_off(),
            outcome => break expect(world, function, Errno::OK, outcome),
        }
    }
    Ok(())
}

/// No thread is created meanwhile. One that got this one's stack would run into glibc bug 19951, which has its
/// own workload and would hide every other fault here.
fn detach<W: World>(world: &W, creator: Creator, thread: Result<Pthread, Unsupported>) -> Round {
    let meet = |word| {
        world.add(word, 1);
        world.wait_until(word, move |arrived| arrived == u64::from(creator.count));
    };
    meet(BEFORE_DETACH);
    // The thread is then on its way out.
    if world.choose(2) == 1 {
        world.join(creator.child());
    }
    let outcome = thread.map(|thread| must(world, Function::ThreadDetach, &[thread.id()]));
    meet(AFTER_DETACH);
    outcome
}
