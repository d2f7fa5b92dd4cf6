//! The cells sorted into squares, by workload and library.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cell::{build, workload};
use crate::record::CellRecord;
use crate::results::{Case, Review, Standing};
use crate::support::text::one_line;

/// Beyond this many, libraries go down the side, where their long names have room.
const MOST_LIBRARY_COLUMNS: usize = 4;

/// The name of a row or a column.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Heading {
    pub name: String,
    pub detail: String,
}

/// The cells of one workload on one library.
pub(super) struct Square<'r> {
    pub row: usize,
    pub column: usize,
    /// At least one, the worst first.
    pub cases: Vec<(&'r Case<'r>, &'r CellRecord)>,
}

impl Square<'_> {
    pub fn standing(&self) -> Standing {
        self.cases[0].0.standing
    }

    /// How many cells have that standing, as `2/6` unless all but skips do. Nothing for a single cell.
    pub fn share(&self) -> String {
        let worst = self.cases.iter().take_while(|(case, _)| case.standing == self.standing()).count();
        match self.cases.iter().filter(|(case, _)| case.standing != Standing::Skip).count() {
            _ if self.cases.len() == 1 => String::new(),
            all if all <= worst => worst.to_string(),
            all => format!("{worst}/{all}"),
        }
    }
}

/// A cell with no record has no square, since only its key is known.
pub(super) struct Grid<'r> {
    pub rows: Vec<Heading>,
    pub columns: Vec<Heading>,
    /// By row, then by column.
    pub squares: Vec<Square<'r>>,
}

impl<'r> Grid<'r> {
    pub fn of(review: &'r Review) -> Self {
        let (mut workloads, mut libraries) = (Axis::default(), Axis::default());
        let all: FxHashSet<&str> = review.records().flat_map(paths).collect();
        let short_names = short_names(&all);
        let mut placed: Vec<_> = (review.cases.iter())
            .filter_map(|case| {
                let record = case.entry.record?;
                let row = workloads.place(Heading { name: workload(record), detail: String::new() });
                let parts: Vec<&str> = paths(record).map(|path| short_names[path]).collect();
                let column =
                    libraries.place(Heading { name: one_line(&parts.join(" + ")), detail: build(record) });
                Some(((row, column), (case, record)))
            })
            .collect();
        let (mut rows, mut columns) = (workloads.headings, libraries.headings);
        if columns.len() > MOST_LIBRARY_COLUMNS {
            std::mem::swap(&mut rows, &mut columns);
            placed.iter_mut().for_each(|((row, column), _)| std::mem::swap(row, column));
        }
        placed.sort_by_key(|(place, (case, _))| (*place, case.standing));
        let square = |cells: &[((usize, usize), _)]| Square {
            row: cells[0].0.0,
            column: cells[0].0.1,
            cases: cells.iter().map(|(_, case)| *case).collect(),
        };
        Self { rows, columns, squares: placed.chunk_by(|a, b| a.0 == b.0).map(square).collect() }
    }

    /// The squares of each row. No row is empty.
    pub fn by_row(&self) -> impl Iterator<Item = &[Square<'r>]> {
        self.squares.chunk_by(|a, b| a.row == b.row)
    }
}

fn paths(record: &CellRecord) -> impl Iterator<Item = &str> {
    [&record.libc.name].into_iter().chain(&record.preload).chain(&record.lock).map(String::as_str)
}

/// For each path, as few of its last components as tell it from the others.
fn short_names<'r>(paths: &FxHashSet<&'r str>) -> FxHashMap<&'r str, &'r str> {
    let endings = |path: &'r str| {
        let slashes = path.trim_end_matches('/').rmatch_indices('/');
        slashes.map(move |(slash, _)| &path[slash + 1..]).chain([path])
    };
    let mut users = FxHashMap::<&str, u32>::default();
    paths.iter().flat_map(|path| endings(path)).for_each(|ending| *users.entry(ending).or_default() += 1);
    paths
        .iter()
        .map(|&path| (path, endings(path).find(|ending| users[ending] == 1).unwrap_or(path)))
        .collect()
}

#[derive(Default)]
struct Axis {
    headings: Vec<Heading>,
    positions: FxHashMap<Heading, usize>,
}

impl Axis {
    fn place(&mut self, heading: Heading) -> usize {
        *self.positions.entry(heading).or_insert_with_key(|heading| {
            self.headings.push(heading.clone());
            self.headings.len() - 1
        })
    }
}
