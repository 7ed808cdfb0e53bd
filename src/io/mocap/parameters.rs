//! The head of a C3D file: its header block and its named parameters, read and changed in place.

use std::collections::HashMap;
use std::ops::Range;

pub(super) const BLOCK: usize = 512;
/// The second byte of every C3D file.
const KEY: u8 = 0x50;

/// How numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Processor {
    Intel,
    /// A float has its two words exchanged, and an exponent that is higher by two.
    Dec,
    Mips,
}

impl Processor {
    pub fn word(self, bytes: &[u8]) -> u16 {
        let pair = [bytes[0], bytes[1]];
        if self == Self::Mips { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) }
    }

    pub fn float(self, bytes: &[u8]) -> f32 {
        let bits = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        match self {
            Self::Intel => f32::from_bits(bits),
            Self::Dec => f32::from_bits(bits.rotate_left(16)) / 4.0,
            Self::Mips => f32::from_bits(bits.swap_bytes()),
        }
    }

    pub fn put_word(self, word: u16, bytes: &mut [u8]) {
        bytes[..2].copy_from_slice(&if self == Self::Mips { word.to_be_bytes() } else { word.to_le_bytes() });
    }

    pub fn put_float(self, value: f32, bytes: &mut [u8]) {
        let bits = match self {
            Self::Intel => value.to_bits(),
            // DEC reads a negative zero as a fault.
            Self::Dec => (4.0 * value + 0.0).to_bits().rotate_left(16),
            Self::Mips => value.to_bits().swap_bytes(),
        };
        bytes[..4].copy_from_slice(&bits.to_le_bytes());
    }
}

struct Parameter {
    /// The bytes in an element, or −1 for text.
    kind: i8,
    /// The first dimension, which is the length of each text.
    length: usize,
    place: Range<usize>,
}

pub(super) struct Head {
    pub bytes: Vec<u8>,
    pub processor: Processor,
    /// By `GROUP:NAME`.
    parameters: HashMap<String, Parameter>,
}

/// The parameter whose description begins at `at`, if the `bytes` hold all of it.
fn parameter(bytes: &[u8], at: usize) -> Option<Parameter> {
    let kind = *bytes.get(at)? as i8;
    let dimensions = bytes.get(at + 2..at + 2 + usize::from(*bytes.get(at + 1)?))?;
    let size = dimensions
        .iter()
        .try_fold(usize::from(kind.unsigned_abs()), |size, &side| size.checked_mul(side.into()))?;
    let start = at + 2 + dimensions.len();
    let place = start..start.checked_add(size).filter(|&end| end <= bytes.len())?;
    Some(Parameter { kind, length: dimensions.first().map_or(1, |&side| side.into()), place })
}

impl Head {
    /// From the start of a `file`, which may end where its frames would begin.
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let &[block @ 2..=255, KEY, ..] = file else {
            return Err("it does not begin as a C3D file does".into());
        };
        let start = (usize::from(block) - 1) * BLOCK;
        let processor = match file.get(start + 3) {
            Some(84) => Processor::Intel,
            Some(85) => Processor::Dec,
            Some(86) => Processor::Mips,
            Some(other) => {
                return Err(format!("byte {} gives the unknown processor type {other}", start + 3));
            }
            None => return Err("it ends before its parameters".into()),
        };
        let end = usize::from(processor.word(&file[16..])).saturating_sub(1) * BLOCK;
        let Some(bytes) = file.get(..end).filter(|_| end > start) else {
            return Err(format!(
                "its frames should start at byte {end}, which is not between its parameters and its end"
            ));
        };
        let mut groups = HashMap::new();
        let mut members = Vec::new();
        let mut at = start + 4;
        while let Some(&[length @ 1..=255, group, ..]) = bytes.get(at..) {
            let damaged = || format!("the parameter at byte {at} runs past the end of the parameters");
            // A negative length marks a locked name.
            let link = at + 2 + usize::from((length as i8).unsigned_abs());
            let next = processor.word(bytes.get(link..link + 2).ok_or_else(damaged)?);
            let name = String::from_utf8_lossy(&bytes[at + 2..link]).to_uppercase();
            match group as i8 {
                0 => break,
                group @ ..0 => drop(groups.insert(group.unsigned_abs(), name)),
                _ => members.push((group, name, parameter(bytes, link + 2).ok_or_else(damaged)?)),
            }
            if next == 0 {
                break;
            }
            at = link + usize::from(next);
        }
        let named = |(group, name, parameter)| Some((format!("{}:{name}", groups.get(&group)?), parameter));
        Ok(Self {
            bytes: bytes.to_vec(),
            processor,
            parameters: members.into_iter().filter_map(named).collect(),
        })
    }

    /// The word of the header with this `number`, counted from 1 as the standard does.
    pub fn word(&self, number: usize) -> usize {
        self.processor.word(&self.bytes[2 * (number - 1)..]).into()
    }

    pub fn float(&self, number: usize) -> f32 {
        self.processor.float(&self.bytes[2 * (number - 1)..])
    }

    pub fn set_word(&mut self, number: usize, value: usize) {
        self.processor.put_word(value.min(u16::MAX.into()) as u16, &mut self.bytes[2 * (number - 1)..]);
    }

    pub fn set_float(&mut self, number: usize, value: f32) {
        self.processor.put_float(value, &mut self.bytes[2 * (number - 1)..]);
    }

    /// The texts of a parameter, without their padding.
    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        let found = self.parameters.get(name).filter(|found| found.kind == -1 && found.length > 0)?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim_matches([' ', '\0']).to_owned();
        Some(self.bytes[found.place.clone()].chunks(found.length).map(text).collect())
    }

    /// A parameter that is one number. Two words are one long count, with the low word first.
    pub fn number(&self, name: &str) -> Option<f64> {
        let found = self.parameters.get(name)?;
        let bytes = &self.bytes[found.place.clone()];
        let word = |at: usize| f64::from(self.processor.word(&bytes[at..]));
        match (found.kind, bytes.len()) {
            (2, 2) => Some(word(0)),
            (2, 4) => Some(word(0) + 65536.0 * word(2)),
            (4, 4) => Some(self.processor.float(bytes).into()),
            _ => None,
        }
    }

    /// Changes such a parameter, if there is one.
    pub fn set(&mut self, name: &str, value: f64) {
        let Some(found) = self.parameters.get(name) else { return };
        let bytes = &mut self.bytes[found.place.clone()];
        match (found.kind, bytes.len()) {
            (2, 2) => self.processor.put_word(value as u16, bytes),
            (2, 4) => {
                self.processor.put_word(value as u32 as u16, bytes);
                self.processor.put_word((value as u32 >> 16) as u16, &mut bytes[2..]);
            }
            (4, 4) => self.processor.put_float(value as f32, bytes),
            _ => {}
        }
    }
}
