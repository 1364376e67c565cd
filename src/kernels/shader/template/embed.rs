//! Puts a file of `shaders/` into the program.

/// The text of the file with this name.
#[cfg(not(target_family = "wasm"))]
macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))
    };
}

/// The same without its comments, which would add 12 KB to the browser package.
#[cfg(target_family = "wasm")]
macro_rules! wgsl {
    ($name:literal) => {
        const {
            use $crate::kernels::shader::uncommented;
            const WHOLE: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"));
            const CODE: &[u8; uncommented::<{ WHOLE.len() }>(WHOLE).1] = &uncommented(WHOLE).0;
            let Ok(text) = std::str::from_utf8(CODE) else { panic!("a shader is text") };
            text
        }
    };
}
pub(crate) use wgsl;

/// The text without its lines of comment, and its length. `N` must be at least that.
#[cfg(target_family = "wasm")]
pub(crate) const fn uncommented<const N: usize>(mut text: &[u8]) -> ([u8; N], usize) {
    let (mut code, mut len, mut starts_line, mut is_comment) = ([0; N], 0, true, false);
    while let [byte, rest @ ..] = text {
        if starts_line {
            is_comment = matches!(text.trim_ascii_start(), [b'/', b'/', ..]) && *byte != b'\n';
        }
        if !is_comment {
            (code[len], len) = (*byte, len + 1);
        }
        (starts_line, text) = (*byte == b'\n', rest);
    }
    (code, len)
}
