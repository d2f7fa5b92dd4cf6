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
    ],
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
    threads: Threads { least: 3, stressed: 3, searched: 3, teams: Teams::One },
    words: |_| 5,
    role_name: |role, roles| if role + 1 == roles { "loader" } else { creators::role_name(role, roles - 1) },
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

const STAGE: Word = Word(1);
const CHANGING: u64 = 1;
const CHANGED: u64 = 2;
/// The indices of the library that stays, and of the one that the loader opens.
const RESIDENT: Word = Word(2);
const NEWCOMER: Word = Word(3);
const NEWCOMER_HANDLE: Word = Word(4);

/// How many threads a creator may go through while it waits for the change.
const MOST_THREADS: u32 = 16;

pub fn round<W: World>(world: &W) -> Round {
    // glibc's `M_PERTURB`. Freed memory is then overwritten, so that a late read of it shows.
    world.call(Function::Mallopt, &[Arg::Int(-6), Arg::Int(0x11)]);
    let change = chosen(world, 0, Change::ALL);
    let resident = open(world, TlsLibrary::First, RESIDENT)?;
    let leaver = match change {
        Change::Close | Change::Replace => load(world, TlsLibrary::Second)?,
        Change::Open => 0,
    };
    let loader = Role(world.roles() - 1);
    world.spawn(loader, move |world| {
        world.store(STAGE, CHANGING);
        dawdle(world, 1024);
        close(world, leaver);
        let opened = newcomer(world).map_or(Ok(0), |library| open(world, library, NEWCOMER));
        pass_on(world, opened.map(|handle| world.store(NEWCOMER_HANDLE, handle as u64)));
        world.store(STAGE, CHANGED);
    });
    let outcome = creators::in_each(world, (world.roles() - 1) / 2, churn);
    world.join(loader);
    close(world, world.load(NEWCOMER_HANDLE) as i64);
    close(world, resident);
    outcome.and(passed_on(world))
}

/// The last thread stays until the change is over.
fn churn<W: World>(world: &W, creator: Creator) -> Round {
    // A search finds its own moment.
    if !W::SEARCHES {
        world.wait_until(STAGE, |stage| stage >= CHANGING);
    }
    // A static variable is most at risk in a thread whose stack is new, as only the first one's is.
    let most = if newcomer(world) == Some(TlsLibrary::Static) { 0 } else { MOST_THREADS / creator.count };
    for later in (0..=world.choose(most + 1)).rev() {
        let before = world.load(STAGE);
        let thread =
            Pthread::playing(world, creator.child(), Arg::NULL, move |world| routine(world, later == 0))?;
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

fn routine<W: World>(world: &W, stays: bool) -> Ending {
    use_variable(world, RESIDENT, TlsLibrary::First);
    if stays {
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
        0 => Err(Unsupported { function: Function::Dlopen, error: Errno::NOT_SUPPORTED }),
        handle => Ok(handle),
    }
}

/// As `load`, and leaves the address of the library's index in a word.
fn open<W: World>(world: &W, library: TlsLibrary, index: Word) -> Result<i64, Unsupported> {
    let handle = load(world, library)?;
    let name = TlsLibrary::INDEX.bytes().rfold(0, |name, byte| name << 8 | u64::from(byte));
    match with_variable(world, Some(name), |name| {
        world.call_for_value(Function::Dlsym, &[Arg::Int(handle), name.into()])
    }) {
        0 => world.report(Violation::wrong(Function::Dlsym, "did not find a symbol that its library has")),
        address => world.store(index, address as u64),
    }
    Ok(handle)
}

/// Zero is no library.
fn close<W: World>(world: &W, handle: i64) {
    if handle != 0 {
        must(world, Function::Dlclose, &[Arg::Int(handle)]);
    }
}
