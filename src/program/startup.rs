//! The stack that the kernel gives a new program, edited while the program is stopped before its first
//! instruction. Whatever a wrapper did to the environment has happened by then.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

/// Arguments and environment together are never longer.
const LARGEST: usize = 16 << 20;

/// A variable's text, and where it is unless it is new.
type Variable = (Option<u64>, Vec<u8>);

/// The words at the stack pointer: the count of arguments, then three lists that each end in zero.
pub struct Startup {
    arguments: Vec<u64>,
    variables: Vec<Variable>,
    auxiliary: Vec<[u64; 2]>,
    /// Where the lists end and the strings begin.
    end: u64,
}

impl Startup {
    pub fn read(memory: &File, sp: u64) -> io::Result<Self> {
        // A short read is the top of the stack.
        let (mut bytes, mut chunk) = (Vec::new(), [0; 16 << 10]);
        while bytes.len() < LARGEST
            && let Ok(length @ 1..) = memory.read_at(&mut chunk, sp + bytes.len() as u64)
        {
            bytes.extend_from_slice(&chunk[..length]);
            if length < chunk.len() {
                break;
            }
        }
        Self::parse(&bytes, sp).ok_or_else(|| io::Error::other("its stack cannot be read"))
    }

    fn parse(bytes: &[u8], sp: u64) -> Option<Self> {
        let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).skip(1);
        let arguments: Vec<u64> = words.by_ref().take_while(|&word| word != 0).collect();
        let variable = |address: u64| {
            let text = bytes.get(address.checked_sub(sp)? as usize..)?.split(|&byte| byte == 0).next()?;
            Some((Some(address), text.to_vec()))
        };
        let variables: Vec<Variable> =
            words.by_ref().take_while(|&word| word != 0).map(variable).collect::<Option<_>>()?;
        let pairs = std::iter::from_fn(|| Some([words.next()?, words.next()?]));
        let auxiliary: Vec<[u64; 2]> = pairs.take_while(|pair| pair[0] != 0).collect();
        let length = arguments.len() + variables.len() + 2 * auxiliary.len() + 5;
        (!auxiliary.is_empty()).then_some(Self {
            arguments,
            variables,
            auxiliary,
            end: sp + 8 * length as u64,
        })
    }

    pub fn auxiliary(&mut self, key: u64) -> Option<&mut u64> {
        self.auxiliary.iter_mut().find(|pair| pair[0] == key).map(|pair| &mut pair[1])
    }

    /// Takes the variable out, and returns its value.
    fn remove(&mut self, name: &str) -> Option<Vec<u8>> {
        let start = [name.as_bytes(), b"="].concat();
        let removed = self.variables.extract_if(.., |(_, text)| text.starts_with(&start)).last()?;
        Some(removed.1[start.len()..].to_vec())
    }

    pub fn set_unless_present(&mut self, name: &str, value: &str) {
        let value = self.remove(name).unwrap_or_else(|| value.into());
        self.variables.push((None, [name.as_bytes(), b"=", &value].concat()));
    }

    /// Puts `ours` at the front of a colon-separated variable if they are `wanted`, and otherwise takes
    /// them out of it, since they may have been inherited.
    pub fn steer(&mut self, name: &str, ours: &[&OsStr], wanted: bool) {
        let ours: Vec<&[u8]> = ours.iter().map(|entry| entry.as_bytes()).collect();
        let former = self.remove(name).filter(|value| !value.is_empty());
        let theirs = former
            .iter()
            .flat_map(|value| value.split(|&byte| byte == b':'))
            .filter(|entry| !ours.contains(entry));
        let entries: Vec<&[u8]> = ours.iter().copied().filter(|_| wanted).chain(theirs).collect();
        if !entries.is_empty() {
            self.variables.push((None, [name.as_bytes(), b"=", &entries.join(&b':')].concat()));
        }
    }

    /// The new stack pointer, and what belongs there. The kernel's strings stay where they are.
    pub fn encode(&self) -> (u64, Vec<u8>) {
        let new = self.variables.iter().filter(|(address, _)| address.is_none());
        let strings: Vec<u8> = new.flat_map(|(_, text)| text.iter().copied().chain([0])).collect();
        let strings_start = self.end - strings.len() as u64;
        let mut next = strings_start;
        let addresses = self.variables.iter().map(|(address, text)| {
            address.unwrap_or_else(|| {
                next += text.len() as u64 + 1;
                next - text.len() as u64 - 1
            })
        });
        let arguments = [self.arguments.len() as u64].into_iter().chain(self.arguments.iter().copied());
        let words =
            arguments.chain([0]).chain(addresses).chain([0]).chain(self.auxiliary.concat()).chain([0, 0]);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
        let sp = (strings_start - bytes.len() as u64) & !15;
        bytes.resize((strings_start - sp) as usize, 0);
        bytes.extend(strings);
        (sp, bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn a_damaged_stack_is_refused_or_written_back_as_it_was_read() {
        const SP: u64 = 0x7000_0000;
        let words = [1, SP + 72, 0, SP + 74, 0, 6, 4096, 0, 0];
        let sample = [&words.map(u64::to_ne_bytes).concat()[..], b"a\0A=1\0\0\0"].concat();
        fuzz::check(2000, fuzz::damage(vec![0..72, 72..80]), |damage| {
            let Some(mut startup) = Startup::parse(&fuzz::damaged(&sample, &damage), SP) else {
                return false;
            };
            startup.variables.clear();
            startup.set_unless_present("B", "2");
            let (sp, bytes) = startup.encode();
            let mut again = Startup::parse(&bytes, sp).unwrap();
            assert_eq!(again.remove("B").unwrap(), b"2");
            assert_eq!((again.arguments, again.auxiliary), (startup.arguments, startup.auxiliary));
            true
        });
    }
}
