//! Operators that ONNX has dropped, but that old exports have, such as those from Core ML and Keras.

use super::prelude::*;

pub(super) const TABLE: &[Operator] = &[
    one("Affine", "alpha beta", |c| Ok(c.x()? * c.float("alpha", 1.0)? + c.float("beta", 0.0)?)),
    one("Crop", "border scale", |c| {
        let ([_, _, height, width], border) = (dims(c.x()?)?, sizes(&c.ints("border")?.unwrap_or_default())?);
        let ([left, top], [rows, columns]) = match (&border[..], &sizes(&c.ints("scale")?.unwrap_or_default())?[..]) {
            (&[left, top, right, bottom], []) => {
                ([left, top], [height.saturating_sub(bottom), width.saturating_sub(right)])
            }
            (&[left, top, _, _], &[rows, columns]) => ([left, top], [top + rows, left + columns]),
            _ => return invalid("it needs four borders, and two sizes or none"),
        };
        Ok(c.x()?.slice(2, top..rows).slice(3, left..columns))
    }),
    one("ImageScaler", "bias scale", |c| {
        let x = c.x()?;
        Ok(x * c.float("scale", 1.0)? + c.numbers("bias")?.cast(x.dtype()).along(1, shape_of(x, 2)?.len()))
    }),
    one("ParametricSoftplus", "alpha beta", |c| {
        Ok((c.x()? * c.float("beta", 1.0)?).softplus() * c.float("alpha", 1.0)?)
    }),
    one("Scale", "scale", |c| Ok(c.x()? * c.float("scale", 1.0)?)),
    one("ScaledTanh", "alpha beta", |c| Ok((c.x()? * c.float("beta", 1.0)?).tanh() * c.float("alpha", 1.0)?)),
];
