//! Role 0 of a team: runs rounds in batches, one combination of parameter values to a batch.

use core::sync::atomic::Ordering::Relaxed;

use crate::rotation::{Batch, Positions, Rotation};
use crate::sys::MICROSECOND;
use crate::thread::{Thread, raise};
use crate::tuning::Aim;
use crate::workloads::{Round, Values};
use crate::world::{Arg, Function, ObjectSpec, Primitive, Unsupported, World};
use crate::{library, shared_page};

/// Rounds this quick are left to luck, so they get a longer slice.
const QUICK_ROUND: u64 = 2 * MICROSECOND;
const QUICK_SLICE: u64 = 4000 * MICROSECOND;

pub fn run_rounds(thread: &Thread, round: fn(&Thread) -> Round) {
    let orders = &shared_page().orders;
    let team = u64::from(thread.team.first_thread / (orders.threads / orders.teams));
    if team == 0 && orders.probe_elision {
        probe_elision(thread);
    }
    let teams = u64::from(orders.teams);
    let mut leader = Leader {
        thread,
        round,
        rounds_left: orders.rounds / teams + u64::from(team < orders.rounds % teams),
        undrawn: crate::workload().drawn().filter(|index| orders.values[*index][0] == 0),
        delays: Delays::default(),
    };
    let mut rotation = Rotation::new(orders, thread.random(u32::MAX));
    // The first releasing call is never stepped, and a hold may come too early.
    (0..4).for_each(|_| _ = leader.run_batch(rotation.plainest(), 0));
    rotation.every_value().for_each(|positions| _ = leader.run_batch(positions, 0));
    // Plain rounds would use up a count before the others had had their turn. And a library that has declined
    // all so far may decline everything.
    if orders.rounds != u64::MAX || thread.status.rounds.load(Relaxed) == 0 {
        rotation.every_combination().for_each(|positions| _ = leader.run_batch(positions, 0));
    }
    while leader.may_go_on() && thread.status.rounds.load(Relaxed) > 0 {
        let Some((cost, positions)) = rotation.advance() else { break };
        let batch = leader.run_batch(positions, rotation.slice(cost));
        rotation.charge(cost, batch);
    }
}

/// glibc marks a mutex when it first tries to elide it, whatever becomes of the transaction.
fn probe_elision(thread: &Thread) {
    const KIND: u32 = 16;
    const ELIDED: u16 = 0x100;
    thread.with_object(ObjectSpec::local(Primitive::Mutex), |mutex| {
        for function in [Function::MutexInit, Function::MutexLock, Function::MutexUnlock] {
            thread.call(function, &[mutex.into(), Arg::NULL]);
        }
        shared_page().elision_active.store(thread.peek(mutex, KIND) & ELIDED != 0, Relaxed);
        thread.call(Function::MutexDestroy, &[mutex.into()]);
    });
}

struct Leader<'a> {
    thread: &'a Thread,
    round: fn(&Thread) -> Round,
    rounds_left: u64,
    /// The parameter that gets a fresh value in each round.
    undrawn: Option<usize>,
    delays: Delays,
}

impl Leader<'_> {
    fn may_go_on(&self) -> bool {
        self.rounds_left > 0 && !shared_page().stop.load(Relaxed)
    }

    /// Runs one round, and more until `slice` has gone.
    fn run_batch(&mut self, positions: Positions, slice: u64) -> Batch {
        if !self.may_go_on() {
            return Batch::default();
        }
        let (thread, status) = (self.thread, self.thread.status);
        thread.team.begin_batch(positions);
        status.positions.iter().zip(positions).for_each(|(shown, position)| shown.store(position, Relaxed));
        let start = library::now();
        let mut rounds = 0_u64;
        let declined = loop {
            if !self.may_go_on() {
                break None;
            }
            if let Err(unsupported) = self.run_round() {
                break Some(unsupported);
            }
            rounds += 1;
            let check_clock = rounds & ((rounds / 4).next_power_of_two() - 1) == 0;
            let out_of_time = check_clock && {
                let elapsed = library::now() - start;
                elapsed >= if elapsed < rounds * QUICK_ROUND { QUICK_SLICE.min(32 * slice) } else { slice }
            };
            if out_of_time {
                break None;
            }
        };
        let reached = self.tally(positions, declined);
        Batch { rounds, reached, nanos: library::now() - start }
    }

    /// A round counts from its start, so that one which ends the worker is included.
    fn run_round(&mut self) -> Round {
        let (thread, status, state) = (self.thread, self.thread.status, &self.thread.team.round.0);
        thread.team.clear_words();
        if let Some(index) = self.undrawn {
            let drawn = Values::draw(thread.random(u32::MAX));
            thread.team.values[index].store(drawn, Relaxed);
            status.drawn.store(drawn, Relaxed);
        }
        let delay = (thread.team.aim() == Aim::Delay).then(|| self.delays.pick(thread));
        if let Some(index) = delay {
            state.delay.store(Delays::SPINS[index].into(), Relaxed);
        }
        thread.spinner.move_away_from(&thread.team.thread(1).spinner);
        raise(&status.rounds, 1);
        (self.round)(thread).inspect_err(|_| raise(&status.rounds, -1))?;
        self.rounds_left -= 1;
        let [reached, hit] = [&state.reached, &state.hit].map(|flag| flag.load(Relaxed));
        [&state.reached, &state.hit, &status.straddled].iter().for_each(|flag| flag.store(false, Relaxed));
        state.stepped.store(0, Relaxed);
        raise(&status.reached, (reached || hit).into());
        raise(&status.hits, hit.into());
        if let Some(index) = delay {
            self.delays.score(index, reached);
        }
        Ok(())
    }

    /// Returns how many rounds have reached the race since the last time.
    fn tally(&self, positions: Positions, declined: Option<Unsupported>) -> u64 {
        let status = self.thread.status;
        let [rounds, reached] =
            [(&status.rounds, &status.tallied_rounds), (&status.reached, &status.tallied_reached)]
                .map(|(total, tallied)| total.load(Relaxed) - tallied.swap(total.load(Relaxed), Relaxed));
        for (tallies, position) in shared_page().tallies.iter().zip(positions) {
            let tally = &tallies[usize::from(position)];
            tally.rounds.fetch_add(rounds, Relaxed);
            tally.reached.fetch_add(reached, Relaxed);
            if let Some(Unsupported { function, .. }) = declined {
                tally.declined_by.store(function as u32 + 1, Relaxed);
            }
        }
        reached
    }
}

/// Learns which shift between the two threads most often puts a round in the window.
#[derive(Default)]
struct Delays {
    /// For each delay, the rounds in the window and the rounds in all.
    tallies: [(u32, u32); Self::SPINS.len()],
}

impl Delays {
    const SPINS: [i16; 16] = [-96, -64, -48, -32, -24, -16, -12, -8, -4, -2, 0, 1, 2, 4, 8, 16];

    /// The best of three drawn at random, which favours good delays and still tries the others.
    fn pick(&self, thread: &Thread) -> usize {
        let drawn = [(); 3].map(|()| thread.random(Self::SPINS.len() as u32) as usize);
        let rate = |(reached, rounds): (u32, u32)| (reached + 1) as f32 / (rounds + 2) as f32;
        drawn.into_iter().max_by_key(|index| rate(self.tallies[*index]).to_bits()).unwrap_or(0)
    }

    fn score(&mut self, index: usize, in_window: bool) {
        let (reached, rounds) = &mut self.tallies[index];
        (*reached, *rounds) = (*reached + u32::from(in_window), *rounds + 1);
        // Old rounds fade, since the threads move between CPUs.
        if *rounds >= 1 << 14 {
            (*reached, *rounds) = (*reached / 2, *rounds / 2);
        }
    }
}
