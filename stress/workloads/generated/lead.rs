//! Makes a program's objects, and starts its threads.

use super::Genome;
use super::compose::TYPE_BITS;
use super::model::Barrier;
use super::program::*;
use super::runner::{Handles, Runner, word};
use crate::workloads::Round;
use crate::workloads::calls::{destroy, must};
use crate::workloads::priority::{in_real_time, own_id};
use crate::workloads::setup::init_monotonic_cond;
use crate::world::{Arg, Function, Object, ObjectSpec, Primitive, Role, World};

/// Each role composes the program for itself, since roles share only words. `stand_ins` has a bit for each
/// object whose type the library has declined.
fn program_of<W: World>(world: &W, stand_ins: u8) -> Program {
    let genome = Genome::read(|index| world.parameter(index));
    Genome { plain: genome.plain | u64::from(stand_ins) << TYPE_BITS, ..genome }.program()
}

/// The owner's part, which includes making the objects and starting the others.
pub fn lead<W: World>(world: &W) -> Round {
    with_objects(world, &program_of(world, 0), 0, [Object(0); OBJECTS], 0)
}

/// Makes the objects from number `next` on, and then runs the threads.
fn with_objects<W: World>(
    world: &W,
    program: &Program,
    next: usize,
    mut handles: Handles,
    mut stand_ins: u8,
) -> Round {
    let Declaration { variety, storage } = match program.objects.get(next) {
        Some(Some(declaration)) => *declaration,
        Some(None) => return with_objects(world, program, next + 1, handles, stand_ins),
        None => {
            match stand_ins {
                0 => run_threads(world, program, handles, stand_ins),
                _ => run_threads(world, &program_of(world, stand_ins), handles, stand_ins),
            }
            return Ok(());
        }
    };
    let unshared = |primitive| ObjectSpec { storage, ..ObjectSpec::local(primitive) };
    let spec = match variety {
        Variety::Mutex(mutex_type) => mutex_type.spec(storage),
        Variety::Rwlock(rwlock_type) => rwlock_type.spec(storage),
        Variety::Spin(sharing) => sharing.spec(Primitive::Spin, storage),
        Variety::Sem { sharing, .. } => sharing.spec(Primitive::Sem, storage),
        Variety::Cond { .. } => unshared(Primitive::Cond),
        Variety::Barrier { .. } => unshared(Primitive::Barrier),
        Variety::Once => unshared(Primitive::Once),
    };
    world.with_object(spec, |object| {
        if initialise(world, variety, object).is_err() {
            world.observe(0);
            stand_ins |= 1 << next;
            initialise(world, variety.plain(), object)?;
        }
        handles[next] = object;
        with_objects(world, program, next + 1, handles, stand_ins)
    })
}

fn initialise<W: World>(world: &W, variety: Variety, object: Object) -> Round {
    match variety {
        Variety::Mutex(mutex_type) => {
            if mutex_type.has_ceiling() {
                in_real_time(world, || ())?;
            }
            mutex_type.init(world, object)?;
        }
        Variety::Spin(sharing) => sharing.init_spinlock(world, object)?,
        Variety::Cond { is_monotonic: true, .. } => init_monotonic_cond(world, object)?,
        Variety::Rwlock(rwlock_type) => rwlock_type.init(world, object)?,
        Variety::Sem { sharing, tokens } => sharing.init_semaphore(world, object, tokens.into())?,
        Variety::Cond { .. } => must(world, Function::CondInit, &[object.into(), Arg::NULL]),
        Variety::Barrier { members } => {
            must(
                world,
                Function::BarrierInit,
                &[object.into(), Arg::NULL, Arg::Int(members.count_ones().into())],
            );
        }
        // `PTHREAD_ONCE_INIT`.
        Variety::Once => [0, 2].into_iter().for_each(|offset| world.poke(object, offset, 0)),
    }
    Ok(())
}

fn run_threads<W: World>(world: &W, program: &Program, handles: Handles, stand_ins: u8) {
    let is_asked_for = program.steps.iter().any(|step| step.op == Op::Enquire);
    let owner_id = if is_asked_for { own_id(world) } else { 0 };
    for thread in program.others() {
        world.spawn(Role(thread.into()), move |world| {
            Runner::new(world, &program_of(world, stand_ins), handles, owner_id, thread).run();
        });
    }
    let mut owner = Runner::new(world, program, handles, owner_id, OWNER);
    owner.run();
    program.others().for_each(|thread| world.join(Role(thread.into())));
    for object in 0..OBJECTS as u8 {
        if program.variety(object).is_some_and(Variety::has_ceiling) {
            destroy(world, Function::MutexDestroy, handles[usize::from(object)]);
        }
        if let Some(Variety::Barrier { members }) = program.variety(object) {
            let barrier = Barrier { state: world.load(word(object)), members: members.count_ones() };
            owner.enforce(
                Function::BarrierWait,
                barrier.has_named(program.uses(object) as u32 / barrier.members),
            );
        }
    }
}
