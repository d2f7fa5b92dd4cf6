//! Guest addresses and failures, in words.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::{Fatal, File, Machine, ThreadId};
use crate::emulator::memory::{Backing, MAX_RESIDENT};
use crate::process::signal_name;
use crate::symbols::{Module, Place};

/// As the rest of a sentence about the thread.
impl std::fmt::Display for Fatal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exit(status) => write!(f, "exits with status {status}"),
            Self::Signal(signal) => write!(f, "raises {}", signal_name((*signal).into())),
            Self::BadAccess(address) => write!(f, "crashes on the address {address:#x}"),
            Self::Unsupported(what) => write!(f, "needs {what}"),
        }
    }
}

impl File {
    /// Reading debug information is slow, so each thread keeps the last few modules.
    pub fn module(&self) -> Option<Rc<Module>> {
        const KEPT: usize = 4;
        type Kept = Vec<(Arc<[u8]>, Rc<Module>)>;
        thread_local!(static MODULES: RefCell<Kept> = const { RefCell::new(Vec::new()) });
        MODULES.with_borrow_mut(|kept| {
            if let Some((_, module)) = kept.iter().find(|(contents, _)| Arc::ptr_eq(contents, &self.contents))
            {
                return Some(Rc::clone(module));
            }
            let module = Rc::new(Module::new(Arc::clone(&self.contents), self.host_path.as_deref()).ok()?);
            kept.truncate(KEPT - 1);
            kept.insert(0, (Arc::clone(&self.contents), Rc::clone(&module)));
            Some(module)
        })
    }
}

impl Machine {
    /// The file that is mapped at an address.
    pub fn file_at(&self, address: u64) -> Option<File> {
        let Backing::File { name, .. } = &self.memory.region(address)?.backing else { return None };
        self.files.get(name)
    }

    pub fn place(&self, address: u64) -> Place {
        let in_file = || {
            let region = self.memory.region(address)?;
            let Backing::File { offset, name, .. } = &region.backing else { return None };
            let (file, offset) = (self.files.get(name)?, offset + (address - region.range.start));
            let name = file.module_name()?;
            Place::in_module(name, &*file.module()?, offset)
        };
        in_file().unwrap_or(Place::outside_modules(address))
    }

    /// The instruction at an address, as a noun phrase.
    pub fn describe_instruction(&self, address: u64) -> String {
        if let Some(instruction) = self.code.disassemble(&self.memory, address) {
            return format!("the instruction `{instruction}`");
        }
        let mut bytes = [0; 8];
        let count = self.memory.fetch(address, &mut bytes);
        bytes[..count].iter().fold("the instruction that starts with the bytes".into(), |text, byte| {
            format!("{text} {byte:02x}")
        })
    }

    /// What to say if `Memory::is_exhausted`.
    pub fn exhaustion() -> String {
        format!("it touched more memory than the {} MiB that explore allows", MAX_RESIDENT >> 20)
    }

    /// What ended the process, as a clause.
    pub fn describe_fatal(&self, thread: ThreadId, fatal: &Fatal) -> String {
        let place = self.place(self.threads[thread].cpu.pc(&self.code));
        let what = match fatal {
            Fatal::Unsupported(what) => return format!("explore does not support {what}, at {place}"),
            Fatal::Exit(status) => format!("it exited with status {status}"),
            Fatal::Signal(signal) => format!("it raised {} at {place}", signal_name((*signal).into())),
            Fatal::BadAccess(address) => format!("it crashed at {place}, on the address {address:#x}"),
        };
        match self.console().as_str() {
            "" => what,
            said => format!("{what}, saying: {said}"),
        }
    }
}
