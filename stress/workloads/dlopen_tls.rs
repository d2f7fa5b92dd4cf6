//! glibc bugs 19329 and 27111: `pthread_create` goes through the libraries that have thread-local storage while
//! `dlopen` adds one, or `dlclose` frees one.
//!
//! All three functions are thread-safe. A library's variable is used only between the return of its `dlopen` and
//! the call of its `dlclose`, just as compiled code would, and must start with its initial value in every thread.

use super::calls::{chosen, dawdle, must};
use super::creators::{self, Creator, pass_on, passed_on};
use super::pthread::Pthread;
use super::variable::{value_of, with_variable};
use super::{Group, Parameter, Round, Teams, Threads, Workload};
use crate::world::{Arg, Ending, Errno, Function, Role, TlsLibrary, Unsupported, Violation, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "dlopen-tls",
    groups: &[Group::Regressions, Group::Thread],
    summary: "loads and unloads thread-local storage while threads are created (glibc bugs 19329 and 27111)",
    race: "a thread was created while a library was being loaded or unloaded",
    parameters: &[
        Parameter::choice("change", "what the loader does meanwhile", Change::NAMES),
        Parameter::switch("static", "1 opens a library of the initial-exec model (LR-5)"),
        Parameter::choice("hold", "whom a signal handler holds during the change", &["nobody", "creator"]),
    ],
    observations: &["dlopen failed, so the round was not counted"],
    tests: &[
        Function::Dlopen,
        Function::Dlclose,
        Function::Dlsym,
        Function::TlsGetAddr,
        Function::Memcpy,
        Function::ThreadCreate,
        Function::ThreadJoin,
    ],
    needs_own_process: true,
    threads: Threads { least: 4, stressed: 4, searched: 4, teams: Teams::One },
    words: |_| 4,
    role_name: |role, roles| match roles - role {
        1 => "loader",
        2 => "holder",
        _ => creators::role_name(role, roles - 2),
    },
    ..Workload::DEFAULTS
};

numbered! {
    pub enum Change {
        Open = "open",
        Close = "close",
        /// The new library gets the closed one's number.
        Replace = "replace",
    }
}

/// The library that the loader opens, if any.
fn newcomer<W: World>(world: &W) -> Option<TlsLibrary> {
    let library = chosen(world, 1, &[TlsLibrary::Third, TlsLibrary::Static]);
    (chosen(world, 0, Change::ALL) != Change::Close).then_some(library)
}

fn holds<W: World>(world: &W) -> bool {
    chosen(world, 2, &[false, true])
}

const STAGE: Word = Word(1);
const CHANGING: u64 = 1;
const CHANGED: u64 = 2;
/// The indices of the library that stays, and of the one that the loader opens.
const RESIDENT: Word = Word(2);
const NEWCOMER: Word = Word(3);

/// How many threads the creators may go through while they wait for the change.
const MOST_THREADS: u32 = 12;

pub fn round<W: World>(world: &W) -> Round {
    // glibc's `M_PERTURB`. Freed memory is then overwritten, so that a late read of it shows.
    world.call(Function::Mallopt, &[Arg::Int(-6), Arg::Int(0x11)]);
    open(world, TlsLibrary::First, RESIDENT)?;
    // A variable's first use takes glibc's loader lock, and would keep a new thread out of the race.
    world.call_for_value(Function::TlsGetAddr, &[Arg::Int(world.load(RESIDENT) as i64)]);
    let leaver = match chosen(world, 0, Change::ALL) {
        Change::Close | Change::Replace => Some(load(world, TlsLibrary::Second)?),
        Change::Open => None,
    };
    let [holder, loader] = [2, 1].map(|from_end| Role(world.roles() - from_end));
    world.spawn(loader, move |world| pass_on(world, change(world, leaver)));
    if holds(world) {
        world.spawn(holder, move |world| hold_creator(world, loader));
    }
    let outcome = creators::in_each(world, (world.roles() - 2) / 2, churn);
    [holder, loader].into_iter().for_each(|role| world.join(role));
    outcome.and(passed_on(world))
}

fn change<W: World>(world: &W, leaver: Option<i64>) -> Round {
    if holds(world) {
        world.wait_until(STAGE, |stage| stage == CHANGING);
    } else {
        world.store(STAGE, CHANGING);
        dawdle(world, 1024);
    }
    leaver.inspect(|handle| must(world, Function::Dlclose, &[Arg::Int(*handle)]));
    let opened = newcomer(world).map_or(Ok(()), |library| open(world, library, NEWCOMER));
    world.store(STAGE, CHANGED);
    opened
}

/// Has the whole change happen at one instruction of role 0's, unless the loader needs a lock that it holds.
fn hold_creator<W: World>(world: &W, loader: Role) {
    let let_others_run =
        |turns| (0..turns).take_while(|_| world.load(STAGE) != CHANGED).for_each(|_| world.back_off());
    if W::SEARCHES {
        let_others_run(world.choose(16));
    }
    dawdle(world, 2048);
    world.suspend(Role(0));
    world.store(STAGE, CHANGING);
    if W::SEARCHES {
        let_others_run(64);
    } else {
        world.wait_asleep(loader);
    }
    world.resume(Role(0));
}

/// The last thread stays until the change is over. With a hold it is the only one, and so has a new stack.
fn churn<W: World>(world: &W, creator: Creator) -> Round {
    // A search finds its own moment.
    if !W::SEARCHES && !holds(world) {
        world.wait_until(STAGE, |stage| stage >= CHANGING);
    }
    let most = if holds(world) { 0 } else { (MOST_THREADS >> world.choose(2)) / creator.count };
    for later in (0..=most).rev() {
        let before = world.load(STAGE);
        let thread = Pthread::playing(world, creator.child(), Arg::NULL, move |world| routine(world, later))?;
        if before != CHANGED && world.load(STAGE) >= CHANGING {
            world.reached();
        }
        thread.join(world);
        world.join(creator.child());
        if before == CHANGED {
            break;
        }
    }
    Ok(())
}

/// `later` is how many threads are to follow. Most end at once, which leaves more of the time to `pthread_create`.
fn routine<W: World>(world: &W, later: u32) -> Ending {
    if later % 4 == 1 || holds(world) {
        use_variable(world, RESIDENT, TlsLibrary::First);
    }
    if later == 0 {
        world.wait_until(STAGE, |stage| stage == CHANGED);
    }
    if let Some(library) = newcomer(world) {
        use_variable(world, NEWCOMER, library);
    }
    Ending::Return(0)
}

/// Does nothing while there is no index. The variable is left changed, in case the next thread gets this one.
fn use_variable<W: World>(world: &W, index: Word, library: TlsLibrary) {
    let index = world.load(index) as i64;
    if index == 0 {
        return;
    }
    let address = Arg::Int(world.call_for_value(Function::TlsGetAddr, &[Arg::Int(index)]));
    with_variable(world, Some(0), |copy| {
        world.call_for_value(Function::Memcpy, &[copy.into(), address, Arg::Int(8)]);
        let (expected, observed) = (library.initial_value() as i64, value_of(world, copy));
        if observed != expected {
            let complaint = "gave a new thread a variable that did not have its initial value";
            world.report(Violation {
                expected,
                observed,
                ..Violation::wrong(Function::TlsGetAddr, complaint)
            });
        }
        world.poke(copy, 0, 1);
        world.call_for_value(Function::Memcpy, &[address, copy.into(), Arg::Int(8)]);
    });
}

fn load<W: World>(world: &W, library: TlsLibrary) -> Result<i64, Unsupported> {
    const RTLD_NOW: Arg = Arg::Int(2);
    match world.call_for_value(Function::Dlopen, &[Arg::Path(library), RTLD_NOW]) {
        0 => {
            world.observe(0);
            Err(Unsupported { function: Function::Dlopen, error: Errno::NOT_SUPPORTED })
        }
        handle => Ok(handle),
    }
}

/// As `load`, and leaves the address of the library's index in a word.
fn open<W: World>(world: &W, library: TlsLibrary, index: Word) -> Round {
    let handle = load(world, library)?;
    let name = TlsLibrary::INDEX.bytes().rfold(0, |name, byte| name << 8 | u64::from(byte));
    match with_variable(world, Some(name), |name| {
        world.call_for_value(Function::Dlsym, &[Arg::Int(handle), name.into()])
    }) {
        0 => world.report(Violation::wrong(Function::Dlsym, "did not find a symbol that its library has")),
        address => world.store(index, address as u64),
    }
    Ok(())
}
