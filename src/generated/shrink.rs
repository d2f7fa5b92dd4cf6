//! Leaves out of a failing program whatever the fault does not need.

use crate::workloads::generated::*;
use crate::world::Storage;

/// The simplest program that could be found for which `fails` holds. Every candidate is legal, since
/// every genome is.
pub fn shrink(mut best: Genome, mut fails: impl FnMut(Genome) -> bool) -> Genome {
    // A program that has passed would only be tried again by another name.
    let mut tried = Vec::new();
    loop {
        let before = best;
        for (omit, plain) in edits(best) {
            let candidate = Genome { omit: best.omit | omit, plain: best.plain | plain, ..best };
            let program = candidate.program();
            let identity = (program.objects, program.steps.to_vec());
            if weight(&program) < weight(&best.program()) && !tried.contains(&identity) {
                tried.push(identity);
                best = if fails(candidate) { candidate } else { best };
            }
        }
        if best == before {
            return best;
        }
    }
}

/// A sentence on what shrinking achieved.
pub fn summary(original: Genome, shrunk: Genome) -> String {
    match [original, shrunk].map(|genome| genome.program().steps.len()) {
        [before, after] if after < before => {
            format!("The program was shrunk from {before} steps to {after}.")
        }
        [steps, _] => format!("The program was not seen to fail with fewer than its {steps} steps."),
    }
}

/// Bits to add to the masks `omit` and `plain`, the boldest first.
fn edits(genome: Genome) -> Vec<(u64, u64)> {
    let pieces = genome.pieces();
    let kept: Vec<usize> = (0..pieces.len()).filter(|index| genome.omit >> index & 1 == 0).collect();
    let mask = |indices: &mut dyn Iterator<Item = &usize>| indices.fold(0, |mask, index| mask | 1 << index);
    let mut omissions: Vec<u64> = Vec::new();
    for object in 0..OBJECTS as u8 {
        omissions.push(mask(&mut kept.iter().filter(|index| pieces[**index].object == object)));
    }
    for thread in 0..THREADS as u8 {
        omissions.push(mask(&mut kept.iter().filter(|index| pieces[**index].thread == thread)));
    }
    // From the end, where a piece can go without upsetting the schedule of those before it.
    for length in [8, 4, 2, 1] {
        omissions.extend(kept.rchunks(length).map(|run| mask(&mut run.iter())));
    }
    let plainings = [u64::MAX].into_iter().chain((0..PLAIN_BITS).map(|bit| 1 << bit));
    let every_bit = (1 << PLAIN_BITS) - 1;
    omissions.into_iter().map(|omit| (omit, 0)).chain(plainings.map(|plain| (0, plain & every_bit))).collect()
}

/// Its steps, and then its unusual details.
fn weight(program: &Program) -> (usize, usize) {
    let of_step = |step: &Step| match step.op {
        Op::Lock(_, patience) | Op::Take(patience) => usize::from(patience != Patience::Block),
        Op::Wait(patience, times) => {
            usize::from(patience != Patience::Block) + usize::from(times != Times::Exactly(1))
        }
        Op::Notify(reach) | Op::NotifyBare(reach) => usize::from(reach == Reach::All),
        Op::Abandon | Op::SetCeiling => 2,
        _ => 0,
    };
    let of_object = |Declaration { variety, storage }: &Declaration| {
        usize::from(*variety != variety.plain()) + usize::from(*storage != Storage::Stack)
    };
    let of_step = |step: &Step| of_step(step) + usize::from(step.timing != Timing::Timed);
    let details = program.steps.iter().map(of_step).chain(program.objects.iter().flatten().map(of_object));
    (program.steps.len(), details.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_fault_needs_is_left() {
        let tries_to_write = |genome: Genome| {
            genome.program().steps.iter().any(|step| step.op == Op::Lock(Mode::Write, Patience::Try))
        };
        let genomes = (1..2000).map(|number| Genome { mix: Mix::Mixed, number, omit: 0, plain: 0 });
        let failing: Vec<_> = genomes.filter(|genome| tries_to_write(*genome)).collect();
        assert!(failing.len() > 50);
        for genome in failing {
            let shrunk = shrink(genome, tries_to_write);
            assert!(tries_to_write(shrunk));
            assert_eq!(weight(&shrunk.program()), (2, 1), "{shrunk:?}");
        }
    }
}
