// Where a block goes along an axis. It is data, so it is never trusted. A negative one becomes very large.
fn given_position() -> u32 {
    return u32(index_from_{{ index_type }}(load_position(p.position_offset)));
}

fn position_fits() -> bool {
#if reports
    if given_position() > p.last_position {
        report();
    }
#endif
    return given_position() <= p.last_position;
}

fn shift() -> u32 {
    return given_position() * p.position_stride;
}
