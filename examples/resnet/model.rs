//! A ResNet with bottleneck blocks (He, Zhang, Ren and Sun, 2015).

use tilewright::{DType, Result, Tensor, Value, Weights, Window};

/// From `[batch, height, width, 3]` bytes to a score for each class.
pub fn logits<'g>(weights: &Weights, pixels: Value<'g>) -> Result<Value<'g>> {
    let g = pixels.graph();
    let weight = |name: String| Ok(g.constant(weights.get(&name)?));
    let has = |prefix: &str| weights.names().any(|name| name.starts_with(prefix));
    let conv = |x: Value<'g>, name: &str, stride: usize| -> Result<Value<'g>> {
        let filters = weight(format!("{name}.convolution.weight"))?;
        let [scale, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| weight(format!("{name}.normalization.{part}")));
        let window = Window::default().stride([stride]).padding([filters.dim(-1) / 2]);
        Ok(x.conv(filters, &window).batch_norm(scale?, bias?, mean?, variance?, 1e-5))
    };

    // The statistics of ImageNet's colours.
    let mean = g.constant(Tensor::new([3], [0.485_f32, 0.456, 0.406])?);
    let deviation = g.constant(Tensor::new([3], [0.229_f32, 0.224, 0.225])?);
    let image = ((pixels.cast(DType::F32) / 255.0 - mean) / deviation).permute([0, 3, 1, 2]);

    let mut x = conv(image, "resnet.embedder.embedder", 2)?
        .relu()
        .max_pool([3, 3], &Window::default().stride([2]).padding([1]));
    for stage in 0..4 {
        let blocks =
            (0..).map(|block| format!("resnet.encoder.stages.{stage}.layers.{block}")).take_while(|name| has(name));
        for (block, name) in blocks.enumerate() {
            let stride = if stage > 0 && block == 0 { 2 } else { 1 };
            let shortcut = if block == 0 { conv(x, &format!("{name}.shortcut"), stride)? } else { x };
            let narrow = conv(x, &format!("{name}.layer.0"), 1)?.relu();
            let mixed = conv(narrow, &format!("{name}.layer.1"), stride)?.relu();
            x = (conv(mixed, &format!("{name}.layer.2"), 1)? + shortcut).relu();
        }
    }
    Ok(x.mean([2, 3]).matmul(weight("classifier.1.weight".into())?.transpose(0, 1))
        + weight("classifier.1.bias".into())?)
}
