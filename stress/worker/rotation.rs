//! The order in which combinations of parameter values take their turns, and how they share the time.

use crate::shared_page::{MAX_PARAMETERS, Orders};
use crate::sys::{MICROSECOND, MILLISECOND};
use crate::tuning::{self, Aim};
use crate::workloads::Workload;
use crate::world::Storage;

/// A combination, as each parameter's position in its values.
pub type Positions = [u8; MAX_PARAMETERS];

numbered! {
    /// Kinds of round. Their costs differ a thousandfold, so they share the time and not the count.
    pub enum Cost {
        /// No signal and no system call of the worker's own. Only these keep the hardware busy.
        Plain = "plain",
        /// Slow, but nearly always in the race.
        Stepped = "stepped",
        /// Guard pages and timers.
        Trapped = "trapped",
    }
}

/// The shares of the time, by `Cost`.
const SHARES: [u64; Cost::ALL.len()] = [36, 3, 1];
/// Until so many rounds have reached the race, the kind of round that gets there most often has this share instead.
const AMPLE: u64 = 2500;
const FAVOURITE_SHARE: u64 = 150;
/// How much of its own time a kind of round is judged by.
const MEMORY: u64 = 30 * MILLISECOND;

/// The bounds on how long one combination runs before the next.
const SHORTEST_SLICE: u64 = 125 * MICROSECOND;
const LONGEST_SLICE: u64 = 4 * MILLISECOND;

/// What one combination did in its turn.
#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub rounds: u64,
    pub reached: u64,
    pub nanos: u64,
}

/// What one kind of round has done.
#[derive(Clone, Copy, Default)]
struct Account {
    /// How far through the combinations it has got.
    turns: u64,
    /// Of late: these two fade.
    reached: u64,
    nanos: u64,
    /// Its time, divided by its share.
    charged: u64,
    /// How long its rounds have lately taken.
    round_time: u64,
    /// The cell has no round of this kind.
    is_empty: bool,
}

pub struct Rotation {
    orders: &'static Orders,
    workload: &'static Workload,
    count: u64,
    /// Has no factor in common with `count`, so that its multiples visit every combination.
    stride: u64,
    reached: u64,
    /// By `Cost`.
    accounts: [Account; Cost::ALL.len()],
}

impl Rotation {
    /// `salt` varies the order.
    pub fn new(orders: &'static Orders, salt: u32) -> Self {
        let count: u64 = orders.value_counts.iter().map(|values| u64::from(*values.max(&1))).product();
        // Near the golden section, consecutive turns land far apart in every digit.
        let near = count * 55 / 100 + u64::from(salt) % (count / 8 + 1);
        let stride = (near..).find(|stride| greatest_common_divisor(*stride, count) == 1).unwrap_or(1);
        let workload = crate::workload();
        Self { orders, workload, count, stride, reached: 0, accounts: Default::default() }
    }

    /// The plainest combination, on guard pages if they are to be had. Most faults show on it, and a trap
    /// names the instruction.
    pub fn plainest(&self) -> Positions {
        let mut positions = [0; MAX_PARAMETERS];
        if let Some(storage) = self.workload.storage() {
            let values = &self.orders.values[storage][..self.orders.value_counts[storage] as usize];
            let guarded = values.iter().position(|value| *value == Storage::Protected as u64);
            positions[storage] = guarded.unwrap_or(0) as u8;
        }
        positions
    }

    /// As few combinations as have every value between them.
    pub fn every_value(&self) -> impl Iterator<Item = Positions> {
        let counts = self.orders.value_counts;
        let diagonal = (0..counts.into_iter().max().unwrap_or(0))
            .map(move |turn| counts.map(|values| (turn % values.max(1)) as u8));
        diagonal.filter(|positions| self.is_wanted(positions))
    }

    /// Every combination, in an order that mixes all parameters from the start.
    pub fn every_combination(&self) -> impl Iterator<Item = Positions> {
        (0..self.count).map(|turn| self.at(turn)).filter(|positions| self.is_wanted(positions))
    }

    /// The next combination of the kind of round that is furthest behind its share.
    pub fn advance(&mut self) -> Option<(Cost, Positions)> {
        loop {
            let waiting = Cost::ALL.iter().copied().filter(|cost| !self.accounts[*cost as usize].is_empty);
            let cost = waiting.min_by_key(|cost| self.accounts[*cost as usize].charged)?;
            for _ in 0..self.count {
                let positions = self.at(self.accounts[cost as usize].turns);
                self.accounts[cost as usize].turns += 1;
                if self.cost(&positions) == cost && self.is_wanted(&positions) {
                    return Some((cost, positions));
                }
            }
            self.accounts[cost as usize].is_empty = true;
        }
    }

    /// A few rounds' worth, so that the slow combinations do not get all the time for their one round each. It
    /// also lets a stepped round use what the one before has learnt.
    pub fn slice(&self, cost: Cost) -> u64 {
        (4 * self.accounts[cost as usize].round_time).clamp(SHORTEST_SLICE, LONGEST_SLICE)
    }

    pub fn charge(&mut self, cost: Cost, batch: Batch) {
        self.reached += batch.reached;
        let rate = |account: &Account| account.reached * 1000 * MILLISECOND / account.nanos.max(1);
        let is_favourite = self.reached * u64::from(self.orders.teams) < AMPLE
            && self.accounts.iter().all(|other| rate(other) <= rate(&self.accounts[cost as usize]));
        let account = &mut self.accounts[cost as usize];
        account.reached += batch.reached;
        account.nanos += batch.nanos;
        if account.nanos > MEMORY {
            (account.reached, account.nanos) = (account.reached / 2, account.nanos / 2);
        }
        account.charged += batch.nanos / if is_favourite { FAVOURITE_SHARE } else { SHARES[cost as usize] };
        account.round_time = (7 * account.round_time + batch.nanos / batch.rounds.max(1)) / 8;
    }

    fn at(&self, turn: u64) -> Positions {
        let mut rest = turn % self.count * self.stride % self.count;
        self.orders.value_counts.map(|values| {
            let values = u64::from(values.max(1));
            let position = rest % values;
            rest /= values;
            position as u8
        })
    }

    fn value(&self, positions: &Positions, parameter: usize) -> u64 {
        self.orders.values[parameter][usize::from(positions[parameter])]
    }

    fn is_wanted(&self, positions: &Positions) -> bool {
        let left_out = self.workload.left_out.filter(|_| self.orders.leaves_out);
        !left_out.is_some_and(|left_out| left_out.covers(|parameter| self.value(positions, parameter)))
    }

    fn cost(&self, positions: &Positions) -> Cost {
        let aim = (self.workload.races_destroy)
            .then(|| Aim::from_number(self.value(positions, self.workload.parameters.len() + tuning::AIM)));
        let storage =
            self.workload.storage().and_then(|index| Storage::from_number(self.value(positions, index)));
        match aim.flatten() {
            Some(Aim::Step) => Cost::Stepped,
            Some(Aim::Straddle | Aim::Stall) => Cost::Trapped,
            _ if storage.is_some_and(Storage::is_mapped) => Cost::Trapped,
            Some(Aim::Delay | Aim::Off) | None => Cost::Plain,
        }
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
