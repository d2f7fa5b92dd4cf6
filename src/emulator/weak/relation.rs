//! Relations between the events of an execution, with the operators that memory models are written in.

use std::ops::{BitAnd, BitOr};

use crate::emulator::kernel::members;

/// A square matrix of bits.
#[derive(Clone, PartialEq, Eq)]
pub struct Relation {
    size: usize,
    words: Vec<u64>,
}

impl Relation {
    pub fn new(size: usize, holds: impl Fn(usize, usize) -> bool) -> Self {
        let mut relation = Self::empty(size);
        for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
            if holds(from, to) {
                relation.insert(from, to);
            }
        }
        relation
    }

    pub fn empty(size: usize) -> Self {
        Self { size, words: vec![0; size * size.div_ceil(64)] }
    }

    fn width(&self) -> usize {
        self.size.div_ceil(64)
    }

    pub fn insert(&mut self, from: usize, to: usize) {
        let index = from * self.width() + to / 64;
        self.words[index] |= 1 << (to % 64);
    }

    pub fn has(&self, from: usize, to: usize) -> bool {
        self.words[from * self.width() + to / 64] >> (to % 64) & 1 != 0
    }

    pub fn successors(&self, from: usize) -> impl Iterator<Item = usize> {
        let row = self.words[from * self.width()..][..self.width()].iter().enumerate();
        row.flat_map(|(index, &word)| members(word).map(move |bit| 64 * index + bit))
    }

    pub fn filter(&self, holds: impl Fn(usize, usize) -> bool) -> Self {
        let mut kept = Self::empty(self.size);
        for from in 0..self.size {
            self.successors(from).filter(|&to| holds(from, to)).for_each(|to| kept.insert(from, to));
        }
        kept
    }

    /// The sequence `self; next`.
    pub fn then(&self, next: &Self) -> Self {
        let (mut both, width) = (Self::empty(self.size), self.width());
        for (from, row) in both.words.chunks_mut(width).enumerate() {
            for middle in self.successors(from) {
                row.iter_mut().zip(&next.words[middle * width..]).for_each(|(word, more)| *word |= more);
            }
        }
        both
    }

    /// `self+`
    pub fn transitive(&self) -> Self {
        let (mut closure, width) = (self.clone(), self.width());
        for (middle, from) in (0..self.size).flat_map(|middle| (0..self.size).map(move |from| (middle, from)))
        {
            if closure.has(from, middle) {
                for index in 0..width {
                    closure.words[from * width + index] |= closure.words[middle * width + index];
                }
            }
        }
        closure
    }

    /// `self?`
    pub fn reflexive(mut self) -> Self {
        (0..self.size).for_each(|event| self.insert(event, event));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    pub fn is_irreflexive(&self) -> bool {
        (0..self.size).all(|event| !self.has(event, event))
    }

    pub fn is_acyclic(&self) -> bool {
        self.transitive().is_irreflexive()
    }
}

impl BitOr<&Relation> for Relation {
    type Output = Self;

    fn bitor(mut self, other: &Self) -> Self {
        self.words.iter_mut().zip(&other.words).for_each(|(word, more)| *word |= more);
        self
    }
}

impl BitAnd<&Relation> for Relation {
    type Output = Self;

    fn bitand(mut self, other: &Self) -> Self {
        self.words.iter_mut().zip(&other.words).for_each(|(word, kept)| *word &= kept);
        self
    }
}
