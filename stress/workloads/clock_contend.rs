//! Contention through the calls that take a clock, which a library may compile apart from the timed ones.

use super::calls::chosen;
use super::contention::{self, Contention, Style};
use super::timing::Timing;
use super::{Parameter, Round, Threads, Workload};
use crate::world::{Function, World};

pub const WORKLOAD: Workload = Workload {
    name: "clock-contend",
    partly_in: contention::LOCK_GROUPS,
    summary: "checks contended locks through the calls that take a clock, as C++'s timed calls do",
    race: contention::RACE,
    parameters: &[
        contention::LOCK,
        Parameter::choice("acquire", "how the lock is taken", Style::NAMES.split_at(Style::Timed as usize).1),
        contention::START,
        contention::STRESSED_TURNS,
        Parameter::choice("clock", "which clock the deadlines are on", Timing::NAMES.split_at(2).0),
    ],
    tests: &[
        Function::MutexClocklock,
        Function::RwlockClockrdlock,
        Function::RwlockClockwrlock,
        Function::SemClockwait,
    ],
    threads: Threads::CROWD,
    words: contention::words,
    role_name: contention::role_name,
    ..Workload::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    contention::on_chosen_lock(world, |contention| {
        let contention = contention.by_parameters(world, 1, Style::Timed).searched_once::<W>();
        Contention { timing: chosen(world, 4, Timing::ALL), ..contention }.run(world);
    })
}
