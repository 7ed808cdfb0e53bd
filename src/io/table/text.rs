//! The bytes of a table as text, and back.
//!
//! A byte that is not UTF-8 becomes a private-use character and is written as that byte again. So
//! text in any encoding that keeps ASCII passes through, and none has to be guessed.

use std::borrow::Cow;

use crate::error::Error;

/// The character that stands for a byte is this plus the byte.
const STRAY: u32 = 0x10_FF00;

/// The text, without its byte-order mark if it has one.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if !malformed || encoding_rs::Encoding::for_bom(bytes).is_some() {
        return text;
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(STRAY + u32::from(byte))));
    }
    text.into()
}

/// Appends the bytes that `text` was decoded from.
pub(super) fn encode(text: &str, out: &mut Vec<u8>) {
    if text.is_ascii() {
        return out.extend_from_slice(text.as_bytes());
    }
    for c in text.chars() {
        match u32::from(c).checked_sub(STRAY) {
            Some(byte @ 0x80..) => out.push(byte as u8),
            _ => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

/// The offset of the last byte of each line, whether that ends in LF, CR LF or CR.
pub(super) fn line_ends(text: &str) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).filter(|&end| !text[end..].starts_with("\r\n"))
}

/// Text, and where it lies in its file, for messages.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub first_line: usize,
}

impl Text<'_> {
    /// An error at the first line from byte `offset` on that is not blank.
    pub fn error(&self, offset: usize, what: impl std::fmt::Display) -> Error {
        let blank = self.text[offset..].bytes().take_while(|byte| b"\r\n".contains(byte)).count();
        let line = self.first_line + line_ends(&self.text[..offset + blank]).count();
        Error::Data(format!("{}, line {line}: {what}", self.name))
    }
}
