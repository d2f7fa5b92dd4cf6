//! The pruned search reaches exactly the outcomes of the unpruned one, at each bound.

use std::collections::{BTreeMap, BTreeSet};

use lockrattle::explore::roles::boot::{Setup, boot};
use lockrattle::explore::roles::{Driver, Explored, RoleSimulation, Scenario};
use lockrattle::explore::schedule::{Coverage, Systematic};
use lockrattle::explore::simulation::{Control, ScheduleEnd};
use lockrattle::libc::Libc;
use lockrattle::plan::{Model, Preload};
use lockrattle::workloads::{self, Round};
use lockrattle::world::{Arg, Deadline, Function, Object, ObjectSpec, Primitive, Role, Word, World};

/// What a schedule came to: its fault if any, and its words.
type Outcomes = BTreeSet<(Option<String>, Vec<u64>)>;

struct Case {
    simulation: RoleSimulation,
    scenario: Scenario,
}

impl Case {
    fn new(round: fn(&Explored) -> Round, roles: u32, model: Option<&str>, elision: bool) -> Self {
        let libc = Libc::host().unwrap();
        let preload: Vec<_> = model.iter().map(|name| Preload::Model(Model::named(name).unwrap())).collect();
        let (env, elision) = (&BTreeMap::new(), elision && libc.has_elision);
        let guest = boot(Setup {
            libc: &libc,
            preload: &preload,
            lock: None,
            env,
            elision,
            roles: roles as usize,
            unwinds: false,
            lists_instructions: false,
        })
        .unwrap();
        let scenario = Scenario {
            parameters: [0; _],
            roles,
            mutex_size: lockrattle::libc::layout::mutex_size(&libc),
            custom_lock: Default::default(),
            rounds: 1,
        };
        Self { simulation: Driver { round, words: 4 }.simulate(guest), scenario }
    }

    /// The outcomes that each bound gives by itself, and how many schedules all of them took.
    fn search(&mut self, capacity: usize, bound: u8) -> (Vec<Outcomes>, u64) {
        let (mut search, mut by_bound, mut schedules) = (Systematic::new(capacity), Vec::new(), 0);
        for bound in 0..=bound {
            let mut outcomes = Outcomes::new();
            while search.coverage() < Coverage::Bounded(bound) {
                let fault = match self
                    .simulation
                    .run(self.scenario, &mut Control { scheduler: &mut search, must_stop: &|| false })
                {
                    ScheduleEnd::Clean => Some(None),
                    ScheduleEnd::Fault(fault) => {
                        Some(Some(format!("{} {:?}", fault.kind(), fault.function())))
                    }
                    ScheduleEnd::Pruned => None,
                    ending => panic!("{ending:?}"),
                };
                assert!(self.simulation.stats.preemptions <= bound.into());
                outcomes.extend(fault.map(|fault| (fault, self.simulation.words().to_vec())));
                search.advance();
                schedules += 1;
            }
            // A search that has run out of schedules has the same outcomes at every higher bound.
            by_bound.push(if outcomes.is_empty() { by_bound.last().cloned().unwrap() } else { outcomes });
        }
        (by_bound, schedules)
    }

    /// Returns the outcomes at each bound.
    fn check(mut self, bound: u8) -> Vec<Outcomes> {
        let (expected, unpruned) = self.search(0, bound);
        let (found, pruned) = self.search(1 << 18, bound);
        assert_eq!(found, expected);
        assert!(pruned < unpruned, "nothing was pruned in {unpruned} schedules");
        assert_eq!(self.search(16, bound).0, expected, "forgetting states changed the outcomes");
        assert!(expected[0].len() < expected[usize::from(bound)].len(), "the case is too easy: {expected:?}");
        expected
    }
}

/// Appends a digit to word 0, so that it spells the order of events.
fn log(world: &Explored, digit: u64) {
    world.store(Word(0), world.load(Word(0)) * 16 + digit);
}

fn together(world: &Explored, body: impl Fn(&Explored, u64) + Copy + Send + 'static) {
    (1..world.roles()).for_each(|role| world.spawn(Role(role), move |world| body(world, role.into())));
    body(world, 0);
    (1..world.roles()).for_each(|role| world.join(Role(role)));
}

fn with(world: &Explored, primitive: Primitive, init: Function, body: impl FnOnce(Object)) -> Round {
    world.with_object(ObjectSpec::local(primitive), |object| {
        world.call(init, &[object.into(), Arg::NULL, Arg::NULL]);
        body(object);
    });
    Ok(())
}

#[test]
fn unguarded_increments_have_the_known_outcomes() {
    let increment_twice = |world: &Explored| {
        together(world, |world, _| (0..2).for_each(|_| world.store(Word(0), world.load(Word(0)) + 1)));
        Ok(())
    };
    let totals = |outcomes: &Outcomes| outcomes.iter().map(|(_, words)| words[0]).collect::<Vec<_>>();
    let by_bound = Case::new(increment_twice, 2, None, false).check(4);
    assert_eq!((totals(&by_bound[0]), totals(&by_bound[4])), (vec![4], vec![2, 3, 4]));
}

fn contend(world: &Explored) -> Round {
    with(world, Primitive::Mutex, Function::MutexInit, |mutex| {
        together(world, move |world, role| {
            let take = if role == 1 { Function::MutexTrylock } else { Function::MutexLock };
            if world.call(take, &[mutex.into()]).0 == 0 {
                log(world, role + 1);
                world.call(Function::MutexUnlock, &[mutex.into()]);
            }
        });
    })
}

#[test]
fn three_threads_on_a_mutex() {
    Case::new(contend, 3, None, false).check(2);
}

#[test]
fn transactions() {
    Case::new(contend, 2, None, true).check(3);
}

#[test]
fn time_outs_and_the_choice_of_waiter() {
    let one_token_for_two = |world: &Explored| {
        with(world, Primitive::Sem, Function::SemInit, |semaphore| {
            together(world, move |world, role| {
                let result = match role {
                    0 => world.call(Function::SemPost, &[semaphore.into()]),
                    _ => world
                        .call(Function::SemTimedwait, &[semaphore.into(), Arg::Deadline(Deadline::Imminent)]),
                };
                log(world, 1 + 2 * role + u64::from(result.0 == 0));
            });
        })
    };
    Case::new(one_token_for_two, 3, None, false).check(2);
}

#[test]
fn a_late_access_that_conflicts_with_no_other() {
    let round = workloads::round::<Explored>(workloads::position("mutex-destroy").unwrap());
    let by_bound = Case::new(round, 2, Some("late-read"), false).check(3);
    let fails = |outcomes: &Outcomes| outcomes.iter().any(|(fault, _)| fault.is_some());
    assert_eq!(by_bound.iter().map(fails).collect::<Vec<_>>(), [false, true, true, true]);
}
