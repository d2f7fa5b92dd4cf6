//! The search: which revision to run next, and when the runs so far settle the matter.
//!
//! It is a pure function of the evidence, so a search that is given the same runs again resumes.

use super::belief::{Belief, Count};
use super::evidence::{Evidence, Kinds};
use crate::record::Direction;

/// Runs on each end before the direction is believed, and the same if both ends fail in some way.
const END_RUNS: u32 = 2;
const NOISY_END_RUNS: u32 = 12;
/// Passes acquit only as far as the rate is known. About this many failures give the fewest runs in all.
const FAILURES_FOR_RATE: u32 = 5;
/// Those failures are sought only once the neighbour's guilt is below this. Until then the search brings its own.
const SETTLING_GUILT: f64 = 0.8;
/// Passes worth this many expected failures usually acquit a revision.
const SETTLED_OVERDUE: f64 = 15.0;
/// In a list this short that needs no building, every revision is checked against the answer.
const SHORT_LIST: usize = 12;
/// Such a check runs a revision until this many failures would be expected of a failing one.
const CHECKED_FAILURES: f64 = 2.5;
/// A revision after the change is suspect once this many are overdue, and clean at the second figure:
/// even at a third of the rate, chance would do that once in 10,000 times.
const SUSPECT_OVERDUE: f64 = 5.0;
const CLEAN_OVERDUE: f64 = 27.0;

#[derive(Clone, Debug, PartialEq)]
pub enum NextRun {
    /// The ends have not differed yet. Run this one, or give up.
    Survey(usize),
    Test(usize),
    Done(Conclusion),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    Found(Boundary),
    /// The two ends behave alike.
    NoDifference,
    /// `clean` does not fail, although `failing` does and one change would have it fail too.
    NoSingleChange {
        failing: usize,
        clean: usize,
    },
    /// This end cannot be tested.
    UntestableEnd(usize),
}

/// The change comes after `last_old`, and no later than `first_new`.
#[derive(Clone, Debug, PartialEq)]
pub struct Boundary {
    pub direction: Direction,
    pub last_old: usize,
    pub first_new: usize,
    pub confidence: f64,
    /// The passing end's own kinds of failure.
    pub ignored: Kinds,
}

/// A search over revisions numbered from the oldest.
#[derive(Clone, Debug)]
pub struct Search {
    pub evidence: Vec<Evidence>,
    confidence: f64,
}

impl Search {
    pub fn new(revisions: usize, confidence: f64) -> Self {
        assert!(revisions >= 2, "a search needs two ends");
        Self { evidence: vec![Evidence::default(); revisions], confidence }
    }

    /// `setup` is the cost, in runs, of a first run on a revision.
    pub fn next(&self, setup: f64) -> NextRun {
        let last = self.evidence.len() - 1;
        let (old, new) = (&self.evidence[0], &self.evidence[last]);
        if let Some(end) = [0, last].into_iter().find(|&end| self.evidence[end].untestable) {
            return NextRun::Done(Conclusion::UntestableEnd(end));
        }
        let lagging = if old.runs() < new.runs() { 0 } else { last };
        let both_fail = !old.kinds().is_empty() && !new.kinds().is_empty();
        match self.view() {
            None => NextRun::Survey(lagging),
            Some(_) if self.evidence[lagging].runs() < if both_fail { NOISY_END_RUNS } else { END_RUNS } => {
                NextRun::Test(lagging)
            }
            Some(view) => view.next(setup),
        }
    }

    /// The last steps for ends that do not differ: a short list may still have a failure in its middle.
    pub fn give_up(&self, setup: f64) -> NextRun {
        let last = self.evidence.len() - 1;
        let at_ends = self.evidence[0].kinds() | self.evidence[last].kinds();
        for (revision, evidence) in self.evidence.iter().enumerate().take(last).skip(1) {
            if evidence.failures(!at_ends) > 0 {
                return NextRun::Done(Conclusion::NoSingleChange { failing: revision, clean: last });
            }
            if self.is_short(setup) && !evidence.untestable && evidence.runs() == 0 {
                return NextRun::Test(revision);
            }
        }
        NextRun::Done(Conclusion::NoDifference)
    }

    /// The narrowest range that the evidence supports so far, if the ends differ.
    pub fn range(&self) -> Option<Boundary> {
        let view = self.view()?;
        let belief = view.belief(&view.counts());
        let acquitted = |&position: &usize| belief.guilt[position] <= self.doubt();
        Some(view.boundary(view.candidates().rfind(acquitted).unwrap_or(0), &belief))
    }

    /// A little less than is allowed, since the real rate is no draw from the prior.
    fn doubt(&self) -> f64 {
        (1.0 - self.confidence) * 0.8
    }

    fn is_short(&self, setup: f64) -> bool {
        setup == 0.0 && self.evidence.len() <= SHORT_LIST
    }

    /// If each end has failures that the other lacks, the failing end is the one that has them more often.
    fn view(&self) -> Option<View<'_>> {
        let (old, new) = (self.evidence.first()?, self.evidence.last()?);
        let own_rate = |end: &Evidence, other: &Evidence| {
            f64::from(end.failures(!other.kinds())) / f64::from(end.runs().max(1))
        };
        let (direction, passing) = match (own_rate(old, new), own_rate(new, old)) {
            (0.0, 0.0) => return None,
            (old_rate, new_rate) if new_rate >= old_rate => (Direction::Broke, old),
            _ => (Direction::Fixed, new),
        };
        let mut view = View { search: self, direction, counted: !passing.kinds(), first: 0 };
        view.first =
            (0..self.evidence.len()).find(|&position| view.at(position).failures(view.counted) > 0)?;
        Some(view)
    }
}

/// The evidence by position from the passing end, so that a break and a fix are the same problem.
struct View<'a> {
    search: &'a Search,
    direction: Direction,
    counted: Kinds,
    /// The first position with a counted failure.
    first: usize,
}

impl View<'_> {
    fn revision(&self, position: usize) -> usize {
        match self.direction {
            Direction::Broke => position,
            Direction::Fixed => self.search.evidence.len() - 1 - position,
        }
    }

    fn at(&self, position: usize) -> &Evidence {
        &self.search.evidence[self.revision(position)]
    }

    /// The positions that could yet turn out to fail first. The passing end is always one.
    fn candidates(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.first).filter(|&position| !self.at(position).untestable)
    }

    /// Counts only the kinds that the first failing revision shows. If those are a rare failure that
    /// the passing end has too, they must not borrow the rate of the real one.
    fn counts(&self) -> Vec<Count> {
        let kinds = self.at(self.first).kinds() & self.counted;
        let count = |evidence: &Evidence| {
            let failed = evidence.failures(kinds);
            Count { failed, passed: evidence.runs() - failed }
        };
        (0..self.search.evidence.len()).map(|position| count(self.at(position))).collect()
    }

    /// Where several kinds have shown, one of them may well be a second fault that has always been there.
    fn belief(&self, counts: &[Count]) -> Belief {
        let seen = self.search.evidence.iter().fold(Kinds::NONE, |seen, evidence| seen | evidence.kinds());
        Belief::new(counts, self.first, seen.list().len() > 1)
    }

    fn next(&self, setup: f64) -> NextRun {
        let counts = self.counts();
        let belief = self.belief(&counts);
        let failing = || counts.iter().filter(|count| count.failed > 0);
        let failures: u32 = failing().map(|count| count.failed).sum();
        let runs: u32 = failing().map(|count| count.failed + count.passed).sum();
        // Unlike the belief's rate, this is not dragged down by a revision that contradicts the rest.
        let seen_rate = (failures >= FAILURES_FOR_RATE).then(|| f64::from(failures) / f64::from(runs + 1));

        let neighbour = self.candidates().next_back().unwrap_or(0);
        if belief.guilt[neighbour] <= self.search.doubt() && self.at(neighbour).runs() > 0 {
            let found = || NextRun::Done(Conclusion::Found(self.boundary(neighbour, &belief)));
            let rate = seen_rate.unwrap_or(belief.rate);
            return self.check(rate, self.search.is_short(setup)).unwrap_or_else(found);
        }
        if let Some(step) = seen_rate.and_then(|rate| self.check(rate, false)) {
            return step;
        }
        let rate_is_unsure = match seen_rate {
            None => belief.guilt[neighbour] < SETTLING_GUILT,
            // So many passes would have settled it, if the first failing revision were like the others.
            Some(rate) => {
                let overdue = f64::from(self.at(neighbour).runs()) * rate;
                overdue > SETTLED_OVERDUE && counts[self.first].failed < FAILURES_FOR_RATE
            }
        };
        if rate_is_unsure && !self.at(self.first).untestable {
            return NextRun::Test(self.revision(self.first));
        }
        // Broken commits come in stretches, so the more of them have turned up, the wider a berth they get.
        let broken: Vec<_> = (0..self.first).filter(|&position| self.at(position).untestable).collect();
        let worth = |position: usize| {
            if self.at(position).runs() > 0 {
                return belief.worth(position, 0.0);
            }
            let distance = broken.iter().map(|other| other.abs_diff(position)).min().unwrap_or(1) as f64;
            belief.worth(position, setup) * distance / (distance + broken.len() as f64)
        };
        let best =
            self.candidates().map(|position| (worth(position), position)).max_by(|a, b| a.0.total_cmp(&b.0));
        NextRun::Test(self.revision(best.map_or(0, |(_, position)| position)))
    }

    /// Holds the answer against the other revisions, since the search has assumed that there is one change.
    /// Unless `thorough`, only those that already look suspect are run.
    fn check(&self, rate: f64, thorough: bool) -> Option<NextRun> {
        (0..self.search.evidence.len()).find_map(|position| {
            let (evidence, revision) = (self.at(position), self.revision(position));
            let overdue = f64::from(evidence.runs()) * rate;
            let wanted = match position < self.first {
                _ if evidence.untestable || evidence.failures(self.counted) > 0 => false,
                true => thorough && overdue < CHECKED_FAILURES,
                false if overdue >= CLEAN_OVERDUE => {
                    let failing = self.revision(self.first);
                    return Some(NextRun::Done(Conclusion::NoSingleChange { failing, clean: revision }));
                }
                false => thorough || overdue >= SUSPECT_OVERDUE,
            };
            wanted.then_some(NextRun::Test(revision))
        })
    }

    fn boundary(&self, passing: usize, belief: &Belief) -> Boundary {
        let (a, b) = (self.revision(passing), self.revision(self.first));
        Boundary {
            direction: self.direction,
            last_old: a.min(b),
            first_new: a.max(b),
            confidence: 1.0 - belief.guilt[passing],
            ignored: !self.counted,
        }
    }
}
