//! What stress and explore both have to say of a cell.

use super::{Outcome, Verdict};
use crate::support::text::counted;

impl Outcome {
    /// Adds a note, unless it is there already.
    pub fn note(&mut self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        if !self.notes.contains(&sentence) {
            self.notes.push(sentence);
        }
    }

    pub fn note_idle_preload(&mut self, preload: &str) {
        self.note(format!(
            "The preload {preload} was loaded, but replaces no function that lockrattle calls."
        ));
    }

    pub fn note_declined(&mut self, parameter: &str, value: &str, function: &str) {
        self.note(format!("Not tested: {parameter}={value}, which {function} declines."));
    }

    /// Names the values in `rotation` that got no round. After a finding, that is to be expected.
    pub fn note_untried(&mut self) {
        let untried: Vec<String> = (self.rotation.iter())
            .flat_map(|(name, values)| values.iter().map(move |(value, tally)| (name, value, tally.rounds)))
            .filter(|(.., rounds)| *rounds == 0)
            .map(|(name, value, _)| format!("{name}={value}"))
            .collect();
        if !untried.is_empty() && self.rounds > 0 && self.hits == 0 && self.findings.is_empty() {
            self.note(format!("Not tested, since the run was too short: {}.", untried.join(", ")));
        }
    }

    /// `unit` is what the engine calls a round, and `race` what should have happened in one.
    pub fn conclude_unreached(&mut self, unit: &str, race: &str) {
        let rounds = counted(self.rounds, unit);
        self.conclude(Verdict::Inconclusive, format!("the race was not reached: in none of {rounds} {race}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Tally;

    #[test]
    fn only_values_with_no_round_are_named_and_only_without_a_hit() {
        let mut outcome = Outcome { rounds: 3, hits: 1, ..Outcome::new(Verdict::Pass, None) };
        let values =
            [("stack", 3), ("heap", 0)].map(|(value, rounds)| (value.into(), Tally { rounds, reached: 0 }));
        outcome.rotation.insert("storage".into(), values.into());
        outcome.note_untried();
        assert!(outcome.notes.is_empty());
        outcome.hits = 0;
        outcome.note_untried();
        assert_eq!(outcome.notes, ["Not tested, since the run was too short: storage=heap."]);
    }
}
