//! A label for a whole image.

use std::fmt;
use std::path::Path;

use super::{Network, Processor};
use crate::models::kind::ModelKind;
use crate::models::labels::{Label, Labels};
use crate::models::logits::check_finite;
use crate::models::options::{ModelOptions, mixes_its_batch};
use crate::models::watch::Watch;
use crate::{Cancel, DType, Dim, Error, Gpu, Image, OnnxModel, Progress, Repository, Result, Session, Tensor, unblock};

const IMAGES_IN_A_BATCH: usize = 16;

/// A ViT, a ResNet or any ONNX export that has a `preprocessor_config.json`.
///
/// ```no_run
/// use tilewright::{Gpu, Image, ImageClassifier};
///
/// let mut classifier = ImageClassifier::open(&Gpu::new()?, "microsoft/resnet-50")?;
/// println!("{}", classifier.classify(&[Image::open("photo.jpg")?])?[0][0].label);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct ImageClassifier {
    session: Session,
    ports: Ports,
    processor: Processor,
    labels: Labels,
    watch: Watch,
}

/// What the session takes and gives.
struct Ports {
    input: String,
    dtype: DType,
    /// The images of a run, if it takes only one number of them.
    rows: Option<usize>,
    output: String,
}

impl ImageClassifier {
    /// Loads a folder or a name on the hub, with the usual options.
    pub fn open(gpu: &Gpu, folder_or_name: impl AsRef<Path>) -> Result<Self> {
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &ModelOptions::default())
    }

    /// Reads a repository's processor, labels and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &ModelOptions) -> Result<Self> {
        ModelKind::ImageClassifier.expect(repository)?;
        let (processor, labels) =
            (Processor::from_repository(repository)?, Labels::of(&repository.optional_json("config.json")?));
        let (session, ports) = if let Some(onnx) = options.export(repository)? {
            let ports = Ports::of(&onnx)?;
            (gpu.load_with(&onnx, &options.load.clone().outputs([&ports.output]))?, ports)
        } else {
            let (network, precision) =
                (Network::open(repository, options.file.as_deref(), processor.size)?, options.load.chosen_precision());
            let session = gpu.compile_source(move |request| {
                network.graph(&request.shape("pixel_values")?).inspect(|g| g.set_precision(precision))
            });
            (session, Ports { input: "pixel_values".into(), dtype: DType::F32, rows: None, output: "logits".into() })
        };
        Ok(Self { session, ports, processor, labels, watch: Watch::default() })
    }

    /// Lets another thread stop the calls that follow, between two batches. They then give
    /// [`Error::Cancelled`](crate::Error::Cancelled), until it has a new switch.
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.watch.cancel = cancel.clone();
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled, and between batches.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.session.on_progress(self.watch.share(listener));
    }

    /// All labels for each image, the best first.
    #[cfg(not(target_family = "wasm"))]
    pub fn classify(&mut self, images: &[Image]) -> Result<Vec<Vec<Label>>> {
        crate::block_on(self.classify_async(images))
    }

    /// The async form of [`classify`](Self::classify).
    pub async fn classify_async(&mut self, images: &[Image]) -> Result<Vec<Vec<Label>>> {
        let (Ports { input, dtype, rows, output }, mut all) = (&self.ports, Vec::new());
        for batch in self.watch.each(images.chunks(rows.unwrap_or(IMAGES_IN_A_BATCH)).collect(), |own| own.len()) {
            let batch = batch?;
            let (processor, own, rows) = (self.processor.clone(), batch.to_vec(), rows.unwrap_or(batch.len()));
            let shape = [rows, 3, processor.size[1] as usize, processor.size[0] as usize];
            let planes: Result<Vec<_>> =
                unblock(async move || own.iter().map(|image| processor.pixel_values(image)).collect()).await;
            let mut pixels = planes?.concat();
            pixels.resize(shape.iter().product(), 0.0);
            let outputs = self.session.run_async(&[(input, &Tensor::new(shape, pixels)?.cast(*dtype))]).await?;
            let logits = outputs[output.as_str()].cast(DType::F32);
            let labels = match *logits.shape() {
                [own, labels, ref rest @ ..] if own == rows && labels > 0 && rest.iter().all(|&size| size == 1) => {
                    labels
                }
                ref other => {
                    return Err(refusal(format!("its output {output:?} is {other:?}, and not a score for each label")));
                }
            };
            all.extend(
                check_finite(logits.as_slice()?)?.chunks(labels).take(batch.len()).map(|own| self.labels.ranked(own)),
            );
        }
        Ok(all)
    }
}

impl Ports {
    fn of(onnx: &OnnxModel) -> Result<Self> {
        let [input] = onnx.inputs() else { return Err(refusal("it must have one input, which is the pixels")) };
        let rows = match input.shape.as_ref().and_then(|shape| shape.first()) {
            Some(&Dim::Fixed(rows @ 1..=1024)) => Some(rows),
            _ => mixes_its_batch(onnx).then_some(1),
        };
        let output = onnx.outputs().iter().find(|own| own.name == "logits").unwrap_or(&onnx.outputs()[0]).name.clone();
        let dtype = input.dtype.filter(|own| [DType::F32, DType::F16, DType::F64].contains(own));
        let dtype = dtype.ok_or_else(|| refusal(format!("its input is {input}, and pixel values are floats")))?;
        Ok(Self { input: input.name.clone(), dtype, rows, output })
    }
}

fn refusal(reason: impl fmt::Display) -> Error {
    Error::unsupported("classifying images with this model", reason)
}

impl fmt::Debug for ImageClassifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageClassifier").field("model", &self.session).finish_non_exhaustive()
    }
}
