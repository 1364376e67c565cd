//! The bytes that each token stands for, which need not be whole characters.

use super::Tokenizer;
use crate::models::byte_level::byte_of;

impl Tokenizer {
    /// The bytes that a token adds to a text. A special one has none.
    pub fn token_bytes(&self, token: u32) -> Vec<u8> {
        if let Some(plain) = self.parts.plain.get(&token) {
            return plain.clone().into();
        }
        let spelling =
            self.parts.vocabulary.id_to_token(token).filter(|_| self.special(token).is_none()).unwrap_or_default();
        if self.is_byte_level {
            return spelling.chars().map(byte_of).collect::<Option<_>>().unwrap_or(spelling.into());
        }
        let digits = spelling.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
        digits
            .and_then(|own| u8::from_str_radix(own, 16).ok())
            .map_or_else(|| spelling.replace('▁', " ").into(), |byte| vec![byte])
    }
}
