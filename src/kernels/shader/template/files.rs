//! The files of `shaders/` that kernels share.

macro_rules! files {
    ($($name:literal,)*) => { [$(($name, super::wgsl!($name)),)*] };
}

const FILES: &[(&str, &str)] = &files![
    "formats/blockwise",
    "library/activations",
    "library/casts",
    "library/double",
    "library/float",
    "library/integer",
    "library/long",
    "library/random",
    "library/sub_blocks",
    "library/trigonometry",
    "parts/attended",
    "parts/attention",
    "parts/bindings",
    "parts/blocks",
    "parts/butterflies",
    "parts/bytes",
    "parts/delta_rule",
    "parts/epilogue",
    "parts/image",
    "parts/job_start",
    "parts/loaders",
    "parts/matmul",
    "parts/matmul_prefetch",
    "parts/picked_job",
    "parts/picks",
    "parts/position",
    "parts/ragged",
    "parts/register_epilogue",
    "parts/register_tile",
    "parts/runs",
    "parts/sixteen",
    "parts/staged",
    "parts/staged_product",
    "parts/staging",
    "parts/team",
    "parts/window",
];

/// Those for GGUF's formats, tensor cores and gradients.
const BEYOND_WEB_CORE: &[(&str, &str)] = &files![
    "formats/f8_e4m3",
    "formats/f8_e5m2",
    "formats/f8_scaled",
    "formats/iq1_m",
    "formats/iq1_s",
    "formats/iq2_s",
    "formats/iq2_xs",
    "formats/iq2_xxs",
    "formats/iq3_s",
    "formats/iq3_xxs",
    "formats/iq4_nl",
    "formats/iq4_xs",
    "formats/mxfp4",
    "formats/nvfp4",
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
    "formats/tq1_0",
    "formats/tq2_0",
    "parts/cooperative",
    "parts/summed_windows",
];

pub(super) fn find(name: &str) -> Option<&'static str> {
    let more = if crate::support::IS_WEB_CORE { &[] } else { BEYOND_WEB_CORE };
    FILES.iter().chain(more).find(|file| file.0 == name).map(|file| file.1)
}
