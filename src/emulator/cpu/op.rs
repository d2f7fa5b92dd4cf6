//! The operations that the interpreter runs.

/// An index into a thread's registers and temporaries. A slot holds its value zero-extended.
pub type Slot = u16;

/// How many slots a thread has.
pub const SLOTS: usize = 512;

/// A pure function that is too rare to deserve an operation of its own.
pub type Helper = fn([u64; 4]) -> u64;

/// The bits of a value that is `size` bytes wide.
pub const fn mask(size: u8) -> u64 {
    u64::MAX >> padding(size)
}

/// How many bits of a slot a value of `size` bytes leaves unused.
pub const fn padding(size: u8) -> u8 {
    64 - 8 * size
}

/// An operation on two integers of the same width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Sar,
    /// Sign-extends the left operand and masks it with the right.
    Extend,
    /// Whether the signed difference overflows.
    Borrows,
    Eq,
    Ne,
    Below,
    BelowEq,
    Above,
    AboveEq,
    Less,
    LessEq,
    Greater,
    GreaterEq,
}

impl Binary {
    #[inline(always)]
    pub fn apply(self, padding: u8, a: u64, b: u64) -> u64 {
        let raise = |value: u64| value.wrapping_shl(padding.into());
        let signed = |value: u64| raise(value) as i64;
        let mask = u64::MAX.wrapping_shr(padding.into());
        match self {
            Self::Add => a.wrapping_add(b) & mask,
            Self::Sub => a.wrapping_sub(b) & mask,
            Self::Mul => a.wrapping_mul(b) & mask,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl if b < 64 => (a << b) & mask,
            Self::Shr if b < 64 => a >> b,
            Self::Shl | Self::Shr => 0,
            Self::Sar => ((signed(a) >> b.min(63)) as u64).wrapping_shr(padding.into()),
            Self::Extend => signed(a).wrapping_shr(padding.into()) as u64 & b,
            Self::Borrows => signed(a).overflowing_sub(signed(b)).1.into(),
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Below => (a < b).into(),
            Self::BelowEq => (a <= b).into(),
            Self::Above => (a > b).into(),
            Self::AboveEq => (a >= b).into(),
            Self::Less => (signed(a) < signed(b)).into(),
            Self::LessEq => (signed(a) <= signed(b)).into(),
            Self::Greater => (signed(a) > signed(b)).into(),
            Self::GreaterEq => (signed(a) >= signed(b)).into(),
        }
    }

    /// The comparison with the opposite answer, if this is a comparison.
    pub fn negated(self) -> Option<Self> {
        Some(match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Below => Self::AboveEq,
            Self::BelowEq => Self::Above,
            Self::Above => Self::BelowEq,
            Self::AboveEq => Self::Below,
            Self::Less => Self::GreaterEq,
            Self::LessEq => Self::Greater,
            Self::Greater => Self::LessEq,
            Self::GreaterEq => Self::Less,
            _ => return None,
        })
    }

    /// The operation that gives the same answer with the operands exchanged.
    pub fn swapped(self) -> Option<Self> {
        Some(match self {
            Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor | Self::Eq | Self::Ne => self,
            Self::Below => Self::Above,
            Self::BelowEq => Self::AboveEq,
            Self::Above => Self::Below,
            Self::AboveEq => Self::BelowEq,
            Self::Less => Self::Greater,
            Self::LessEq => Self::GreaterEq,
            Self::Greater => Self::Less,
            Self::GreaterEq => Self::LessEq,
            _ => return None,
        })
    }
}

/// How a memory access takes part in synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum AccessKind {
    Plain,
    /// The first access of an atomic instruction.
    Atomic,
    /// A later access of an atomic instruction: no other thread can come in before it.
    Joined,
    /// A load that takes a reservation.
    Reserve,
    /// A store that happens only while the reservation stands.
    Conditional,
}

impl AccessKind {
    pub const ALL: [Self; 5] = [Self::Plain, Self::Atomic, Self::Joined, Self::Reserve, Self::Conditional];
}

/// What an access orders besides itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Order {
    #[default]
    Relaxed,
    /// A load that comes before all later accesses, and after any earlier `Release`.
    Acquire,
    /// One that may overtake such a release, as `ldapr` does.
    AcquirePc,
    /// A store that comes after all earlier accesses.
    Release,
}

impl Order {
    const ALL: [Self; 4] = [Self::Relaxed, Self::Acquire, Self::AcquirePc, Self::Release];
}

/// An instruction that orders the accesses before it against those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Fence {
    Full,
    /// All but a store against a later load, as `lwsync` does.
    Light,
    /// Loads against everything.
    Loads,
    /// Stores against stores.
    Stores,
    /// `isb` and `isync`: loads that an earlier branch depends on, against everything.
    Context,
    /// Everything against stores.
    BeforeStores,
    /// Loads against loads.
    BetweenLoads,
}

impl Fence {
    pub const ALL: [Self; 7] = [
        Self::Full,
        Self::Light,
        Self::Loads,
        Self::Stores,
        Self::Context,
        Self::BeforeStores,
        Self::BetweenLoads,
    ];
}

/// Why an instruction needs the kernel or the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    SystemCall,
    /// The registers are set as for a transaction that began.
    BeginTransaction,
    EndTransaction,
    /// Raised only inside a transaction.
    AbortTransaction,
    /// The instruction has read the cycle counter, which all threads have in common.
    ReadCounter,
    /// The instruction raises this signal.
    Signal(u8),
    /// The emulator does not know the instruction.
    Unsupported,
    /// The instruction has not run. See `Code::set_breakpoints`.
    Breakpoint,
    /// There is no executable memory at the address.
    NotExecutable,
}

/// Expands `$then!` with the arithmetic and the comparisons, each followed by the names of its forms.
macro_rules! with_binary_forms {
    ($then:ident) => {
        $then! {
            [Add AddImm] [Sub SubImm] [Mul MulImm] [And AndImm] [Or OrImm] [Xor XorImm] [Shl ShlImm] [Shr ShrImm]
            [Sar SarImm] [Extend ExtendImm] [Borrows BorrowsImm];
            [Eq EqImm IfEq IfEqImm] [Ne NeImm IfNe IfNeImm]
            [Below BelowImm IfBelow IfBelowImm] [BelowEq BelowEqImm IfBelowEq IfBelowEqImm]
            [Above AboveImm IfAbove IfAboveImm] [AboveEq AboveEqImm IfAboveEq IfAboveEqImm]
            [Less LessImm IfLess IfLessImm] [LessEq LessEqImm IfLessEq IfLessEqImm]
            [Greater GreaterImm IfGreater IfGreaterImm] [GreaterEq GreaterEqImm IfGreaterEq IfGreaterEqImm]
        }
    };
}
pub(super) use with_binary_forms;

/// Where a binary operation takes its right operand from, and whether it branches.
#[derive(Clone, Copy, Debug)]
#[cfg(target_arch = "x86_64")]
pub enum Form {
    Slots,
    Immediate,
    IfSlots,
    IfImmediate,
}

macro_rules! declare_opcodes {
    ($([$op:ident $op_imm:ident])+; $([$cmp:ident $cmp_imm:ident $if:ident $if_imm:ident])+) => {
        /// What an `Op` does. A binary operation sets `d` from `a` and either `b` or `imm`. Its `If`
        /// forms leave the trace instead; there `imm` holds the target below any 32-bit operand.
        /// Whatever leaves a trace has in `d` the number of instructions that it completes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Opcode {
            $($op, $op_imm,)+
            $($cmp, $cmp_imm, $if, $if_imm,)+
            /// Leaves the trace if `a` has any, or none, of the operand's bits.
            IfAnyImm,
            IfNoneImm,
            /// `d = imm`
            Constant,
            /// `d = a`
            Move,
            /// `d = if slot imm { a } else { b }`
            Select,
            /// `d = helper(a, b, c, d)`, where `imm` packs `c`, `d` and the helper's number.
            Help,
            /// `d = [a + imm]`
            Load1,
            Load2,
            Load4,
            Load8,
            /// `[a + imm] = b`
            Store1,
            Store2,
            Store4,
            Store8,
            /// An access that is not both plain and relaxed.
            LoadSpecial,
            StoreSpecial,
            /// Tells the bus of fence number `imm`.
            Fence,
            /// Skips the next operation if `a` is zero.
            SkipUnless,
            /// Goes on at operation `imm`.
            Jump,
            /// Goes on at the guest address `imm`, and becomes a `Jump`. If `a` is not zero, the `If`
            /// that many operations back leads here. `b` of the trace's instructions have run.
            Link,
            /// Goes on at the guest address in `a`.
            JumpIndirect,
            /// Stops with trap number `imm`.
            Trap,
            /// Notes that `b` of the trace's instructions have run, and becomes a `Trap` if `padding` is
            /// not zero, or else a `JumpIndirect`.
            FirstExit,
        }

        impl Opcode {
            pub fn computing(op: Binary, immediate: bool) -> Self {
                match (op, immediate) {
                    $((Binary::$op, false) => Self::$op, (Binary::$op, true) => Self::$op_imm,)+
                    $((Binary::$cmp, false) => Self::$cmp, (Binary::$cmp, true) => Self::$cmp_imm,)+
                }
            }

            #[cfg(target_arch = "x86_64")]
            pub fn binary(self) -> Option<(Binary, Form)> {
                Some(match self {
                    $(Self::$op => (Binary::$op, Form::Slots), Self::$op_imm => (Binary::$op, Form::Immediate),)+
                    $(Self::$cmp => (Binary::$cmp, Form::Slots), Self::$cmp_imm => (Binary::$cmp, Form::Immediate),)+
                    $(Self::$if => (Binary::$cmp, Form::IfSlots), Self::$if_imm => (Binary::$cmp, Form::IfImmediate),)+
                    _ => return None,
                })
            }

            pub fn branching(op: Binary, immediate: bool) -> Option<Self> {
                match (op, immediate) {
                    $((Binary::$cmp, false) => Some(Self::$if), (Binary::$cmp, true) => Some(Self::$if_imm),)+
                    _ => None,
                }
            }
        }
    };
}
with_binary_forms!(declare_opcodes);

/// One step of the interpreter.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub opcode: Opcode,
    pub padding: u8,
    pub d: Slot,
    pub a: Slot,
    pub b: Slot,
    pub imm: u64,
}

impl Op {
    pub const fn new(opcode: Opcode) -> Self {
        Self { opcode, padding: 0, d: 0, a: 0, b: 0, imm: 0 }
    }

    /// The operation that a taken `If` goes on at.
    #[inline(always)]
    pub fn target(self) -> usize {
        self.imm as u32 as usize
    }

    /// The constant that an `If` compares with.
    #[inline(always)]
    pub fn comparand(self) -> u64 {
        (self.imm as i64 >> 32) as u64 & u64::MAX.wrapping_shr(self.padding.into())
    }

    /// What `padding` holds in a load or store.
    pub fn pack(size: u8, kind: AccessKind, order: Order) -> u8 {
        (kind as u8) << 4 | (order as u8) << 2 | size.ilog2() as u8
    }

    /// Undoes `pack`.
    #[inline(always)]
    pub fn access(self) -> (u8, AccessKind, Order) {
        let packed = usize::from(self.padding);
        (1 << (packed & 3), AccessKind::ALL[packed >> 4], Order::ALL[packed >> 2 & 3])
    }

    pub fn set_target(&mut self, target: usize) {
        self.imm = self.imm & !0xffff_ffff | target as u64;
    }
}
