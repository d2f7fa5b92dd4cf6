//! The round's words, and what using them orders under weak memory.

use super::{RoleEvent, RoleSimulation};
use crate::emulator::cpu::Access;
use crate::explore::simulation::{Control, EventKind};
use crate::world::Word;

/// For the memory model, the words lie below the guest.
fn access(word: Word, stored: Option<u64>) -> Access {
    Access::plain(8 * (1 + u64::from(word.0)), 8, stored)
}

impl RoleSimulation {
    /// Orders nothing. Returns what the word held.
    #[inline(always)]
    pub(super) fn update_word(&mut self, word: Word, update: impl FnOnce(u64) -> Option<u64>) -> u64 {
        let before = self.subject.words[word.0 as usize];
        if let Some(value) = update(before) {
            self.subject.words[word.0 as usize] = value;
            self.note_progress();
        }
        before
    }

    /// The same between full fences, so that the workload may conclude from it what came before what.
    #[inline(always)]
    pub(super) fn update_word_in_order(
        &mut self,
        word: Word,
        update: impl FnOnce(u64) -> Option<u64>,
    ) -> u64 {
        if self.weak.is_on {
            self.synchronise(self.current_thread());
            let address = access(word, None).address;
            self.weak.views.settle(address..address + 8);
        }
        self.update_word(word, update)
    }

    /// A plain load or store, which may be weak.
    #[inline(always)]
    pub(super) fn access_protected(
        &mut self,
        word: Word,
        stored: Option<u64>,
        control: &mut Control<'_>,
    ) -> u64 {
        let latest = self.subject.words[word.0 as usize];
        let found = self.access_own(access(word, stored), latest, Some((false, control)));
        if found.is_some() {
            let event = if stored.is_some() { RoleEvent::WroteDataEarly } else { RoleEvent::ReadOldData };
            self.note(self.current_thread(), EventKind::Subject(event));
        }
        let found = found.unwrap_or_else(|| self.update_word(word, |_| stored));
        if stored.is_some() { 0 } else { found }
    }
}
