//! Tensors, between Rust and JavaScript. There, f16 and bf16 are held as f32.

use js_sys::{Float32Array, Uint8Array};
use tilewright::{DType, DeviceTensor, Error, Tensor, wgpu31};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Outcome, object};

#[wasm_bindgen]
extern "C" {
    /// A tensor as its bytes: see `src/tensor.ts`.
    pub type Encoded;
    #[wasm_bindgen(method, getter)]
    fn dtype(this: &Encoded) -> String;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &Encoded) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn bytes(this: &Encoded) -> Uint8Array;
}

pub fn dtype(name: &str) -> tilewright::Result<DType> {
    use DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};
    let found = [F64, F32, F16, BF16, I8, U8, I32, U32, I64, Bool].into_iter().find(|dtype| dtype.to_string() == name);
    found.ok_or_else(|| Error::custom(format!("{name:?} is not a dtype")))
}

fn held_as(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

impl Encoded {
    pub fn tensor(&self) -> tilewright::Result<Tensor> {
        let (dtype, bytes) = (dtype(&self.dtype())?, self.bytes());
        let floats =
            || Float32Array::new_with_byte_offset_and_length(&bytes.buffer(), bytes.byte_offset(), bytes.length() / 4);
        let tensor = match held_as(dtype) {
            // One copy, where bytes take two.
            DType::F32 => Tensor::new(self.shape(), floats().to_vec()),
            other => Tensor::from_bytes(other, self.shape(), &bytes.to_vec()),
        };
        Ok(tensor?.cast(dtype))
    }
}

pub fn described(dtype: DType, shape: &[usize]) -> [(&'static str, JsValue); 2] {
    [
        ("dtype", dtype.to_string().into()),
        ("shape", shape.iter().copied().map(JsValue::from).collect::<Vec<_>>().into()),
    ]
}

pub fn encoded(tensor: &Tensor) -> JsValue {
    let [dtype, shape] = described(tensor.dtype(), tensor.shape());
    object(&[dtype, shape, ("bytes", Uint8Array::from(tensor.cast(held_as(tensor.dtype())).as_bytes()).into())])
}

/// A tensor on the device.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Resident(pub(crate) DeviceTensor);

#[wasm_bindgen]
impl Resident {
    pub async fn upload(device: &Device, tensor: Encoded) -> Outcome<Self> {
        Ok(Self(device.0.upload_async(&tensor.tensor()?).await?))
    }

    pub async fn zeros(device: &Device, dtype_name: String, shape: Vec<usize>) -> Outcome<Self> {
        Ok(Self(device.0.zeros_async(dtype(&dtype_name)?, shape).await?))
    }

    pub fn buffer(&self) -> Outcome<JsValue> {
        Ok(wgpu31::buffer(&self.0)?.buffer().as_webgpu().map_or(JsValue::NULL, |buffer| buffer.clone().into()))
    }

    pub fn described(&self) -> JsValue {
        object(&described(self.0.dtype(), self.0.shape()))
    }

    /// Another handle, which keeps the tensor for as long as a call needs it.
    pub fn share(&self) -> Self {
        self.clone()
    }

    pub async fn read(self) -> Outcome<JsValue> {
        Ok(encoded(&self.0.read_async().await?))
    }
}
