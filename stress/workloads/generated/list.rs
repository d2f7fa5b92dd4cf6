//! A short list that needs no allocator.

use core::ops::Deref;

#[derive(Clone, Copy, Debug)]
pub struct List<T, const ROOM: usize> {
    items: [T; ROOM],
    length: usize,
}

impl<T: Copy, const ROOM: usize> List<T, ROOM> {
    /// An empty list. `filler` is never seen.
    pub fn new(filler: T) -> Self {
        Self { items: [filler; ROOM], length: 0 }
    }

    pub fn push(&mut self, item: T) {
        self.items[self.length] = item;
        self.length += 1;
    }

    pub fn pop_if(&mut self, is_unwanted: impl FnOnce(T) -> bool) -> Option<T> {
        let last = self.last().copied().filter(|last| is_unwanted(*last))?;
        self.length -= 1;
        Some(last)
    }
}

impl<T, const ROOM: usize> Deref for List<T, ROOM> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items[..self.length]
    }
}
