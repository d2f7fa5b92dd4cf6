//! Varies a sketch with what the generator's first version lacks. As there, each program draws a style
//! that switches most features off, and nothing may change what a number gives.

use super::list::List;
use super::program::*;
use super::sketch::{Dice, Idea, Manner, Mix, Piece, Sketch};

/// How often a program uses each feature, in eighths.
struct Style {
    clocks: u8,
    /// How most calls wait, if they are alike.
    favourite: Option<Patience>,
    any_mutex_type: u8,
    spinlocks: u8,
    reentries: u8,
    deaths: u8,
    ceilings: u8,
    late_signals: u8,
}

impl Style {
    fn draw(dice: &mut Dice) -> Self {
        Self {
            clocks: dice.pick(&[0, 4, 8, 8]),
            favourite: dice.pick(&[None, None, None, None, Some(Patience::LONG), Some(Patience::BRIEF)]),
            any_mutex_type: dice.pick(&[0, 8, 8]),
            spinlocks: dice.pick(&[0, 0, 4]),
            reentries: dice.pick(&[0, 3]),
            deaths: dice.pick(&[0, 3, 3]),
            ceilings: dice.pick(&[0, 2, 4]),
            late_signals: dice.pick(&[0, 4, 8]),
        }
    }
}

pub fn vary(sketch: &Sketch, mix: Mix, number: u64) -> Sketch {
    let mut dice = Dice(!(number << 3 | mix as u64));
    let style = Style::draw(&mut dice);
    let mut varied = Sketch { objects: List::new(sketch.objects[0]), pieces: List::new(sketch.pieces[0]) };
    for (index, object) in (0..).zip(sketch.objects.iter()) {
        let is_waited_with =
            |it: &Declaration| matches!(it.variety, Variety::Cond { mutex, .. } if mutex == index);
        let may_spin = mix == Mix::Mixed && !sketch.objects.iter().any(is_waited_with);
        // A thread at a ceiling would starve one that it spins for, as it may on a spinlock or inside a rwlock.
        // And POSIX is unclear about taking one such mutex under another.
        let may_have_ceiling = mix != Mix::Mixed && !varied.objects.iter().any(|it| it.variety.has_ceiling());
        let variety = match object.variety {
            Variety::Mutex(_) if may_spin && dice.chance(style.spinlocks) => {
                Variety::Spin(dice.pick(Sharing::ALL))
            }
            Variety::Mutex(_) if dice.chance(style.any_mutex_type) => {
                let drawn = dice.pick(MutexType::ALL);
                Variety::Mutex(if drawn.has_ceiling() && !may_have_ceiling {
                    MutexType::Robust
                } else {
                    drawn
                })
            }
            Variety::Cond { mutex, .. } => {
                Variety::Cond { mutex, is_monotonic: dice.chance(style.clocks / 2) }
            }
            other => other,
        };
        varied.objects.push(Declaration { variety, ..*object });
    }
    for piece in sketch.pieces.iter() {
        let idea =
            vary_idea(&mut dice, &style, piece.idea, varied.objects[usize::from(piece.object)].variety);
        let patience = style.favourite.filter(|_| dice.chance(6)).unwrap_or(piece.patience);
        let clock = dice.pick(&[Timing::Monotonic, Timing::Monotonic, Timing::Realtime]);
        let timing = if dice.chance(style.clocks) { clock } else { Timing::Timed };
        varied.pieces.push(Piece { idea, patience, timing, ..*piece });
    }
    varied
}

fn vary_idea(dice: &mut Dice, style: &Style, idea: Idea, variety: Variety) -> Idea {
    match (idea, variety) {
        (Idea::LockMode(_), Variety::Spin(_)) => Idea::LockMode(Mode::Spin),
        (Idea::LockMode(_), Variety::Mutex(kind)) if kind.is_robust() && dice.chance(style.deaths) => {
            Idea::Abandon
        }
        (Idea::LockMode(_), Variety::Mutex(kind)) if kind.has_ceiling() && dice.chance(style.ceilings) => {
            dice.pick(&[Idea::SetCeiling, Idea::SetCeiling, Idea::Enquire])
        }
        (Idea::LockMode(_), Variety::Mutex(_)) if dice.chance(style.reentries) => Idea::Reenter,
        (Idea::Notify(reach, Manner::Locked | Manner::Paced), _) if dice.chance(style.late_signals) => {
            Idea::Notify(reach, Manner::Late)
        }
        _ => idea,
    }
}
