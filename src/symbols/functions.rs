//! The functions in a file's symbol tables.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};

use crate::arch::elf::File;

#[derive(Clone, Debug)]
struct Function {
    start: u64,
    size: u64,
    name: String,
}

/// The functions of one ELF file. Addresses are the file's own: a run-time address less the load bias.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    /// Sorted by start, with one name for each.
    functions: Vec<Function>,
}

/// A function that programs can link to today.
#[derive(Clone, Debug)]
pub struct Export {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

/// Those that are kept only for old programs, under a hidden version, are left out.
pub fn exports(file: &File) -> Vec<Export> {
    let versions = file.elf_section_table().versions(file.endian(), file.data()).ok().flatten();
    (file.dynamic_symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter(|symbol| {
            versions.as_ref().is_none_or(|it| !it.version_index(file.endian(), symbol.index()).is_hidden())
        })
        .filter_map(|symbol| {
            Some(Export { name: symbol.name().ok()?.into(), address: symbol.address(), size: symbol.size() })
        })
        .collect()
}

impl Functions {
    /// `debug` is its separate debug file.
    pub fn read(file: &File, debug: Option<&[u8]>) -> Self {
        // A damaged debug file costs only its names.
        let debug = debug.and_then(|bytes| File::parse(bytes).ok());
        let exported = file.dynamic_symbols().map(|symbol| (symbol, false));
        let internal = file.symbols().chain(debug.iter().flat_map(|debug| debug.symbols()));
        let mut found: Vec<_> = exported
            .chain(internal.map(|symbol| (symbol, true)))
            .filter(|(symbol, _)| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
            .filter(|(symbol, _)| symbol.size() > 0)
            .filter_map(|(symbol, internal)| {
                let name = symbol.name().ok()?.split('@').next()?;
                let name = name.strip_prefix("__GI_").unwrap_or(name);
                // Among aliases, the one that a programmer would write sorts first.
                let underscores = name.len() - name.trim_start_matches('_').len();
                Some((symbol.address(), internal, underscores, name.len(), name, symbol.size()))
            })
            .collect();
        found.sort_unstable();
        found.dedup_by_key(|function| function.0);
        let function =
            |(start, _, _, _, name, size): (_, _, _, _, &str, _)| Function { start, size, name: name.into() };
        Self { functions: found.into_iter().map(function).collect() }
    }

    /// The function that holds `address`, and the offset into it. Never a mere neighbour.
    pub fn locate(&self, address: u64) -> Option<(&str, u64)> {
        self.around(address).map(|function| (function.name.as_str(), address - function.start))
    }

    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.around(address).map(|function| function.start..function.start.saturating_add(function.size))
    }

    fn around(&self, address: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.start <= address);
        Some(&self.functions[after.checked_sub(1)?])
            .filter(|function| address - function.start < function.size)
    }
}
