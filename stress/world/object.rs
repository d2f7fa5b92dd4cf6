//! Handles to the memory that tested functions work on.

/// An opaque handle to one object. Never zero, so a zero word can mean "none".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub u64);

numbered! {
    /// The C type that an object holds.
    pub enum Primitive {
        Mutex = "mutex",
        Cond = "condition variable",
        Rwlock = "rwlock",
        Spin = "spinlock",
        Sem = "semaphore",
        Barrier = "barrier",
        Once = "once control",
        /// Stands for a thread's life in a releasing call, as an extra argument that the function ignores.
        Thread = "thread",
        Attributes = "attributes object",
        ThreadAttributes = "thread attributes object",
        /// Eight bytes that a function reads or fills in through a pointer.
        Variable = "variable",
        Plain = "block",
        /// What an engine makes instead of a mutex or a rwlock under `--lock`. Its `Shape` has its size.
        CustomLock = "lock",
    }
}

impl Primitive {
    /// The size of the C type on 64-bit Linux. Only the mutex differs between ABIs.
    pub const fn size(self, mutex_size: u32) -> u32 {
        match self {
            Self::Mutex => mutex_size,
            Self::CustomLock => 0,
            Self::Cond => 48,
            Self::Rwlock => 56,
            Self::Spin | Self::Once => 4,
            Self::Sem | Self::Barrier => 32,
            Self::ThreadAttributes => 64,
            Self::Thread | Self::Attributes | Self::Variable | Self::Plain => 8,
        }
    }

    /// Whether it only carries the arguments or the results of a call.
    pub const fn is_incidental(self) -> bool {
        matches!(self, Self::Attributes | Self::ThreadAttributes | Self::Variable)
    }
}

numbered! {
    /// Where an object lives, and what becomes of that memory when the object is retired.
    pub enum Storage {
        /// A frame on the creating role's stack, overwritten at once.
        Stack = "stack",
        /// A block from `malloc`, freed and allocated again at once.
        Heap = "heap",
        /// A mapping that loses all permissions.
        Protected = "protected",
        /// A mapping that is removed.
        Unmapped = "unmapped",
    }
}

/// What a workload asks for when it needs an object.
#[derive(Clone, Copy, Debug)]
pub struct ObjectSpec {
    pub primitive: Primitive,
    pub storage: Storage,
    /// The kernel follows pointers into this object (robust, priority-inheriting or process-shared),
    /// so no part of it may be made inaccessible while it lives.
    pub kernel_visible: bool,
}

impl ObjectSpec {
    /// A process-private object on the stack.
    pub const fn local(primitive: Primitive) -> Self {
        Self { primitive, storage: Storage::Stack, kernel_visible: false }
    }
}
