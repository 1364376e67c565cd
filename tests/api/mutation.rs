//! Damages a protobuf message and keeps it well formed, so that the damage gets past the parser.

use fastrand::Rng;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

const EDGES: [i64; 16] =
    [0, 1, 2, 3, 4, 7, 16, -1, -2, -5, 1 << 16, 1 << 30, i32::MAX as i64, 1 << 32, i64::MAX, i64::MIN];

#[derive(Clone)]
enum Field {
    Number(u64),
    Float([u8; 4]),
    Bytes(Vec<u8>),
}

fn parse(mut bytes: &[u8]) -> Option<Vec<(u32, Field)>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        fields.push(match decode_key(&mut bytes).ok()? {
            (tag, WireType::Varint) => (tag, Field::Number(decode_varint(&mut bytes).ok()?)),
            (tag, WireType::ThirtyTwoBit) => (tag, Field::Float(bytes.split_off(..4)?.try_into().ok()?)),
            (tag, WireType::LengthDelimited) => {
                let len = decode_varint(&mut bytes).ok()? as usize;
                (tag, Field::Bytes(bytes.split_off(..len)?.to_vec()))
            }
            _ => return None,
        });
    }
    Some(fields).filter(|fields| !fields.is_empty())
}

fn encode(fields: Vec<(u32, Field)>) -> Vec<u8> {
    let mut out = Vec::new();
    for (tag, field) in fields {
        let (wire_type, number, bytes) = match field {
            Field::Number(number) => (WireType::Varint, Some(number), Vec::new()),
            Field::Float(bytes) => (WireType::ThirtyTwoBit, None, bytes.into()),
            Field::Bytes(bytes) => (WireType::LengthDelimited, Some(bytes.len() as u64), bytes),
        };
        encode_key(tag, wire_type, &mut out);
        number.into_iter().for_each(|number| encode_varint(number, &mut out));
        out.extend(bytes);
    }
    out
}

/// With one field changed, dropped or doubled, at any depth.
pub fn mutate(message: &[u8], rng: &mut Rng) -> Vec<u8> {
    let edge = EDGES[rng.usize(..EDGES.len())];
    let Some(mut fields) = parse(message) else {
        // Text, or a tensor's elements.
        let (mut bytes, width) = (message.to_vec(), [1, 4, 8][rng.usize(..3)]);
        let element = rng.choice(bytes.chunks_exact_mut(width));
        element.into_iter().for_each(|element| element.copy_from_slice(&edge.to_le_bytes()[..width]));
        return bytes;
    };
    // The longer of two, since most of a model is in one field.
    let len = |&at: &usize| if let Field::Bytes(bytes) = &fields[at].1 { bytes.len() } else { 8 };
    let at = [(); 2].map(|()| rng.usize(..fields.len())).into_iter().max_by_key(len).unwrap();
    match (rng.u8(..16), &mut fields[at].1) {
        (0, _) => _ = fields.remove(at),
        (1, _) => fields.insert(at, fields[at].clone()),
        (_, Field::Number(number)) => *number = if rng.bool() { edge as u64 } else { rng.u64(..30) },
        (_, Field::Float(bytes)) => *bytes = [edge as f32, f32::NAN, 1.0 / edge as f32][rng.usize(..3)].to_le_bytes(),
        (_, Field::Bytes(bytes)) => *bytes = mutate(bytes, rng),
    }
    encode(fields)
}
