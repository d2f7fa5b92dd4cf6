//! Threads in a ring allocate blocks that hold a lock, pass them on while still unlocking, and free
//! the ones they receive. Freed memory is reused at once, among bystander blocks full of canaries.

use super::calls::{Acquire, LockMode, chosen, destroy, join_others, must, spawn_others};
use super::{Group, Parameter, Round, Teams, Threads, Workload};
use crate::world::{Arg, Function, Object, Primitive, Word, World};

pub const WORKLOAD: Workload = Workload {
    name: "alloc-churn",
    groups: &[Group::Core],
    partly_in: &[(Group::Mutex, &[0]), (Group::Rwlock, &[1]), (Group::Spin, &[2]), (Group::Sem, &[3])],
    summary: "passes heap blocks with locks in them between threads, freeing and reusing them at once",
    race: "a block was freed and reused while another thread was still releasing its lock",
    parameters: &[Parameter::choice("lock", "what the blocks hold", &["mutex", "rwlock", "spin", "sem"])],
    tests: &[
        Function::Malloc,
        Function::Free,
        Function::MutexUnlock,
        Function::RwlockUnlock,
        Function::SpinUnlock,
        Function::SemPost,
    ],
    races_destroy: true,
    threads: Threads { least: 2, stressed: 2, searched: 2, teams: Teams::One },
    words: |roles| roles,
    role_name: |_, _| "churner",
    ..Workload::DEFAULTS
};

#[derive(Clone, Copy)]
struct Lock {
    primitive: Primitive,
    init: Function,
    hold: LockMode,
    destroy: Function,
}

const LOCKS: [Lock; 4] = [
    Lock {
        primitive: Primitive::Mutex,
        init: Function::MutexInit,
        hold: LockMode::MUTEX,
        destroy: Function::MutexDestroy,
    },
    Lock {
        primitive: Primitive::Rwlock,
        init: Function::RwlockInit,
        hold: LockMode::WRITE,
        destroy: Function::RwlockDestroy,
    },
    Lock {
        primitive: Primitive::Spin,
        init: Function::SpinInit,
        hold: LockMode::SPIN,
        destroy: Function::SpinDestroy,
    },
    Lock {
        primitive: Primitive::Sem,
        init: Function::SemInit,
        hold: LockMode::TOKEN,
        destroy: Function::SemDestroy,
    },
];

const BYSTANDERS: usize = 4;

pub fn round<W: World>(world: &W) -> Round {
    spawn_others(world, churn);
    churn(world, 0);
    join_others(world);
    Ok(())
}

fn churn<W: World>(world: &W, role: u32) {
    let lock = chosen(world, 0, &LOCKS);
    let (inbox, outbox) = (Word(role), Word((role + 1) % world.roles()));
    let mut bystanders = [None; BYSTANDERS];
    for pass in 0..if W::SEARCHES { 1 } else { 2 * BYSTANDERS } {
        let fresh = world.allocate(Primitive::Plain, padding(world));
        if let Some(old) = bystanders[pass % BYSTANDERS].replace(fresh) {
            world.discard(old);
        }
        // Neighbours take opposite turns, so that a receiver is waiting when a block is released.
        if role.is_multiple_of(2) {
            send(world, lock, outbox);
            receive(world, lock, inbox);
        } else {
            receive(world, lock, inbox);
            send(world, lock, outbox);
        }
    }
    bystanders.into_iter().flatten().for_each(|block| world.discard(block));
}

fn send<W: World>(world: &W, lock: Lock, outbox: Word) {
    world.wait_until(outbox, |block| block == 0);
    let block = world.allocate(lock.primitive, padding(world));
    // Every one of these takes the object and a zero; a semaphore also its number of tokens.
    let args = [block.into(), Arg::NULL, Arg::Int(1)];
    must(world, lock.init, &args[..if lock.primitive == Primitive::Sem { 3 } else { 2 }]);
    lock.hold.take(world, block, Acquire::Block);
    world.store(outbox, block.0);
    lock.hold.hand_over(world, block);
}

fn receive<W: World>(world: &W, lock: Lock, inbox: Word) {
    let block = Object(world.wait_until(inbox, |block| block != 0));
    world.store(inbox, 0);
    world.approach(block);
    lock.hold.take(world, block, Acquire::Block);
    lock.hold.release(world, block);
    destroy(world, lock.destroy, block);
    world.discard(block);
}

/// Mostly small, but reaching every size class up to the 128 KiB at which glibc turns to `mmap`.
fn padding<W: World>(world: &W) -> u32 {
    if W::SEARCHES {
        return 0;
    }
    let magnitude = if world.choose(16) == 0 { 19 } else { 12 };
    world.choose(1 << world.choose(magnitude))
}
