//! The public API and the command, as users meet them. One binary, because each takes long to link.

#[cfg(feature = "cli")]
mod adapters;
mod answers;
mod app;
#[cfg(feature = "cli")]
mod batches;
#[cfg(feature = "cli")]
mod cache;
#[cfg(feature = "cli")]
mod chat;
#[cfg(feature = "cli")]
mod classification;
mod command;
#[cfg(feature = "cli")]
mod controls;
#[cfg(feature = "cli")]
mod conversations;
mod custom;
#[cfg(feature = "cli")]
mod diagnostics;
#[cfg(feature = "cli")]
mod embedding;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod forks;
#[cfg(feature = "onnx")]
mod gradients;
#[cfg(feature = "cli")]
mod groups;
#[cfg(feature = "cli")]
mod hub;
#[cfg(feature = "cli")]
mod language;
mod large;
mod layers;
#[cfg(feature = "onnx")]
mod limits;
#[cfg(feature = "cli")]
mod llama;
mod memory;
#[cfg(feature = "cli")]
mod mirror;
mod mistakes;
#[cfg(feature = "onnx")]
mod mutation;
mod numerics;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "cli")]
mod references;
mod responsive;
#[cfg(all(feature = "cli", feature = "serve"))]
mod server;
mod sessions;
#[cfg(feature = "cli")]
mod speaking;
#[cfg(feature = "cli")]
mod splits;
mod state;
#[cfg(feature = "cli")]
mod surface;
mod textures;
#[cfg(feature = "cli")]
mod tools;
#[cfg(feature = "cli")]
mod training;
#[cfg(feature = "cli")]
mod tuning;
#[cfg(feature = "weights")]
mod weights;
#[cfg(feature = "onnx")]
mod writer;

use std::sync::{LazyLock, Mutex, PoisonError};

use tilewright::{Element, Gpu, GpuOptions, Graph, Input, Tensor, Value};

static GPU: LazyLock<Gpu> = LazyLock::new(fresh_gpu);
static PORTABLE: LazyLock<Gpu> = LazyLock::new(|| kept(|| Gpu::with_options(&GpuOptions::default().portable(true))));

/// For a test that counts what a device holds.
fn fresh_gpu() -> Gpu {
    kept(Gpu::new)
}

/// Opens one device at a time and never closes any. NVIDIA's Vulkan driver can hang when threads do those at once.
fn kept(open: impl FnOnce() -> tilewright::Result<Gpu>) -> Gpu {
    static OPENED: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let gpu = opened.push_mut(open().unwrap_or_else(|error| panic!("{error}"))).clone();
    #[cfg(target_os = "linux")]
    keep_nvidias_driver_loaded();
    gpu
}

/// At exit it stops the threads of 32 devices and unloads itself, so that those of any more would crash.
#[cfg(target_os = "linux")]
fn keep_nvidias_driver_loaded() {
    use std::ffi::{CString, c_char, c_int, c_void};

    const RTLD_LAZY: c_int = 1;
    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    for path in maps.split_whitespace().filter(|own| own.contains("/libnvidia-")) {
        let path = CString::new(path).unwrap();
        // SAFETY: the library is loaded already, so this only counts one more user of it.
        unsafe { dlopen(path.as_ptr(), RTLD_LAZY) };
    }
}

fn vector<T: Element>(values: impl Into<Vec<T>>) -> Tensor {
    let values = values.into();
    Tensor::new([values.len()], values).unwrap()
}

/// By the norm.
#[cfg(feature = "cli")]
fn relative_error(got: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(got.len(), expected.len());
    let missed: f32 = got.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (missed / expected.iter().map(|x| x * x).sum::<f32>()).sqrt()
}

/// Runs `build` on inputs.
fn evaluate(gpu: &Gpu, tensors: &[&Tensor], build: impl for<'g> Fn(&'g Graph, &[Value<'g>]) -> Value<'g>) -> Tensor {
    let (g, names) = (Graph::new(), ["a", "b", "c"]);
    let values: Vec<Value> = names.iter().zip(tensors).map(|(name, x)| g.input(name, x.dtype(), x.shape())).collect();
    g.output("y", build(&g, &values));
    let inputs: Vec<(&str, &dyn Input)> = names.into_iter().zip(tensors).map(|(name, &x)| (name, x as _)).collect();
    gpu.compile(g).unwrap().run(&inputs).unwrap()["y"].clone()
}
