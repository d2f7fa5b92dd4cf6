//! What the guards say of the program, and whether anything points at the library.

use super::Study;
use super::factor::{self, Effect, Row};
use crate::record::{CellRecord, Finding, Guard};
use crate::report::all_clear::{describe_silence, exposure, ignored, sought_by};
use crate::report::next::library_options;
use crate::world::Kind;

impl Study<'_> {
    pub(super) fn on_guards(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let is_guilty = self.records().any(|record| any_finding(record, |it| it.kind == Kind::Misuse));
        // Settling hides a program's own use after free too.
        if !is_guilty {
            lines.extend(self.on_settle().or_else(|| self.on_marks()));
        }
        lines.extend(Guard::ALL.iter().filter_map(|&guard| self.on_checks(guard)));
        if self.records().all(|record| sought_by(record.guard).is_none() && record.outcome.hits == 0) {
            lines.push("No call on a lock was checked: that takes --guard check or order.".into());
        }
        lines
    }

    fn records(&self) -> impl Iterator<Item = &CellRecord> {
        self.cells.iter().map(|(record, _)| *record)
    }

    /// What it means that `settle` helped, which depends on whether `placebo` did too.
    fn on_settle(&self) -> Option<String> {
        let position = self.factors.iter().position(|name| name == "guard")?;
        let is = |row: &Row, guard: Guard| row.0[position] == guard.name();
        let fails_more = |worse: Guard, better: Guard| {
            let pair: Vec<Row> =
                self.rows.iter().filter(|row| is(row, worse) || is(row, better)).cloned().collect();
            let effect = factor::effect(&pair, position, self.unit);
            matches!(effect, Effect::Differs { comparison, .. } if comparison.values[0].0 == worse.name())
        };
        if fails_more(Guard::Placebo, Guard::Settle) {
            let placebos = self.records().filter(|record| record.guard == Guard::Placebo);
            return Some(format!(
                "Settle helps and placebo does not, which suggests a late access by the library. A failing \
                 `lockrattle run mutex-destroy{}` would convict it.",
                library_options(placebos.max_by_key(|record| record.outcome.hits)?)
            ));
        }
        fails_more(Guard::None, Guard::Settle).then(|| {
            match self.rows.iter().any(|row| is(row, Guard::Placebo)) {
                true => {
                    "Settle cannot be told from placebo, so timing alone may explain why it helps.".into()
                }
                false => {
                    "Any delay can hide a program's own race, so compare settle with --guard placebo.".into()
                }
            }
        })
    }

    fn on_marks(&self) -> Option<String> {
        let marked =
            self.records().find(|record| any_finding(record, |finding| finding.points_at_library))?;
        Some(format!(
            "A failure bears a mark that a fault of the library would leave. `lockrattle run all{}` tests that.",
            library_options(marked)
        ))
    }

    fn on_checks(&self, guard: Guard) -> Option<String> {
        sought_by(guard)?;
        let cells: Vec<&CellRecord> = self.records().filter(|record| record.guard == guard).collect();
        let total =
            |count: fn(&CellRecord) -> u64| cells.iter().copied().map(count).reduce(u64::saturating_add);
        let (runs, excused) = (total(|cell| cell.outcome.rounds)?, total(|cell| exposure(cell).ignored)?);
        let is_its_own = |finding: &Finding| matches!(finding.kind, Kind::Misuse | Kind::LockOrder);
        if cells.iter().any(|cell| any_finding(cell, is_its_own)) {
            let deed =
                if guard == Guard::Order { "taking locks in a risky order" } else { "misusing a lock" };
            return Some(format!(
                "The {guard} guard caught the program {deed}. Fix that before suspecting the library."
            ));
        }
        // What `--ignore` matched may have been the guard's own report.
        if excused > 0 {
            return Some(format!("The {guard} guard clears nothing, since {} under it.", ignored(excused)));
        }
        let watched = cells.iter().map(|cell| cell.outcome.watched).sum();
        let limits = match total(|cell| cell.outcome.hits)? {
            0 => "",
            _ => " It sees no data races or other memory errors, so that does not clear the program.",
        };
        Some(describe_silence(guard, watched, runs)? + limits)
    }
}

fn any_finding(record: &CellRecord, is_wanted: impl Fn(&Finding) -> bool) -> bool {
    record.outcome.findings.iter().any(is_wanted)
}
