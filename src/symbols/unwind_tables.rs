//! A module's rules for finding the caller of a frame.

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EndianArcSlice, FrameDescriptionEntry, LittleEndian, UnwindSection,
};

pub type Reader = EndianArcSlice<LittleEndian>;

pub struct UnwindTables {
    pub eh_frame: EhFrame<Reader>,
    pub bases: BaseAddresses,
    /// Sorted by address.
    descriptions: Vec<FrameDescriptionEntry<Reader>>,
}

impl UnwindTables {
    pub(super) fn read(eh_frame: EhFrame<Reader>, bases: BaseAddresses) -> Self {
        let (mut entries, mut descriptions) = (eh_frame.entries(&bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry {
                descriptions.extend(partial.parse(EhFrame::cie_from_offset));
            }
        }
        descriptions.sort_by_key(FrameDescriptionEntry::initial_address);
        Self { eh_frame, bases, descriptions }
    }

    /// The rules of the function at `address`.
    pub fn description(&self, address: u64) -> Option<&FrameDescriptionEntry<Reader>> {
        let after = self.descriptions.partition_point(|entry| entry.initial_address() <= address);
        Some(&self.descriptions[after.checked_sub(1)?]).filter(|entry| entry.contains(address))
    }
}
