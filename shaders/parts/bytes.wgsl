
// A product of bytes counts a u8 from 128.
const OPERAND_centre = {{ 128 if operand.dtype == "u8" else 0 }};

#if operand.lanes == 16
fn load_OPERAND(at: u32) -> vec4u {
    return load_OPERAND_bytes(at) ^ vec4u(OPERAND_centre * 0x01010101u);
}
#else
fn load_OPERAND(at: u32) -> {{ vector(type, operand.lanes) }} {
    return {{ vector(type, operand.lanes) }}(load_OPERAND_bytes(at) - OPERAND_centre);
}
#endif
#if operand.is_padded

// What lies around an image is its zero point.
fn OPERAND_padding() -> OPERAND_Vector {
    let level = load_padding(p.padding_offset) - OPERAND_centre;
    return OPERAND_Vector({{ "(u32(level) & 255u) * 0x01010101u" if operand.lanes == 16 else type ~ "(level)" }});
}
#endif
