//! How a run's time is shared among its cells.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Cell, Task};
use crate::engine::Limits;
use crate::host::Host;
use crate::libc::Arch;
use crate::record::{Elision, Engine};
use crate::workloads::Group;

/// The most that a cell gets when the user sets no bound.
pub(super) const DEFAULT_CELL: Duration = Duration::from_secs(2);
/// The least that it gets then, however large the matrix.
const LEAST_CELL: Duration = Duration::from_millis(250);
/// What `core` gets on one library then. Start-up and wind-down keep the whole under 25 s.
const DEFAULT_CORE: Duration = Duration::from_secs(24);
/// The most that the other workloads get, so that `all` stays under three minutes.
const DEFAULT_OTHERS: Duration = Duration::from_secs(145);
/// Their bugs lie deeper, so each gets this many times the share of an explore cell in `core`.
const OTHERS_WEIGHT: u32 = 6;
/// A program under explore gets this many times the usual default.
const PROGRAM_DEPTH: u32 = 5;
/// Only stress sees the machine, so it gets most of `core`'s time. A destroy race is far harder to hit than
/// contention is.
const CONTENTION_WEIGHT: u32 = 2;
const DESTROY_RACE_WEIGHT: u32 = 5;
/// How much longer the cells of one library may go on, in all, to reach the floor on a busy host.
const DEFAULT_OVERTIME: Duration = Duration::from_secs(34);

/// Lets an engine say why it skips a cell, even when the budget has gone.
const TIME_TO_SKIP: Duration = Duration::from_millis(100);

/// Longer delays are a cell's overtime or an accident, and say nothing about the next cell.
const MOST_DELAY: Duration = Duration::from_millis(100);

/// Cells with the same claim on the budget.
#[derive(Debug)]
struct Class {
    most: Option<Duration>,
    weight: u32,
    waiting: u32,
}

/// Hands out time to tasks as they come up. A budget is shared by weight; what a cell cannot use
/// because of its own bound, or did not use, goes to the others.
#[derive(Debug)]
pub struct Allotment<'a> {
    host: &'a Host,
    budget: Option<Duration>,
    /// Whether a task with no bound of its own gets the default.
    uses_defaults: bool,
    /// What is left of the overtime that such tasks have. It is no part of the budget.
    overtime: Duration,
    /// Those that fill up first come first.
    classes: Vec<Class>,
    /// When the cell under way is due to end.
    due: Option<Duration>,
    /// By how much cells ended late, in all, and how many have ended.
    delays: (Duration, u32),
}

impl<'a> Allotment<'a> {
    pub fn new(tasks: &[Task], budget: Option<Duration>, host: &'a Host) -> Self {
        let mut allotment = Self {
            host,
            budget,
            uses_defaults: budget.is_none(),
            overtime: Duration::ZERO,
            classes: Vec::new(),
            due: None,
            delays: (Duration::ZERO, 0),
        };
        let unbounded = tasks.iter().filter(|task| allotment.takes_default(task)).map(|task| &task.cell);
        allotment.overtime = DEFAULT_OVERTIME * count_libraries(unbounded);
        if budget.is_none()
            && tasks.iter().all(|task| allotment.takes_default(task) && task.cell.program().is_none())
        {
            allotment.budget = Some(default_budget(tasks));
        }
        for task in tasks.iter().filter(|task| !will_be_skipped(&task.cell, host)) {
            match allotment.class_of(task) {
                Some(class) => class.waiting += 1,
                None => allotment.classes.push(Class {
                    most: allotment.most(task),
                    weight: allotment.weight(task),
                    waiting: 1,
                }),
            }
        }
        allotment.classes.sort_by_key(|class| class.most.unwrap_or(Duration::MAX) / class.weight);
        allotment
    }

    /// Takes out a task that will not run, or not again.
    pub fn forget(&mut self, task: &Task) {
        if !will_be_skipped(&task.cell, self.host) {
            self.class_of(task).into_iter().for_each(|class| class.waiting = class.waiting.saturating_sub(1));
        }
    }

    /// The limits for each of `tasks`, which come up once `spent` has gone. They are one workload's
    /// cell, or the program cells of one matrix. A workload that is below the floor may take a third
    /// of the default overtime, or else borrow a quarter of what the later cells have.
    pub fn take(&mut self, tasks: &[Task], spent: Duration) -> Limits {
        let task = &tasks[0];
        let (most, bounds) = (self.most(task), &task.bounds);
        let mut limits = Limits {
            duration: most,
            rounds: bounds.rounds,
            keep_going: bounds.keep_going,
            coverage: bounds.coverage,
            ..Limits::default()
        };
        self.charge_overtime(spent);
        if let Some(left) = self.budget.map(|budget| budget.saturating_sub(spent)) {
            let most = most.unwrap_or(Duration::MAX);
            let usable = left - self.reserve(spent).min(left / 2);
            let share = self.per_weight(usable).saturating_mul(self.weight(task)).min(most).min(left);
            limits.duration = Some(share);
            limits.overtime = ((left - share) / 4).min(most - share);
            if tasks.iter().all(|task| will_be_skipped(&task.cell, self.host)) {
                limits.duration = Some(TIME_TO_SKIP);
            } else {
                self.due = Some(spent + share);
            }
        }
        if self.takes_default(task) {
            limits.overtime = self.overtime / 3;
            self.due = self.due.or(self.budget.is_none().then(|| spent + most.unwrap_or(DEFAULT_CELL)));
        }
        tasks.iter().for_each(|task| self.forget(task));
        match task.cell.engine {
            Engine::Program => bounds.for_programs(limits.duration, 1),
            _ => limits,
        }
    }

    /// Keeps the overtime that cells have taken from costing the later ones their share.
    pub fn grant_overtime(&mut self, taken: Duration) {
        let granted = taken.min(self.overtime);
        self.overtime -= granted;
        self.budget = self.budget.map(|budget| budget + granted);
    }

    /// Grants that of the cell that has just ended.
    fn charge_overtime(&mut self, now: Duration) {
        self.grant_overtime(self.due.map_or(Duration::ZERO, |due| now.saturating_sub(due + MOST_DELAY)));
        self.due = self.due.filter(|_| self.budget.is_some());
    }

    /// The budget under which each of these tasks would get the time that goes with it.
    pub fn budget_for<'t>(&self, needs: impl Iterator<Item = (&'t Task, Duration)>) -> Option<Duration> {
        let helped = needs.filter(|(task, need)| self.most(task).is_none_or(|most| most >= *need));
        let per_weight = helped.map(|(task, need)| need / self.weight(task)).max()?;
        let claim = |class: &Class| {
            let share = per_weight.saturating_mul(class.weight);
            class.most.map_or(share, |most| most.min(share)).saturating_mul(class.waiting)
        };
        self.classes.iter().map(claim).reduce(Duration::saturating_add)
    }

    /// The time that the later cells will take to wind down, to judge by the earlier ones. On a busy host,
    /// the last cells would otherwise find the budget gone.
    fn reserve(&mut self, now: Duration) -> Duration {
        let (total, count) = &mut self.delays;
        if let Some(due) = self.due.take() {
            *total += now.saturating_sub(due).min(MOST_DELAY);
            *count += 1;
        }
        let waiting: u32 = self.classes.iter().map(|class| class.waiting).sum();
        *total / (*count).max(1) * waiting.saturating_sub(1)
    }

    /// The time for a cell of weight 1, such that the waiting cells together use up `left`.
    fn per_weight(&self, mut left: Duration) -> Duration {
        let claim = |class: &Class| u64::from(class.weight) * u64::from(class.waiting);
        let mut weights: u64 = self.classes.iter().map(claim).sum();
        for class in self.classes.iter().filter(|class| class.waiting > 0) {
            let even =
                Duration::from_nanos((left.as_nanos() / u128::from(weights)).try_into().unwrap_or(u64::MAX));
            match class.most.filter(|&most| most <= even.saturating_mul(class.weight)) {
                Some(most) => left = left.saturating_sub(most.saturating_mul(class.waiting)),
                None => return even,
            }
            weights -= claim(class);
        }
        Duration::MAX
    }

    fn takes_default(&self, task: &Task) -> bool {
        let bounds = &task.bounds;
        self.uses_defaults
            && task.cell.engine != Engine::Program
            && bounds.duration.is_none()
            && bounds.rounds.is_none()
    }

    fn most(&self, task: &Task) -> Option<Duration> {
        task.bounds.duration.or(self.takes_default(task).then(|| DEFAULT_CELL * depth(&task.cell)))
    }

    fn weight(&self, task: &Task) -> u32 {
        task.weight.saturating_mul(match task.cell.engine {
            Engine::Explore if !self.takes_default(task) => task.cell.as_workload().map_or(1, |it| it.shares),
            _ if !self.takes_default(task) => 1,
            _ if !task.cell.is_in(Group::Core) => OTHERS_WEIGHT * depth(&task.cell),
            Engine::Stress if task.cell.workload().races_destroy => DESTROY_RACE_WEIGHT,
            Engine::Stress => CONTENTION_WEIGHT,
            Engine::Explore | Engine::Program => 1,
        })
    }

    fn class_of(&mut self, task: &Task) -> Option<&mut Class> {
        let (most, weight) = (self.most(task), self.weight(task));
        self.classes.iter_mut().find(|class| class.most == most && class.weight == weight)
    }
}

fn depth(cell: &Cell) -> u32 {
    if cell.engine == Engine::Explore { cell.as_workload().map_or(PROGRAM_DEPTH, |it| it.depth) } else { 1 }
}

/// The tasks that run together: each workload's cell alone, and the program cells of a matrix.
pub fn task_groups(tasks: &[Task]) -> impl Iterator<Item = &[Task]> {
    tasks.chunk_by(|a, b| {
        a.matrix == b.matrix && [a, b].iter().all(|task| task.cell.engine == Engine::Program)
    })
}

/// Whether this host plainly cannot run the cell. Time kept back for such cells would go unused.
pub fn will_be_skipped(cell: &Cell, host: &Host) -> bool {
    let lacks_hardware = || {
        cell.libc.arch != Arch::HOST
            || cell.as_workload().is_some_and(|workload| !workload.needs.is_empty())
            || (cell.elision == Elision::On && !host.info.htm)
            || host.topology.place(cell.placement, cell.threads as usize).is_err()
    };
    cell.threads_lacking().is_some()
        || (cell.elision == Elision::On && !cell.libc.has_elision)
        || cell.misfit().is_some()
        || (cell.engine != Engine::Explore && lacks_hardware())
}

fn default_budget(tasks: &[Task]) -> Duration {
    let (core, others): (Vec<&Cell>, Vec<&Cell>) =
        tasks.iter().map(|task| &task.cell).partition(|cell| cell.is_in(Group::Core));
    let time_for = |cells: &[&Cell], per_library: Duration| {
        (per_library * count_libraries(cells.iter().copied())).max(LEAST_CELL * cells.len() as u32)
    };
    time_for(&core, DEFAULT_CORE) + time_for(&others, DEFAULT_OTHERS).min(DEFAULT_CELL * others.len() as u32)
}

fn count_libraries<'c>(cells: impl Iterator<Item = &'c Cell>) -> u32 {
    let library = |cell: &'c Cell| (&cell.libc.name, cell.preload_names(), cell.lock_name());
    cells.map(library).collect::<BTreeSet<_>>().len() as u32
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, LazyLock};

    use proptest::prelude::*;

    use super::*;
    use crate::libc::Libc;
    use crate::plan::Bounds;

    static HOST: LazyLock<Host> = LazyLock::new(Host::detect);
    static LIBC: LazyLock<Arc<Libc>> = LazyLock::new(|| Arc::new(Libc::host().unwrap()));

    fn task(most: Option<u64>, weight: u32) -> Task {
        let bounds = Bounds { duration: most.map(Duration::from_secs), ..Bounds::default() };
        Task { weight, ..Task::new(Cell::new(0, Engine::Stress, Arc::clone(&LIBC)), bounds, None) }
    }

    /// How long each task runs, if `used` says how much of its limits it takes.
    fn times(tasks: &[Task], budget: u64, used: fn(Limits) -> Duration) -> Vec<f64> {
        let mut allotment = Allotment::new(tasks, Some(Duration::from_secs(budget)), &HOST);
        let mut spent = Duration::ZERO;
        let run = |group| {
            let time = used(allotment.take(group, spent));
            spent += time;
            time.as_secs_f64()
        };
        task_groups(tasks).map(run).collect()
    }

    fn share(limits: Limits) -> Duration {
        limits.duration.unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_bound_is_kept_and_the_budget_is_used(
            budget in 1..1000u64,
            terms in prop::collection::vec((prop::option::of(1..50u64), 1..5u32), 1..40),
        ) {
            let tasks: Vec<Task> = terms.iter().map(|&(most, weight)| task(most, weight)).collect();
            let usable = terms.iter().map(|(most, _)| most.unwrap_or(budget)).sum::<u64>().min(budget);
            let with_overtime: fn(Limits) -> Duration = |limits| share(limits) + limits.overtime;
            for (used, reserved) in [(share as fn(_) -> _, 0.0), (with_overtime, terms.len() as f64)] {
                let times = times(&tasks, budget, used);
                let unused = usable as f64 - times.iter().sum::<f64>();
                prop_assert!(unused > -1e-3 && unused <= MOST_DELAY.as_secs_f64() * reserved + 1e-3);
                for (time, (most, _)) in times.iter().zip(&terms) {
                    prop_assert!(*time > 0.0 && *time <= most.unwrap_or(budget) as f64);
                }
            }
        }
    }

    #[test]
    fn time_goes_by_weight_and_past_cells_that_cannot_use_it() {
        assert_eq!(times(&[task(None, 3), task(None, 1), task(Some(2), 1)], 42, share), [30.0, 10.0, 2.0]);
    }

    #[test]
    fn unused_time_goes_to_later_cells() {
        assert_eq!(times(&[task(None, 1), task(None, 1)], 8, |limits| share(limits) / 2), [2.0, 3.0]);
    }

    #[test]
    fn the_last_cells_get_their_share_although_each_ends_late() {
        const LATE: Duration = Duration::from_millis(50);
        let times = times(&vec![task(None, 1); 100], 10, |limits| share(limits) + LATE);
        assert!(times.iter().all(|time| time - LATE.as_secs_f64() > 0.04), "{times:?}");
        assert!((times.iter().sum::<f64>() - 10.05).abs() < 1e-3);
    }

    fn default_run() -> Vec<Task> {
        let core =
            (0..crate::workloads::ALL.len()).filter(|index| crate::workloads::ALL[*index].is_in(Group::Core));
        let cells = [Engine::Explore, Engine::Stress].into_iter().flat_map(|engine| {
            core.clone().map(move |workload| Cell::new(workload, engine, Arc::clone(&LIBC)))
        });
        cells.map(|cell| Task::new(cell, Bounds::default(), None)).collect()
    }

    #[test]
    fn a_default_run_is_mostly_stress_and_its_overtime_takes_no_share_from_later_cells() {
        let tasks = default_run();
        let run = |overtime_used: u32| {
            let (mut allotment, mut spent) = (Allotment::new(&tasks, None, &HOST), Duration::ZERO);
            let mut on_real_threads = Duration::ZERO;
            for group in task_groups(&tasks) {
                let limits = allotment.take(group, spent);
                spent += share(limits) + limits.overtime * overtime_used;
                on_real_threads += share(limits) * (group[0].cell.engine == Engine::Stress).into();
            }
            (spent.as_secs_f64().round(), on_real_threads.as_secs())
        };
        assert!(matches!(run(0), (24.0, 15..)), "{:?}", run(0));
        assert!(matches!(run(1), (55.0..60.0, 13..)), "{:?}", run(1));
    }

    #[test]
    fn a_resumed_run_has_its_share_back_after_overtime() {
        let tasks = default_run();
        let first_share = |overtime| {
            let mut allotment = Allotment::new(&tasks, None, &HOST);
            allotment.grant_overtime(overtime);
            share(allotment.take(&tasks[..1], overtime))
        };
        assert_eq!(first_share(Duration::from_secs(30)), first_share(Duration::ZERO));
    }

    #[test]
    fn the_budget_that_would_do_gives_the_neediest_task_its_time() {
        let tasks = [task(None, 3), task(None, 1), task(Some(2), 1)];
        let allotment = Allotment::new(&tasks, Some(Duration::from_secs(1)), &HOST);
        let budget = |index: usize, seconds| {
            allotment
                .budget_for([(&tasks[index], Duration::from_secs(seconds))].into_iter())
                .map(|it| it.as_secs())
        };
        assert_eq!([budget(0, 30), budget(1, 1), budget(2, 3)], [Some(42), Some(5), None]);
    }

    #[test]
    fn no_time_is_kept_back_for_a_certain_skip() {
        let mut too_few_threads = task(None, 1);
        too_few_threads.cell.threads = 1;
        assert_eq!(times(&[task(None, 1), too_few_threads], 8, share), [8.0, TIME_TO_SKIP.as_secs_f64()]);
    }
}
