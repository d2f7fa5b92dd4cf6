//! POSIX's objects, each change of them one atomic step. Whatever POSIX leaves undefined is a panic.

#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    pub is_recursive: bool,
    pub checks_errors: bool,
    pub is_robust: bool,
    pub has_ceiling: bool,
}

/// Sets of threads are bit masks.
#[derive(Debug, Default)]
pub struct Lock {
    writer: u8,
    readers: u8,
    /// Those inside a lock call, or inside a condition wait that uses this mutex.
    pub callers: u8,
    /// Those of them that readers may have to queue behind.
    pub waiting_writers: u8,
    pub attributes: Attributes,
    /// How often its holder has taken it again.
    depth: u32,
    /// Whether a holder has died, and nobody has made it consistent.
    pub is_inconsistent: bool,
}

impl Lock {
    pub fn with(attributes: Attributes) -> Self {
        Self { attributes, ..Self::default() }
    }

    /// If the thread holds it already, whether it may take it again.
    pub fn reenter(&mut self, thread: u8) -> Option<bool> {
        let Attributes { is_recursive, checks_errors, .. } = self.attributes;
        (self.writer == thread && (is_recursive || checks_errors)).then(|| {
            self.depth += u32::from(is_recursive);
            is_recursive
        })
    }

    pub fn die_holding(&mut self) {
        assert!(self.attributes.is_robust && !self.is_inconsistent, "a thread dies with {self:?}");
        (self.writer, self.is_inconsistent) = (0, true);
    }

    pub fn try_take(&mut self, thread: u8, is_shared: bool, prefers_writers: bool) -> bool {
        assert_eq!((self.writer | self.readers) & thread, 0, "a thread asks for a lock that it holds");
        let in_the_way = match is_shared {
            true if prefers_writers => self.writer | self.waiting_writers,
            true => self.writer,
            false => self.writer | self.readers,
        };
        if in_the_way == 0 {
            *if is_shared { &mut self.readers } else { &mut self.writer } |= thread;
        }
        in_the_way == 0
    }

    pub fn release(&mut self, thread: u8) {
        assert_ne!(
            (self.writer | self.readers) & thread,
            0,
            "a thread releases a lock that it does not hold"
        );
        assert!(!self.is_inconsistent, "a thread releases a mutex that it has not made consistent");
        match self.depth.checked_sub(1) {
            Some(depth) => self.depth = depth,
            None => (self.writer, self.readers) = (self.writer & !thread, self.readers & !thread),
        }
    }
}

#[derive(Debug)]
pub enum State {
    Uninitialised,
    Attributes(Attributes),
    Variable(u64),
    Lock(Lock),
    Sem {
        value: i64,
        takers: u8,
    },
    /// `notifiers` are those whose signal or broadcast has not returned, which glibc wants finished.
    Cond {
        blocked: u8,
        notifiers: u8,
    },
    Barrier {
        members: u32,
        blocked: u8,
    },
    Once {
        is_running: bool,
        is_done: bool,
    },
    Destroyed,
}

impl State {
    pub fn lock(&mut self) -> &mut Lock {
        let Self::Lock(lock) = self else { panic!("a lock call on {self:?}") };
        lock
    }

    pub fn sem(&mut self) -> (&mut i64, &mut u8) {
        let Self::Sem { value, takers } = self else { panic!("a semaphore call on {self:?}") };
        (value, takers)
    }

    pub fn cond(&mut self) -> (&mut u8, &mut u8) {
        let Self::Cond { blocked, notifiers } = self else { panic!("a condition variable call on {self:?}") };
        (blocked, notifiers)
    }

    /// Whether the thread is still blocked on a condition variable or a barrier. Once it is not, the
    /// object may be gone.
    pub fn blocks(&self, thread: u8) -> bool {
        matches!(self, Self::Cond { blocked, .. } | Self::Barrier { blocked, .. } if blocked & thread != 0)
    }

    pub fn destroy(&mut self) {
        let is_idle = match *self {
            Self::Lock(Lock { writer, readers, callers, is_inconsistent, .. }) => {
                writer | readers | callers == 0 && !is_inconsistent
            }
            Self::Sem { takers, .. } => takers == 0,
            Self::Cond { blocked, notifiers } => blocked | notifiers == 0,
            Self::Barrier { blocked, .. } => blocked == 0,
            Self::Uninitialised
            | Self::Attributes(_)
            | Self::Variable(_)
            | Self::Once { .. }
            | Self::Destroyed => false,
        };
        assert!(is_idle, "a thread destroys {self:?}");
        *self = Self::Destroyed;
    }
}
