//! Makes a legal program of any selection of a sketch's pieces, so that shrinking cannot go wrong.
//!
//! No schedule of a correct library can deadlock, because:
//!
//! - locks are taken in the order of their numbers, and nobody waits for an event while holding one,
//!   so every lock becomes free again;
//! - a thread that is to die with a mutex waits only for that, while its creator waits as if it took it itself;
//! - all threads go through barriers in the same order;
//! - the owner never depends on a post or a signal, so it gets to its end. There it makes every post
//!   that is not certain to come from elsewhere, and closes every condition variable.

use super::list::List;
use super::program::*;
use super::sketch::{Idea, Manner, Piece, Sketch};
use crate::world::Storage;

/// Where in the mask `plain` the bits for the objects' types start, and those for their storage.
pub const TYPE_BITS: usize = PIECES;
const STORAGE_BITS: usize = TYPE_BITS + OBJECTS;
pub const PLAIN_BITS: usize = STORAGE_BITS + OBJECTS;

/// The account of a semaphore.
#[derive(Clone, Copy, Default)]
struct Supply {
    /// The takes, less the posts that are certain.
    shortfall: i32,
    is_awaited: bool,
    is_borrowed: bool,
}

struct Composer {
    program: Program,
    /// The locks that each thread is inside, in order.
    held: [List<(u8, Mode), OBJECTS>; THREADS],
    /// A bit for each thread that may by now be waiting for the owner's end.
    dependent: u8,
    supplies: [Supply; OBJECTS],
    /// That of the piece which is being added.
    timing: Timing,
}

pub fn compose(sketch: &Sketch, omit: u64, plain: u64) -> Program {
    let has = |mask: u64, bit: usize| mask >> bit & 1 != 0;
    let objects = core::array::from_fn(|index| {
        let Declaration { variety, storage } = *sketch.objects.get(index)?;
        let is_on_stack = has(plain, STORAGE_BITS + index) && variety != Variety::Once;
        Some(Declaration {
            variety: if has(plain, TYPE_BITS + index) { variety.plain() } else { variety },
            storage: if is_on_stack { Storage::Stack } else { storage },
        })
    });
    let mut composer = Composer {
        program: Program { objects, steps: List::new(Step::FILLER) },
        held: [List::new((0, Mode::Mutex)); THREADS],
        dependent: 0,
        supplies: Default::default(),
        timing: Timing::Timed,
    };
    for (index, piece) in sketch.pieces.iter().enumerate().filter(|(index, _)| !has(omit, *index)) {
        composer.add(if has(plain, index) { plain_piece(*piece) } else { *piece });
    }
    composer.finish()
}

fn plain_piece(piece: Piece) -> Piece {
    let idea = match piece.idea {
        Idea::Wait(_) => Idea::Wait(Times::Exactly(1)),
        Idea::Notify(..) => Idea::Notify(Reach::One, Manner::Locked),
        Idea::Borrow => Idea::Take,
        Idea::Reenter | Idea::Abandon | Idea::SetCeiling => Idea::LockMode(Mode::Mutex),
        other => other,
    };
    Piece { idea, patience: Patience::Block, timing: Timing::Timed, ..piece }
}

impl Composer {
    fn push(&mut self, thread: u8, object: u8, op: Op) {
        let timing = match op {
            Op::Lock(Mode::Spin, _) => Timing::Timed,
            Op::Lock(_, Patience::Until(_))
            | Op::Take(Patience::Until(_))
            | Op::Wait(Patience::Until(_), _) => self.timing,
            _ => Timing::Timed,
        };
        self.program.steps.push(Step { thread, object, op, timing });
    }

    /// Releases the thread's locks from number `first` on.
    fn release(&mut self, thread: u8, first: u8) {
        while let Some((lock, mode)) = self.held[usize::from(thread)].pop_if(|(lock, _)| lock >= first) {
            self.push(thread, lock, Op::Unlock(mode));
        }
    }

    fn lock(&mut self, thread: u8, lock: u8, mode: Mode, patience: Patience) {
        self.release(thread, lock);
        self.push(thread, lock, Op::Lock(mode, patience));
        self.held[usize::from(thread)].push((lock, mode));
    }

    fn mutex_of(&self, object: u8) -> Option<u8> {
        if let Variety::Cond { mutex, .. } = self.program.variety(object)? { Some(mutex) } else { None }
    }

    fn under_mutex(&mut self, thread: u8, cond: u8, op: Op) {
        let Some(mutex) = self.mutex_of(cond) else { return };
        self.lock(thread, mutex, Mode::Mutex, Patience::Block);
        self.push(thread, cond, op);
        self.release(thread, mutex);
    }

    /// Prepares a thread to wait for a post or a signal, and gives the patience that it can afford.
    fn before_event(&mut self, thread: u8, patience: Patience) -> Patience {
        if patience.gives_up() {
            return patience;
        } else if thread == OWNER {
            return Patience::BRIEF;
        }
        self.release(thread, 0);
        self.dependent |= 1 << thread;
        patience
    }

    fn add(&mut self, Piece { thread, object, idea, patience, timing, is_nested }: Piece) {
        self.timing = timing;
        if !is_nested {
            self.release(thread, 0);
        }
        match idea {
            Idea::LockMode(Mode::Spin) => {
                // Its holder waits for nothing, since those who spin may have taken its CPU.
                self.lock(
                    thread,
                    object,
                    Mode::Spin,
                    if patience.gives_up() { Patience::Try } else { Patience::Block },
                );
                self.release(thread, object);
            }
            Idea::LockMode(mode) => self.lock(thread, object, mode, patience),
            Idea::Reenter | Idea::Abandon | Idea::SetCeiling | Idea::Enquire => {
                self.use_attributes(thread, object, idea, patience)
            }
            Idea::Take | Idea::Borrow => self.take(thread, object, patience, idea == Idea::Borrow),
            Idea::Post => {
                self.supplies[usize::from(object)].shortfall -= i32::from(self.dependent >> thread & 1 == 0);
                self.push(thread, object, Op::Post);
            }
            Idea::Wait(times) => {
                // Even a wait that gives up has to get its mutex back.
                self.release(thread, 0);
                let op = match self.before_event(thread, patience) {
                    patience if patience.gives_up() => Op::Wait(Patience::BRIEF, Times::Exactly(1)),
                    patience => Op::Wait(patience, times),
                };
                self.under_mutex(thread, object, op);
            }
            Idea::Notify(reach, Manner::Bare) => self.push(OWNER, object, Op::NotifyBare(reach)),
            Idea::Notify(reach, Manner::Late) => {
                self.under_mutex(thread, object, Op::Decide(reach));
                self.push(thread, object, Op::NotifyLate(reach));
            }
            Idea::Notify(reach, manner) => {
                if manner == Manner::Paced {
                    self.release(thread, 0);
                    self.push(thread, object, Op::Pace);
                }
                self.under_mutex(thread, object, Op::Notify(reach));
            }
            Idea::Meet => self.meet(object),
            Idea::Once => self.push(thread, object, Op::Once),
            Idea::Settle => {
                // A woken waiter needs its mutex, whose holder may need any later lock.
                if self.mutex_of(object).is_some() {
                    self.release(thread, 0);
                }
                self.push(thread, object, Op::Settle);
            }
            Idea::Lull => self.push(OWNER, 0, Op::Lull),
        }
    }

    /// What a mutex's type does not allow becomes a plain use of it.
    fn use_attributes(&mut self, thread: u8, mutex: u8, idea: Idea, patience: Patience) {
        let Some(Variety::Mutex(mutex_type)) = self.program.variety(mutex) else { return };
        // The model knows of one death, and a condition wait expects none.
        let may_die = mutex_type.is_robust()
            && !(0..OBJECTS as u8).any(|cond| self.mutex_of(cond) == Some(mutex))
            && !self.program.steps.iter().any(|step| step.object == mutex && step.op == Op::Abandon);
        // With a second thread that changes the ceiling, LR-17 would fail the cell now and then.
        let has_other_setter = self
            .program
            .steps
            .iter()
            .any(|step| step.object == mutex && step.op == Op::SetCeiling && step.thread != thread);
        let op = match idea {
            Idea::Abandon if may_die => Op::Abandon,
            Idea::SetCeiling if mutex_type.has_ceiling() && !has_other_setter => Op::SetCeiling,
            Idea::Enquire => return self.push(thread, mutex, Op::Enquire),
            _ => {
                self.lock(thread, mutex, Mode::Mutex, patience);
                if idea == Idea::Reenter && mutex_type.reentry().is_some() {
                    self.push(
                        thread,
                        mutex,
                        Op::Reenter(if patience == Patience::BRIEF { Patience::LONG } else { patience }),
                    );
                }
                return;
            }
        };
        self.release(thread, mutex);
        self.push(thread, mutex, op);
    }

    fn take(&mut self, thread: u8, semaphore: u8, patience: Patience, wants_to_borrow: bool) {
        let patience = self.before_event(thread, patience);
        self.push(thread, semaphore, Op::Take(patience));
        let supply = &mut self.supplies[usize::from(semaphore)];
        supply.is_awaited |= !patience.gives_up();
        if wants_to_borrow && !patience.gives_up() {
            supply.is_borrowed = true;
            self.push(thread, semaphore, Op::Post);
        } else {
            supply.shortfall += 1;
        }
    }

    fn meet(&mut self, barrier: u8) {
        let Some(Variety::Barrier { members }) = self.program.variety(barrier) else { return };
        if members & self.dependent != 0 {
            if members >> OWNER & 1 != 0 {
                return;
            }
            self.dependent |= members;
        }
        for thread in (0..THREADS as u8).filter(|thread| members >> thread & 1 != 0) {
            self.release(thread, 0);
            self.push(thread, barrier, Op::Meet);
        }
    }

    fn finish(mut self) -> Program {
        (0..THREADS as u8).for_each(|thread| self.release(thread, 0));
        for (object, supply) in (0..).zip(self.supplies).filter(|(_, supply)| supply.is_awaited) {
            let Some(Variety::Sem { tokens, .. }) = self.program.variety(object) else { continue };
            // One token left over serves all who only borrow.
            let missing = supply.shortfall + i32::from(supply.is_borrowed) - i32::from(tokens);
            (0..missing).for_each(|_| self.push(OWNER, object, Op::Post));
        }
        for object in 0..OBJECTS as u8 {
            if self.mutex_of(object).is_some() && self.program.uses(object) > 0 {
                self.push(OWNER, 0, Op::Lull);
                self.push(OWNER, object, Op::Settle);
                self.under_mutex(OWNER, object, Op::Close);
            }
        }
        self.without_the_unused()
    }

    fn without_the_unused(&self) -> Program {
        let Program { objects, steps } = &self.program;
        let mut kept = Program {
            objects: core::array::from_fn(|index| {
                objects[index].filter(|_| self.program.uses(index as u8) > 0)
            }),
            steps: List::new(Step::FILLER),
        };
        for step in steps.iter() {
            if step.op == Op::Lull || kept.variety(step.object).is_some() {
                kept.steps.push(*step);
            }
        }
        kept
    }
}
