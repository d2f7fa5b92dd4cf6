//! Enums that cross a process boundary as numbers and reach users as names.

/// Declares an enum with `ALL`, `NAMES`, `name` and `from_number`, from one list of variants.
macro_rules! numbered {
    ($(#[$meta:meta])* pub enum $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type { $($(#[$doc])* $variant,)+ }

        // No one program uses every conversion of every enum.
        #[allow(dead_code)]
        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($name),+];

            pub const fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            pub fn from_number(number: u64) -> Option<Self> {
                Self::ALL.get(number as usize).copied()
            }
        }

        impl core::fmt::Display for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
