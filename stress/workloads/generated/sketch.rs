//! Draws the objects and the pieces of a program, with no regard to whether they fit together.
//!
//! Each program first draws a style, which switches most features off. A fault needs some features and
//! is masked by others, so many narrow programs find more than programs that each have everything.
//!
//! Replay files name programs by number, so nothing here may change what a number gives.

use super::list::List;
use super::program::*;
use crate::world::Storage;

numbered! {
    /// What a program is about.
    pub enum Mix {
        Mutex = "mutex",
        Cond = "cond",
        Rwlock = "rwlock",
        Sem = "sem",
        Barrier = "barrier",
        Once = "once",
        /// Several objects, of any kinds.
        Mixed = "mixed",
        Spin = "spin",
    }
}

pub struct Sketch {
    pub objects: List<Declaration, OBJECTS>,
    pub pieces: List<Piece, PIECES>,
}

/// Something for a thread to do, which can be left out on its own.
#[derive(Clone, Copy)]
pub struct Piece {
    pub thread: u8,
    pub object: u8,
    pub idea: Idea,
    pub patience: Patience,
    pub timing: Timing,
    /// Whether it should come inside the locks that the thread holds.
    pub is_nested: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Idea {
    LockMode(Mode),
    /// Asks for a mutex again while it holds it.
    Reenter,
    /// Has a new thread take a robust mutex and exit.
    Abandon,
    SetCeiling,
    /// Asks for the owner's priority.
    Enquire,
    Take,
    Post,
    /// Takes a token and gives it back.
    Borrow,
    Wait(Times),
    Notify(Reach, Manner),
    Meet,
    Once,
    Settle,
    Lull,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Locked,
    /// Locked, once there is a waiter for it.
    Paced,
    Bare,
    /// Decided under the mutex, and sent after the unlock.
    Late,
}

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((bits >> 32) * limit as u64) >> 32) as usize
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub fn chance(&mut self, eighths: u8) -> bool {
        self.below(8) < eighths.into()
    }

    /// The first of the options half the time, and otherwise any.
    fn lean<T: Copy>(&mut self, options: &[T]) -> T {
        if self.chance(4) { options[0] } else { self.pick(options) }
    }
}

/// How often a program uses each feature, in eighths.
struct Style {
    threads: usize,
    tries: u8,
    brief_deadlines: u8,
    long_deadlines: u8,
    nesting: u8,
    checks: u8,
    reads: u8,
    borrows: u8,
    broadcasts: u8,
    pacing: u8,
    bare_signals: u8,
    repeated_waits: u8,
    endless_waits: u8,
    /// Of the pieces on semaphores and condition variables, those that post or signal.
    giving: u8,
    /// Of those, the owner's.
    central_giving: u8,
}

impl Style {
    fn draw(dice: &mut Dice) -> Self {
        Self {
            threads: dice.pick(&[2, 3, 3, 4, 4, 4]),
            tries: dice.pick(&[0, 0, 0, 2, 4]),
            brief_deadlines: dice.pick(&[0, 0, 2, 4]),
            long_deadlines: dice.pick(&[0, 0, 0, 3]),
            nesting: dice.pick(&[0, 3, 6]),
            checks: dice.pick(&[0, 2, 6]),
            reads: dice.pick(&[0, 3, 5, 5]),
            borrows: dice.pick(&[0, 0, 3]),
            broadcasts: dice.pick(&[0, 0, 2]),
            pacing: dice.pick(&[0, 8, 8]),
            bare_signals: dice.pick(&[0, 0, 0, 3]),
            repeated_waits: dice.pick(&[0, 6]),
            endless_waits: dice.pick(&[0, 8]),
            giving: dice.pick(&[3, 4, 5]),
            central_giving: dice.pick(&[0, 4, 8]),
        }
    }
}

struct Sketcher {
    dice: Dice,
    style: Style,
    sketch: Sketch,
    /// A bit for each thread that waits to the end, and so has no time for further pieces.
    occupied: u8,
}

pub fn sketch(mix: Mix, number: u64) -> Sketch {
    let mut dice = Dice(number << 3 | mix as u64);
    let style = Style::draw(&mut dice);
    let piece = Piece {
        thread: 0,
        object: 0,
        idea: Idea::Lull,
        patience: Patience::Block,
        timing: Timing::Timed,
        is_nested: false,
    };
    let object = Declaration { variety: Variety::Once, storage: Storage::Heap };
    let sketch = Sketch { objects: List::new(object), pieces: List::new(piece) };
    let mut sketcher = Sketcher { dice, style, sketch, occupied: 0 };
    sketcher.declare_all(mix);
    // A barrier's piece is a step for every member, and a once control is spent by the first call.
    let spread = match mix {
        Mix::Barrier | Mix::Once => 4,
        _ => sketcher.dice.pick(&[3, 6, 12, 24]),
    };
    let length = 2 + sketcher.dice.below(spread);
    while sketcher.sketch.pieces.len() < length {
        sketcher.add_piece(mix);
    }
    sketcher.sketch
}

impl Sketcher {
    fn declare_all(&mut self, mix: Mix) {
        let count = if mix == Mix::Mixed { 2 + self.dice.below(3) } else { self.dice.pick(&[1, 1, 1, 2]) };
        for _ in 0..count {
            let kind = if mix == Mix::Mixed { self.dice.pick(&Mix::ALL[..Mix::Mixed as usize]) } else { mix };
            self.declare(kind);
        }
    }

    fn declare(&mut self, kind: Mix) {
        let variety = match kind {
            Mix::Mutex | Mix::Mixed => Variety::Mutex(self.dice.lean(MutexType::BASIC)),
            Mix::Spin => Variety::Spin(self.dice.lean(Sharing::ALL)),
            Mix::Rwlock => Variety::Rwlock(self.dice.pick(RwlockType::ALL)),
            Mix::Sem => {
                Variety::Sem { sharing: self.dice.lean(Sharing::ALL), tokens: self.dice.lean(&[0, 1, 2]) }
            }
            Mix::Cond => {
                let is_mutex = |object: &Declaration| matches!(object.variety, Variety::Mutex(_));
                let mutex = self.sketch.objects.iter().position(is_mutex).unwrap_or_else(|| {
                    let next = self.sketch.objects.len();
                    self.declare(Mix::Mutex);
                    next
                });
                Variety::Cond { mutex: mutex as u8, is_monotonic: false }
            }
            Mix::Barrier => {
                let everybody = (1 << self.style.threads) - 1;
                let absent = 1 << self.dice.below(2 * self.style.threads);
                Variety::Barrier { members: everybody & !absent }
            }
            Mix::Once => Variety::Once,
        };
        // POSIX does not allow a once control on the stack.
        let storage = if kind == Mix::Once { Storage::Heap } else { self.dice.lean(Storage::ALL) };
        if self.sketch.objects.len() < OBJECTS {
            self.sketch.objects.push(Declaration { variety, storage });
        }
    }

    /// Adds up to three pieces.
    fn add_piece(&mut self, mix: Mix) {
        // The mutex of a program about condition variables comes first, and is mostly left to them.
        let first = usize::from(mix == Mix::Cond && self.dice.chance(7));
        let object = first + self.dice.below(self.sketch.objects.len() - first);
        let (thread, idea) = self.draw_idea(self.sketch.objects[object].variety);
        let patience = self.draw_patience();
        let is_nested = self.dice.chance(self.style.nesting);
        let piece = Piece { thread, object: object as u8, idea, patience, timing: Timing::Timed, is_nested };
        self.sketch.pieces.push(piece);
        if idea == Idea::Wait(Times::UntilClosed) && !patience.gives_up() && thread != OWNER {
            self.occupied |= 1 << thread;
        }
        let may_owe = matches!(idea, Idea::LockMode(_) | Idea::Post | Idea::Notify(..));
        if may_owe && self.dice.chance(self.style.checks) {
            let is_nested = self.dice.chance(6);
            if thread == OWNER {
                self.sketch.pieces.push(Piece { idea: Idea::Lull, is_nested, ..piece });
            }
            self.sketch.pieces.push(Piece { idea: Idea::Settle, is_nested, ..piece });
        }
    }

    fn draw_idea(&mut self, variety: Variety) -> (u8, Idea) {
        let (anybody, taker) = (self.draw_thread(0), self.draw_thread(1));
        let Self { dice, style, .. } = self;
        let giver = if dice.chance(style.central_giving) { OWNER } else { anybody };
        let gives = taker == OWNER || dice.chance(style.giving);
        match variety {
            Variety::Mutex(_) => (anybody, Idea::LockMode(Mode::Mutex)),
            Variety::Spin(_) => (anybody, Idea::LockMode(Mode::Spin)),
            Variety::Rwlock(_) if dice.chance(style.reads) => (anybody, Idea::LockMode(Mode::Read)),
            Variety::Rwlock(_) => (anybody, Idea::LockMode(Mode::Write)),
            Variety::Sem { .. } if dice.chance(style.borrows) => (taker, Idea::Borrow),
            Variety::Sem { .. } if gives => (giver, Idea::Post),
            Variety::Sem { .. } => (taker, Idea::Take),
            Variety::Cond { .. } if gives => {
                let reach = if dice.chance(style.broadcasts) { Reach::All } else { Reach::One };
                if dice.chance(style.bare_signals) {
                    (OWNER, Idea::Notify(reach, Manner::Bare))
                } else if dice.chance(style.pacing) {
                    (giver, Idea::Notify(reach, Manner::Paced))
                } else {
                    (giver, Idea::Notify(reach, Manner::Locked))
                }
            }
            Variety::Cond { .. } if dice.chance(style.endless_waits) => {
                (taker, Idea::Wait(Times::UntilClosed))
            }
            Variety::Cond { .. } if dice.chance(style.repeated_waits) => {
                (taker, Idea::Wait(Times::Exactly(dice.pick(&[2, 3]))))
            }
            Variety::Cond { .. } => (taker, Idea::Wait(Times::Exactly(1))),
            Variety::Barrier { .. } => (anybody, Idea::Meet),
            Variety::Once => (anybody, Idea::Once),
        }
    }

    /// A thread from `first` on that is not occupied, or else the owner.
    fn draw_thread(&mut self, first: usize) -> u8 {
        let occupied = self.occupied;
        let mut free = (first as u8..self.style.threads as u8).filter(|thread| occupied >> thread & 1 == 0);
        let position = self.dice.below(free.clone().count());
        free.nth(position).unwrap_or(OWNER)
    }

    fn draw_patience(&mut self) -> Patience {
        let Self { dice, style, .. } = self;
        let options = [
            (style.tries, Patience::Try),
            (style.brief_deadlines, Patience::BRIEF),
            (style.long_deadlines, Patience::LONG),
        ];
        options.into_iter().find(|(eighths, _)| dice.chance(*eighths)).map_or(Patience::Block, |(_, it)| it)
    }
}
