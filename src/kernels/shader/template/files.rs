//! The files of `shaders/` that kernels share.

macro_rules! files {
    ($($name:literal,)*) => { [$(($name, super::wgsl!($name)),)*] };
}

const FILES: &[(&str, &str)] = &files![
    "formats/f8_e4m3",
    "formats/f8_e5m2",
    "formats/f8_scaled",
    "formats/iq4_nl",
    "formats/mxfp4",
    "formats/q2_k",
    "formats/q3_k",
    "formats/q4_0",
    "formats/q4_1",
    "formats/q4_k",
    "formats/q5_0",
    "formats/q5_1",
    "formats/q5_k",
    "formats/q6_k",
    "formats/q8_0",
    "library/activations",
    "library/casts",
    "library/double",
    "library/float",
    "library/integer",
    "library/long",
    "library/random",
    "library/sub_blocks",
    "library/trigonometry",
    "parts/attention",
    "parts/bindings",
    "parts/blocks",
    "parts/butterflies",
    "parts/cooperative",
    "parts/epilogue",
    "parts/image",
    "parts/loaders",
    "parts/matmul",
    "parts/matmul_prefetch",
    "parts/position",
    "parts/ragged",
    "parts/register_epilogue",
    "parts/register_tile",
    "parts/staged_bytes",
    "parts/staged_floats",
    "parts/team",
    "parts/window",
];

pub(super) fn find(name: &str) -> Option<&'static str> {
    FILES.iter().find(|file| file.0 == name).map(|file| file.1)
}
