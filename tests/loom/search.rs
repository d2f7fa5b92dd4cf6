//! Runs a round in every schedule that loom can tell apart, and with every choice that its roles can make.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use lockrattle::plan::{Rotation, parse_value};
use lockrattle::workloads;

use crate::posix::Library;
use crate::scheduler::Finding;
use crate::world::{LoomWorld, Round, Setup};

/// Counts of schedules.
#[derive(Debug, Default)]
pub struct Counts {
    pub schedules: u64,
    pub reached: u64,
    pub findings: BTreeMap<Finding, u64>,
    /// For each role, the most sequences of choices that it was offered.
    alternatives: BTreeMap<usize, u32>,
}

impl Counts {
    fn add(&mut self, round: &Round) {
        self.schedules += 1;
        self.reached += u64::from(round.has_reached.load(Relaxed));
        round
            .scheduler
            .findings()
            .into_iter()
            .for_each(|finding| *self.findings.entry(finding).or_default() += 1);
        for (role, offered) in round.alternatives.iter().enumerate() {
            let most = self.alternatives.entry(role).or_default();
            *most = offered.load(Relaxed).max(*most);
        }
    }
}

/// How far a search goes.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub roles: usize,
    pub preemptions: Option<usize>,
}

impl Scope {
    pub const EVERY_SCHEDULE_OF_TWO: Self = Self { roles: 2, preemptions: None };

    pub const fn bounded(roles: usize, preemptions: usize) -> Self {
        Self { roles, preemptions: Some(preemptions) }
    }
}

fn product<T: Copy>(axes: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    axes.fold(vec![Vec::new()], |rows, axis| {
        rows.iter().flat_map(|row| axis.iter().map(move |value| [row, &[*value][..]].concat())).collect()
    })
}

/// A search for each combination of `settings`: `NAME=VALUE,…`, or a bare name for all that rotate. The other
/// parameters keep their first values.
pub fn search_workload(
    name: &str,
    settings: &str,
    library: Library,
    scope: Scope,
) -> Vec<(Vec<u64>, Counts)> {
    let position = workloads::position(name).unwrap();
    let workload = workloads::ALL[position];
    let mut settings: BTreeMap<&str, &str> =
        settings.split_whitespace().map(|setting| setting.split_once('=').unwrap_or((setting, ""))).collect();
    let combinations =
        product(workload.parameters.iter().map(|parameter| match settings.remove(parameter.name) {
            None => Rotation::new(parameter, None).values[..1].to_vec(),
            Some("") => Rotation::new(parameter, None).values,
            Some(values) => values.split(',').map(|value| parse_value(parameter, value).unwrap()).collect(),
        }));
    assert!(settings.is_empty(), "{name} has no {settings:?}");
    let (round, words) = (workloads::round::<LoomWorld>(position), (workload.words)(scope.roles as u32));
    let search = |parameters: Vec<u64>| {
        let setup = Setup { library, parameters: parameters.clone(), words, choices: Vec::new() };
        (parameters, search(move |world| round(world).unwrap(), &setup, scope))
    };
    combinations.into_iter().map(search).collect()
}

pub fn search(
    body: impl Fn(&LoomWorld) + Copy + Send + Sync + 'static,
    setup: &Setup,
    scope: Scope,
) -> Counts {
    let (mut counts, mut tried) = (Counts::default(), Vec::new());
    loop {
        let offered =
            (0..scope.roles).map(|role| (0..*counts.alternatives.get(&role).unwrap_or(&1)).collect());
        let Some(choices) = product(offered).into_iter().find(|choices| !tried.contains(choices)) else {
            return counts;
        };
        tried.push(choices.clone());
        counts = add_schedules(counts, body, Setup { choices, ..setup.clone() }, scope);
    }
}

fn add_schedules(
    counts: Counts,
    body: impl Fn(&LoomWorld) + Copy + Send + Sync + 'static,
    setup: Setup,
    scope: Scope,
) -> Counts {
    // Any role may be the last to end, so a round is counted when the next begins.
    let progress = Arc::new(Mutex::new((counts, None::<Arc<Round>>)));
    let shared = Arc::clone(&progress);
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_permutations, model.max_duration) = (scope.preemptions, None, None);
    model.check(move || {
        let round = Arc::new(Round::new(setup.clone()));
        {
            let (counts, last) = &mut *shared.lock().unwrap();
            last.replace(Arc::clone(&round)).iter().for_each(|last| counts.add(last));
        }
        round.scheduler.role(|| body(&LoomWorld::new(Arc::clone(&round), 0)))();
    });
    let (mut counts, last) = std::mem::take(&mut *progress.lock().unwrap());
    counts.add(&last.unwrap());
    counts
}
