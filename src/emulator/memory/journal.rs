//! The snapshot, and going back to it.

use super::{INACCESSIBLE, LINE, LINES_PER_PAGE, Memory, Regions, SAVED, SpaceId};

/// What has changed since the snapshot.
#[derive(Clone, Default)]
pub(super) struct Journal {
    /// Those of each space that the snapshot has.
    pub regions: Vec<Regions>,
    /// A bit for each space.
    pub regions_changed: u64,
    pub code_changed: bool,
    /// Each line's number, tag and contents.
    pub lines: Vec<(u32, u16, [u8; LINE])>,
    /// Each page's space, number and frame.
    pub pages: Vec<(SpaceId, u32, u32)>,
    /// Frames for pages that the snapshot does not have; the first `spares_used` are taken.
    pub spares: Vec<u32>,
    pub spares_used: usize,
}

impl Memory {
    #[inline(always)]
    pub(super) fn save(&mut self, line: usize) {
        if self.tags[line] & SAVED == 0 {
            self.journal_line(line);
        }
    }

    #[inline(never)]
    fn journal_line(&mut self, line: usize) {
        if let Some(journal) = &mut self.journal {
            let contents = self.bytes[line * LINE..][..LINE].try_into().expect("a line has LINE bytes");
            journal.lines.push((line as u32, self.tags[line], contents));
            self.tags[line] |= SAVED;
        }
    }

    /// Makes the present state the one that `restore` goes back to, with writable memory shared
    /// unless it is assigned to a thread.
    pub fn snapshot(&mut self) {
        self.journal = Some(Journal::default());
        let mut regions = Vec::new();
        for space in 0..self.space_count {
            self.enter(space);
            for index in 0..self.regions.0.len() {
                self.regions.0[index].is_recent = false;
                self.retag(index);
            }
            regions.push(self.regions.clone());
        }
        self.enter(0);
        self.tags.iter_mut().for_each(|tag| *tag &= !SAVED);
        self.journal = Some(Journal { regions, ..Journal::default() });
        self.digest = 0;
    }

    /// Undoes everything since the snapshot, and enters the first space. Says whether that affects executable memory.
    pub fn restore(&mut self) -> bool {
        self.enter(0);
        let Some(journal) = &mut self.journal else { return false };
        for (line, tag, contents) in &journal.lines {
            self.bytes[*line as usize * LINE..][..LINE].copy_from_slice(contents);
            self.tags[*line as usize] = *tag;
        }
        journal.lines.clear();
        while let Some((space, page, frame)) = journal.pages.pop() {
            let frames =
                if space == 0 { &mut self.frames } else { &mut self.spaces[usize::from(space)].frames };
            frames[page as usize] = frame;
        }
        for &spare in &journal.spares[..std::mem::take(&mut journal.spares_used)] {
            self.tags[spare as usize / LINE..][..LINES_PER_PAGE].fill(INACCESSIBLE);
        }
        if let changed @ 1.. = std::mem::take(&mut journal.regions_changed) {
            for (space, saved) in
                journal.regions.iter().enumerate().filter(|(space, _)| changed >> space & 1 != 0)
            {
                let regions = if space == 0 { &mut self.regions } else { &mut self.spaces[space].regions };
                regions.0.clone_from(&saved.0);
            }
        }
        self.space_count = journal.regions.len() as SpaceId;
        self.lent.clear();
        (self.foreign_accesses, self.is_exhausted, self.digest) = (0, false, 0);
        std::mem::take(&mut journal.code_changed)
    }
}
