//! The names of the fields inside each library's synchronisation objects.
//!
//! They label evidence and name a generated program's bug, but decide no verdict.
//! Where glibc has had several layouts the
//! version picks one, so a vendor's backport can make a label wrong while its offset stays right.

use crate::libc::{Arch, Flavour, Libc};
use crate::world::Primitive;

/// Each field's offset, size and name.
type Fields = &'static [(u32, u32, &'static str)];

/// A named part of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub offset: u32,
    pub size: u32,
    pub name: &'static str,
}

/// The size of `pthread_mutex_t`.
pub fn mutex_size(libc: &Libc) -> u32 {
    match libc.flavour {
        Flavour::Glibc => libc.arch.facts().glibc_mutex_size,
        Flavour::Musl => 40,
    }
}

/// The field that holds the byte at `offset`.
pub fn field(libc: &Libc, primitive: Primitive, offset: i64) -> Option<Field> {
    field_in(libc.flavour, &libc.version, libc.arch, primitive, offset)
}

/// As `field`, for a build that is known only from a record.
pub fn field_in(
    flavour: Flavour,
    version: &str,
    arch: Arch,
    primitive: Primitive,
    offset: i64,
) -> Option<Field> {
    let offset = u32::try_from(offset).ok()?;
    let fields = match flavour {
        Flavour::Glibc => glibc(primitive, minor_version(version), arch),
        Flavour::Musl => musl(primitive),
    };
    let &(offset, size, name) =
        fields.iter().find(|(start, size, _)| (*start..start + size).contains(&offset))?;
    Some(Field { offset, size, name })
}

/// Such as `__kind`, `__wseq+4` or `offset 52`.
pub fn label(libc: &Libc, primitive: Primitive, offset: i64) -> String {
    match field(libc, primitive, offset).map(|field| (field.name, offset - i64::from(field.offset))) {
        Some((name, 0)) => name.into(),
        Some((name, within)) => format!("{name}+{within}"),
        None => format!("offset {offset}"),
    }
}

fn minor_version(version: &str) -> u32 {
    version
        .split(|c: char| !c.is_ascii_digit())
        .nth(1)
        .and_then(|minor| minor.parse().ok())
        .unwrap_or(u32::MAX)
}

#[rustfmt::skip]
fn glibc(primitive: Primitive, minor: u32, arch: Arch) -> Fields {
    match primitive {
        Primitive::Mutex if !arch.has_transactions() => &[
            (0, 4, "__lock"), (4, 4, "__count"), (8, 4, "__owner"), (12, 4, "__nusers"), (16, 4, "__kind"),
            (20, 4, "__spins"), (24, 8, "__list.__prev"), (32, 8, "__list.__next"),
        ],
        Primitive::Mutex => &[
            (0, 4, "__lock"), (4, 4, "__count"), (8, 4, "__owner"), (12, 4, "__nusers"), (16, 4, "__kind"),
            (20, 2, "__spins"), (22, 2, "__elision"), (24, 8, "__list.__prev"), (32, 8, "__list.__next"),
        ],
        Primitive::Cond if minor <= 24 => &[
            (0, 4, "__lock"), (4, 4, "__futex"), (8, 8, "__total_seq"), (16, 8, "__wakeup_seq"),
            (24, 8, "__woken_seq"), (32, 8, "__mutex"), (40, 4, "__nwaiters"), (44, 4, "__broadcast_seq"),
        ],
        Primitive::Cond if minor <= 40 => &[
            (0, 8, "__wseq"), (8, 8, "__g1_start"), (16, 4, "__g_refs[0]"), (20, 4, "__g_refs[1]"),
            (24, 4, "__g_size[0]"), (28, 4, "__g_size[1]"), (32, 4, "__g1_orig_size"), (36, 4, "__wrefs"),
            (40, 4, "__g_signals[0]"), (44, 4, "__g_signals[1]"),
        ],
        Primitive::Cond => &[
            (0, 8, "__wseq"), (8, 8, "__g1_start"), (16, 4, "__g_size[0]"), (20, 4, "__g_size[1]"),
            (24, 4, "__g1_orig_size"), (28, 4, "__wrefs"), (32, 4, "__g_signals[0]"), (36, 4, "__g_signals[1]"),
        ],
        Primitive::Rwlock if minor <= 24 => &[
            (0, 4, "__lock"), (4, 4, "__nr_readers"), (8, 4, "__readers_wakeup"), (12, 4, "__writer_wakeup"),
            (16, 4, "__nr_readers_queued"), (20, 4, "__nr_writers_queued"), (24, 4, "__writer"),
            (28, 4, "__shared"), (48, 4, "__flags"),
        ],
        Primitive::Rwlock => &[
            (0, 4, "__readers"), (4, 4, "__writers"), (8, 4, "__wrphase_futex"), (12, 4, "__writers_futex"),
            (24, 4, "__cur_writer"), (28, 4, "__shared"), (48, 4, "__flags"),
        ],
        Primitive::Barrier if minor <= 22 => &[
            (0, 4, "curr_event"), (4, 4, "lock"), (8, 4, "left"), (12, 4, "init_count"), (16, 4, "private"),
        ],
        Primitive::Barrier => &[
            (0, 4, "in"), (4, 4, "current_round"), (8, 4, "count"), (12, 4, "shared"), (16, 4, "out"),
        ],
        Primitive::Sem if minor <= 20 => &[(0, 4, "value"), (4, 4, "private"), (8, 8, "nwaiters")],
        Primitive::Sem => &[(0, 8, "data"), (8, 4, "private")],
        Primitive::Spin => &[(0, 4, "lock")],
        _ => &[],
    }
}

#[rustfmt::skip]
fn musl(primitive: Primitive) -> Fields {
    match primitive {
        Primitive::Mutex => &[
            (0, 4, "_m_type"), (4, 4, "_m_lock"), (8, 4, "_m_waiters"), (20, 4, "_m_count"),
            (24, 8, "_m_prev"), (32, 8, "_m_next"),
        ],
        Primitive::Cond => &[
            (0, 8, "_c_shared"), (8, 8, "_c_head"), (16, 4, "_c_clock"), (32, 4, "_c_lock"), (40, 8, "_c_tail"),
        ],
        Primitive::Rwlock => &[(0, 4, "_rw_lock"), (4, 4, "_rw_waiters"), (8, 4, "_rw_shared")],
        Primitive::Barrier => &[
            (0, 4, "_b_lock"), (4, 4, "_b_waiters"), (8, 4, "_b_limit"), (12, 4, "_b_count"),
            (16, 4, "_b_waiters2"), (24, 8, "_b_inst"),
        ],
        Primitive::Sem => &[(0, 4, "__val[0]"), (4, 4, "__val[1]"), (8, 4, "__val[2]")],
        Primitive::Spin => &[(0, 4, "lock")],
        _ => &[],
    }
}
