//! Runs neural networks on any GPU: tuned WGSL kernels on wgpu, under a thin graph layer.
//!
//! Build a [`Graph`] out of [`Value`]s, compile it on a [`Gpu`], and run the [`Session`] on
//! [`Tensor`]s.
//!
//! ```
//! use tilewright::{DType, Gpu, Graph, Tensor};
//!
//! let w = Tensor::new([2, 3], [1.0_f32, 0.0, -1.0, 0.5, 2.0, 0.0])?;
//! let g = Graph::new();
//! let x = g.input("x", DType::F32, [1, 2]);
//! g.output("y", (x.matmul(g.constant(w)) + 1.0).relu());
//!
//! let mut session = Gpu::new()?.compile(g)?;
//! let outputs = session.run(&[("x", &Tensor::new([1, 2], [2.0_f32, 4.0])?)])?;
//! assert_eq!(outputs["y"].as_slice::<f32>()?, [5.0, 9.0, 0.0]);
//! # Ok::<(), tilewright::Error>(())
//! ```
//!
//! [`Gpu::load`] gives a session for an ONNX file, and [`LanguageModel`] generates text. For inputs that change
//! shape, see [`Gpu::compile_source`]. For tensors that stay on the device, see [`Session::run_on_device`] and
//! [`Graph::state`]. [`wgpu31`] runs on an app's own device, [`Formula`] and [`CustomKernel`] add your own WGSL, and
//! [`Session::profile`] shows where the time goes. [`Graph::gradients`] differentiates a graph, and a [`Trainer`] trains one.
//! A [`Group`] joins several devices.
//!
//! # Cargo features
//!
//! With none, there are graphs, sessions and [`wgpu31`]. The default is `cli` and `serve`.
//!
//! | feature | adds |
//! |---|---|
//! | `onnx` | [`OnnxModel`] and [`Gpu::load`] |
//! | `weights` | [`Weights`], which reads safetensors and GGUF |
//! | `text` | [`Embedder`], [`Reranker`], [`TextClassifier`] and [`EntityFinder`], with `onnx` and `weights` |
//! | `vision` | [`ImageClassifier`] and [`Image`], with `onnx` and `weights` |
//! | `speech` | [`Transcriber`] and [`Audio`], with `onnx` and `weights` |
//! | `llm` | [`LanguageModel`], [`Checkpoint`] and [`Tokenizer`], with `weights`. With `text` too, [`FineTuner`] |
//! | `hub` | downloads from the Hugging Face hub, for a [`Repository`] |
//! | `cli` | the `tilewright` command, with all of those |
//! | `serve` | [`Server`], which speaks OpenAI's API, with `llm`, `text` and `speech`; and the command's `serve` |

#![warn(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]
// What only the optional features use is checked in the full build.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]
// In a browser, a page calls the tests.
#![cfg_attr(all(test, target_family = "wasm"), no_main)]
#![cfg_attr(
    target_family = "wasm",
    allow(clippy::arc_with_non_send_sync, reason = "a browser's GPU stays on one thread")
)]

// Each module uses only those above it.
mod error;

mod support;

mod tensor;

mod ir;

mod ops;

mod kernels;

mod compile;

mod runtime;

mod io;

mod training;

mod models;

#[cfg(feature = "serve")]
mod serve;

#[cfg(test)]
mod tests;

/// Runs the examples in the docs as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/numerics.md")]
#[doc = include_str!("../docs/tuning.md")]
#[doc = include_str!("../docs/onnx.md")]
#[doc = include_str!("../docs/quantization.md")]
#[doc = include_str!("../docs/text.md")]
#[doc = include_str!("../docs/images.md")]
#[doc = include_str!("../docs/speech.md")]
#[doc = include_str!("../docs/language.md")]
#[doc = include_str!("../docs/conversations.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/apps.md")]
#[doc = include_str!("../docs/custom.md")]
struct Docs;

pub use compile::{DispatchInfo, Plan};
pub use error::{Error, Result};
#[doc(no_inline)]
pub use half::{bf16, f16};
#[cfg(feature = "weights")]
pub use io::formats::Weights;
pub use io::formats::{Contents, File};
#[cfg(all(feature = "onnx", not(target_family = "wasm")))]
pub use io::onnx::quantize::{Quantization, QuantizeReport, QuantizedLayer, Quantizer, Ranges};
#[cfg(feature = "onnx")]
pub use io::onnx::{LoadOptions, OnnxModel, OnnxNode};
pub use io::repository::Repository;
pub use ir::custom::{CustomKernel, Formula, KernelCall};
pub use ir::{Attention, Axes, Graph, Value, ValueOrNumber, Window};
#[cfg(all(feature = "llm", feature = "text"))]
pub use models::finetune::{FineTuneOptions, FineTuneReport, FineTuner, TrainingData};
#[cfg(any(feature = "text", feature = "vision"))]
pub use models::labels::Label;
#[cfg(all(feature = "llm", not(target_family = "wasm")))]
pub use models::language::{Batch, BatchEvent};
#[cfg(feature = "llm")]
pub use models::{
    chat::{Chat, Message, Tool, ToolCall},
    language::{
        Checkpoint, Conversation, GenerateOptions, Generation, Grammar, Job, LanguageMemory, LanguageModel,
        LanguageOptions, LanguageShare, LogProbabilities, StopReason, Token,
    },
    lora::Lora,
    tokenizer::{TokenSpan, Tokenizer},
};
#[cfg(feature = "text")]
pub use models::{
    classification::{Entity, EntityFinder, Reranker, TextClassifier},
    embedding::{EmbedOptions, Embedder, Embedding, Pooling},
};
#[cfg(any(feature = "text", feature = "vision", feature = "speech"))]
pub use models::{kind::ModelKind, options::ModelOptions};
pub use ops::{Border, Interpolation, Mel, Random, Taper};
pub use runtime::diagnostics::{Bound, Check, DispatchProfile, HostTransfer, Mismatch, Peaks, Profile};
pub use runtime::gpu::{AdapterInfo, AdapterKind, Gpu, GpuOptions, Usage};
pub use runtime::group::Group;
#[cfg(not(target_family = "wasm"))]
pub use runtime::group::ReduceOp;
pub use runtime::image::{Channels, Gamma, ImageOptions};
pub use runtime::session::{DeviceTensor, Input, Outputs, Queued, Request, Session, State};
#[cfg(not(target_family = "wasm"))]
pub use runtime::session::{TunedProblem, Tuning};
pub use runtime::wgpu31;
#[cfg(feature = "serve")]
pub use serve::{Server, ServerOptions};
#[cfg(not(target_family = "wasm"))]
pub use support::background::block_on;
pub use support::background::unblock;
pub use support::cancel::Cancel;
pub use support::progress::{Progress, Task};
pub use tensor::{Blockwise, Constant, DType, Dim, Element, Format, Precision, SparseMatrix, Tensor, TensorInfo};
pub use training::{Forward, StepReport, TrainOptions, Trainer};
#[cfg(feature = "speech")]
pub use {
    io::audio::Audio,
    models::speech::{Segment, TranscribeOptions, Transcriber, Transcript, TranscriptFormat, Transcription},
};
#[cfg(feature = "vision")]
pub use {io::image::Image, models::vision::ImageClassifier};
