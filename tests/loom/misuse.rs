//! The models refuse an illegal round, without which their silence would show nothing.

use lockrattle::world::Function::{self, *};
use lockrattle::world::{Arg, Primitive, Role, World};

use crate::posix::Library;
use crate::scheduler::Finding;
use crate::search::{Scope, search};
use crate::world::{LoomWorld, Setup};

/// Two roles each make some calls on one object, after the first of `own` has initialised it. Each call gets a
/// mutex as its second argument and a count as its third, and a role that waits has locked that mutex.
#[track_caller]
fn assert_refused(
    primitive: Primitive,
    own: &'static [Function],
    other: &'static [Function],
    misuse: &'static str,
) {
    let round = move |world: &LoomWorld| {
        let (object, mutex) = (world.allocate(primitive, 0), world.allocate(Primitive::Mutex, 0));
        let call = move |world: &LoomWorld, function: &Function| {
            if *function == CondWait {
                world.call(MutexLock, &[mutex.into()]);
            }
            let count = if primitive == Primitive::Barrier { 2 } else { 0 };
            world.call(*function, &[object.into(), mutex.into(), Arg::Int(count)]);
        };
        world.call(MutexInit, &[mutex.into()]);
        call(world, &own[0]);
        world.spawn(Role(1), move |world| other.iter().for_each(|function| call(world, function)));
        own[1..].iter().for_each(|function| call(world, function));
    };
    let setup = Setup { library: Library::Plain, parameters: Vec::new(), words: 0, choices: Vec::new() };
    let counts = search(round, &setup, Scope::EVERY_SCHEDULE_OF_TWO);
    assert!(counts.findings.contains_key(&Finding::Misuse(misuse)), "{counts:?}");
}

#[test]
fn a_destroy_that_races_with_a_user_is_refused() {
    let (held, blocked) =
        ("destroying a lock that is held", "destroying an object that a thread is blocked on");
    assert_refused(Primitive::Mutex, &[MutexInit, MutexDestroy], &[MutexLock, MutexUnlock], held);
    assert_refused(Primitive::Rwlock, &[RwlockInit, RwlockDestroy], &[RwlockRdlock, RwlockReadUnlock], held);
    assert_refused(Primitive::Spin, &[SpinInit, SpinDestroy], &[SpinLock, SpinUnlock], held);
    assert_refused(Primitive::Cond, &[CondInit, CondDestroy], &[CondWait], blocked);
    assert_refused(Primitive::Barrier, &[BarrierInit, BarrierDestroy], &[BarrierWait], blocked);
    let dead = "a call on an object that is not initialised";
    assert_refused(Primitive::Sem, &[SemInit, SemDestroy], &[SemWait], dead);
    assert_refused(Primitive::Sem, &[SemInit, SemDestroy], &[SemPost], dead);
}

#[test]
fn a_call_out_of_turn_is_refused() {
    let mutex = |own, other, misuse| assert_refused(Primitive::Mutex, own, other, misuse);
    mutex(&[MutexInit, MutexLock], &[MutexUnlock], "releasing a lock that the thread does not hold");
    mutex(&[MutexInit, MutexLock, MutexLock], &[], "taking a lock that the thread holds");
    mutex(&[MutexInit], &[MutexInit], "a second initialisation");
}
