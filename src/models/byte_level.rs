//! How byte-level vocabularies spell bytes.

/// GPT-2 spells the bytes that print as themselves, and the others with the characters from U+0100 on.
pub(super) fn byte_of(c: char) -> Option<u8> {
    let mut others = (0..=32).chain(127..=160).chain([173]);
    u8::try_from(c).ok().or_else(|| others.nth(c as usize - 256))
}
