//! Products of 8-bit integers, as quantised models have them.
//!
//! A GPU's dot products are of signed bytes, so these count a u8 from 128. A zero point is taken off their sums afterwards.

use super::{Argument, Elementwise, axes};
use super::{
    Array, Backward, Checked, Conv, Function, Op, Operation, TensorType, Value, View, Window, WindowAxis, convolve,
};
use crate::tensor::{Constant, DType, Layout, Scalar};

impl DType {
    pub(crate) fn is_byte(self) -> bool {
        matches!(self, Self::I8 | Self::U8)
    }

    /// What a product of bytes takes off each element.
    pub(crate) fn centre(self) -> i32 {
        if self == Self::U8 { 128 } else { 0 }
    }

    /// Of the products of these with bytes.
    pub(crate) fn sums(self) -> Self {
        if self.is_float() { Self::F32 } else { Self::I32 }
    }
}

impl Array {
    /// As a product of bytes reads it.
    pub fn centred(&self) -> Self {
        let centre = i64::from(self.dtype.centre());
        let less = |x: &Scalar| if centre > 0 { Scalar::Int(x.int() - centre) } else { *x };
        Self::new(self.dtype.sums(), &self.shape, self.iter().map(less).collect())
    }
}

/// Integers that stand for floats. The scale and the zero point broadcast to them.
#[derive(Clone, Copy)]
pub(crate) struct Affine<'g> {
    pub codes: Value<'g>,
    pub scale: Value<'g>,
    pub zero: Value<'g>,
}

impl<'g> Affine<'g> {
    /// Those floats, as f32. They remember [what they are made of](Value::affine).
    pub fn real(self) -> Value<'g> {
        let Self { codes, scale, zero } = self;
        codes.compose("dequantize", &[scale, zero], || {
            [codes, zero].iter().try_for_each(|own| own.of().check_integer("codes"))?;
            let integers = |x: Value<'g>| if x.dtype().is_byte() { x } else { x.cast(DType::I32) };
            let all = [integers(codes), integers(zero), scale.cast(DType::F32)];
            let shape = all.iter().try_fold(Vec::new(), |shape, own| axes::broadcast(&shape, &own.shape()))?;
            let arguments = all.map(|own| Argument::Tensor(own.broadcast_to(&shape)));
            codes.graph.map(Function::Dequantize, &arguments, DType::F32)
        })
    }

    pub fn map(self, change: impl Fn(Value<'g>) -> Value<'g>) -> Self {
        Self { codes: change(self.codes), scale: change(self.scale), zero: change(self.zero) }
    }
}

impl<'g> Value<'g> {
    /// What these floats are [made of](Affine::real), through any transposes and casts. All three have this rank.
    pub(crate) fn affine(self) -> Option<Affine<'g>> {
        let (mut value, mut orders) = (self, Vec::new());
        let inputs = loop {
            let (op, inputs) = value.maker().filter(|_| value.dtype().is_float())?;
            match op {
                Op::Elementwise(Elementwise { function: Function::Dequantize, .. }) => break inputs,
                Op::Elementwise(Elementwise { function: Function::Cast, .. }) if inputs[0].dtype() == DType::F32 => {}
                Op::View(View::Precomputed) => {}
                Op::View(View::Permute(order)) => orders.push(order),
                _ => return None,
            }
            value = inputs[0];
        };
        let distinct = |x: Self| match x.maker() {
            Some((Op::View(View::Broadcast(_)), from)) => {
                from[0].reshape([vec![1; x.rank() - from[0].rank()], from[0].shape()].concat())
            }
            _ => x,
        };
        let affine = Affine { codes: inputs[0], zero: distinct(inputs[1]), scale: distinct(inputs[2]) };
        Some(
            orders
                .into_iter()
                .rfold(affine, |own, order| own.map(|x| x.view("permute", |_| Ok(View::Permute(order.clone()))))),
        )
    }

    /// The packed weight that it is a cast of, or else itself.
    pub(crate) fn uncast(self) -> Self {
        match self.maker() {
            Some((Op::Elementwise(Elementwise { function: Function::Cast, .. }), from))
                if from[0].is_packed() && self.dtype().is_float() =>
            {
                from[0]
            }
            _ => self,
        }
    }

    /// Whether it is a constant, or a few elementwise steps from constants.
    pub(crate) fn is_weight(self) -> bool {
        let mut waiting = vec![self];
        for _ in 0..32 {
            match waiting.pop().map(Self::maker) {
                None => return true,
                Some(Some((Op::Constant(_) | Op::Number(_) | Op::View(_) | Op::Elementwise(_), from))) => {
                    waiting.extend(from)
                }
                Some(_) => break,
            }
        }
        false
    }

    /// The constant that has its elements, in their order.
    pub(crate) fn stored(self) -> Option<Constant> {
        let mut value = self;
        loop {
            match value.maker()? {
                (Op::Constant(constant), _) if constant.format().is_none() => return Some(constant),
                (Op::View(View::Reshape(_) | View::Precomputed), from) => value = from[0],
                _ => return None,
            }
        }
    }

    /// The convolution of floats or bytes with a weight of bytes. An image of bytes is padded with `padding`.
    pub(crate) fn conv_of_bytes(self, weight: Self, padding: Option<Self>, window: &Window) -> Self {
        let others = Vec::from_iter([weight].into_iter().chain(padding.map(|own| own.reshape([]))));
        self.compose("conv", &others, || self.apply(ConvOfBytes(Conv(window.clone())), &others))
    }
}

/// Its inputs are the image, the weight and any padding.
#[derive(Clone, Debug)]
pub(crate) struct ConvOfBytes(pub Conv);

impl Operation for ConvOfBytes {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let dtype = inputs[0].dtype;
        if !inputs[1].dtype.is_byte()
            || !dtype.is_float() && !dtype.is_byte()
            || inputs.get(2).is_some_and(|own| own.dtype != dtype)
        {
            return Err(format!("it takes a weight of 8 bits, not {} by {}", inputs[0], inputs[1]));
        }
        let [image, weight] = [0, 1].map(|own| TensorType::new(dtype.sums(), &*inputs[own].shape));
        self.0.infer(&[&image, &weight])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (window, _) = self.0.0.over(&inputs[0].shape, &inputs[1].shape[2..])?;
        let last = result.shape.len() - 1;
        let shape = Layout::contiguous(&result.shape).permuted(&axes::moving(1, last, last + 1)).shape;
        let [image, weight] = [0, 1].map(|own| inputs[own].move_axis(1, last));
        let sums = convolve_bytes(&window, [&image, &weight], inputs.get(2), &shape);
        Ok([Array::new(result.dtype, &shape, sums).move_axis(last, 1).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([image, weight], dy) = at.operands();
        let centred = weight.cast(dy.dtype()) - weight.dtype().centre();
        at.give(0, || self.0.gradient_by_image(dy, centred, &image.shape()))
    }
}

/// As [`convolve`].
pub(crate) fn convolve_bytes(
    window: &[WindowAxis],
    operands: [&Array; 2],
    padding: Option<&Array>,
    shape: &[usize],
) -> Vec<Scalar> {
    let [mut image, weight] = operands.map(Array::centred);
    let Some(padding) = padding.map(|own| own.centred()[0].int()) else {
        return convolve(window, &image, &weight, shape);
    };
    // Less the padding, the image is padded with zeros.
    image.elements.iter_mut().for_each(|x| *x = Scalar::Int(x.int() - padding));
    let filters = weight.chunks(weight.len() / shape[shape.len() - 1]);
    let lacking = Vec::from_iter(filters.map(|own| padding * own.iter().map(|x| x.int()).sum::<i64>()));
    let sums = convolve(window, &image, &weight, shape).into_iter().zip(lacking.iter().cycle());
    sums.map(|(sum, lacking)| Scalar::Int(sum.int() + lacking)).collect()
}
