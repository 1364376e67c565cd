//! Lets JavaScript build a graph, by the names of its operations: see `src/builder.ts`.

#[cfg(feature = "train")]
mod training;

use std::collections::HashMap;

use js_sys::{Array, Function};
use tilewright::{
    Attention, Axes, Border, Constant, DType, Error, Graph, Interpolation, Mel, Random, Request, Result, SparseMatrix,
    Taper, Tensor, Value, ValueOrNumber, Window,
};
use wasm_bindgen::prelude::*;

use crate::convert::{Failure, field, object};
use crate::tensors::{Encoded, described, dtype};

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(extends = Function)]
    type Build;
    #[wasm_bindgen(method, catch, js_name = call)]
    fn build(
        this: &Build,
        context: JsValue,
        apply: &mut dyn FnMut(String, Vec<JsValue>) -> Result<JsValue, JsValue>,
    ) -> Result<(), JsValue>;
}

pub struct Builder {
    build: Build,
    weights: HashMap<usize, Weight>,
    /// The model that the graph may apply.
    #[cfg(feature = "train")]
    pub onnx: Option<tilewright::OnnxModel>,
}

/// It outlives each graph, so that it is uploaded once. JavaScript knows it by a number.
enum Weight {
    Dense(Constant),
    Sparse(SparseMatrix),
}

impl Builder {
    pub fn new(build: Function) -> Self {
        Self {
            build: build.unchecked_into(),
            weights: HashMap::new(),
            #[cfg(feature = "train")]
            onnx: None,
        }
    }

    pub fn graph(&mut self, request: Option<&Request>) -> Result<Graph> {
        let g = Graph::new();
        let build = self.build.clone();
        self.call(&g, request).serve(&build)?;
        Ok(g)
    }

    fn call<'g>(&mut self, g: &'g Graph, request: Option<&'g Request>) -> Call<'_, 'g> {
        Call {
            builder: self,
            g,
            request,
            #[cfg(feature = "train")]
            forward: None,
            values: Vec::new(),
            streams: Vec::new(),
            arguments: Vec::new().into_iter(),
        }
    }
}

/// One operation, whose arguments are taken in order.
struct Call<'a, 'g> {
    builder: &'a mut Builder,
    g: &'g Graph,
    request: Option<&'g Request>,
    #[cfg(feature = "train")]
    forward: Option<&'a mut tilewright::Forward<'g>>,
    values: Vec<Value<'g>>,
    streams: Vec<Random<'g>>,
    arguments: std::vec::IntoIter<JsValue>,
}

impl<'g> Call<'_, 'g> {
    /// Calls a function of the page, and applies each operation that it asks for.
    fn serve(&mut self, build: &Build) -> Result<()> {
        let mut apply = |operation: String, arguments: Vec<JsValue>| {
            self.arguments = arguments.into_iter();
            let applied = self.apply(&operation).and_then(|results| self.g.validate().map(|()| results));
            let results = applied.map_err(|error| match error {
                Error::Custom { reason, .. } => Failure::from(Error::custom(format!("{operation}: {reason}"))),
                other => other.into(),
            })?;
            Ok(results.into_iter().map(|value| self.kept(value)).collect::<Array>().into())
        };
        // JavaScript keeps what was thrown, and throws that in place of this.
        build.build(JsValue::NULL, &mut apply).map_err(|_| Error::custom("building the graph failed"))
    }

    fn apply(&mut self, operation: &str) -> Result<Vec<Value<'g>>> {
        #[cfg(feature = "train")]
        if let Some(results) = self.training(operation)? {
            return Ok(results);
        }
        let g = self.g;
        Ok(match operation {
            "input" => {
                let (name, dtype) = (self.text()?, self.dtype()?);
                vec![g.input(&name, dtype, self.request.map_or_else(|| self.list(), |request| request.shape(&name))?)]
            }
            "dense" | "sparse" => {
                let number = self.whole()?;
                let weight = if operation == "dense" {
                    Weight::Dense(self.tensor()?.into())
                } else {
                    Weight::Sparse(self.sparse()?)
                };
                self.builder.weights.insert(number, weight);
                Vec::new()
            }
            "weight" => {
                let (number, x) = (self.whole()?, self.maybe(Self::value)?);
                vec![match (&self.builder.weights[&number], x) {
                    (Weight::Dense(constant), _) => g.constant(constant),
                    (Weight::Sparse(matrix), Some(x)) => matrix.matmul(x),
                    _ => return Err(mismatch("a value of the graph", &JsValue::UNDEFINED)),
                }]
            }
            "forget" => {
                let number = self.whole()?;
                self.builder.weights.remove(&number);
                Vec::new()
            }
            "random" => {
                let stream = g.random(self.operand()?);
                self.streams.push(stream);
                Vec::new()
            }
            "bits" | "uniform" | "normal" => {
                let shape = self.list::<usize>()?;
                vec![match operation {
                    "bits" => self.stream()?.bits(shape),
                    "uniform" => self.stream()?.uniform(shape),
                    _ => self.stream()?.normal(shape),
                }]
            }
            "bernoulli" | "categorical" => {
                let (x, draw) =
                    (self.value()?, if operation == "bernoulli" { Random::bernoulli } else { Random::categorical });
                vec![draw(self.stream()?, x)]
            }
            "taper" => vec![g.taper(self.taper()?, self.whole()?, self.next().is_truthy())],
            "melFilters" => vec![g.mel_filters(self.whole()?, &self.mel()?)],
            "state" => vec![g.state(&self.text()?, self.dtype()?, self.list::<usize>()?)],
            "arange" => vec![g.arange(self.whole()?)],
            "concat" => vec![g.concat(self.whole()?, self.rest()?)],
            "output" | "assign" => {
                let store = if operation == "output" { Graph::output } else { Graph::assign };
                store(g, &self.text()?, self.value()?);
                Vec::new()
            }
            "topK" => <[_; 2]>::from(self.value()?.top_k(self.whole()?, self.whole()?)).into(),
            "gru" => <[_; 2]>::from(self.value()?.gru(self.value()?, self.value()?, self.value()?)).into(),
            "lstm" => <[_; 3]>::from(self.value()?.lstm(self.value()?, self.value()?, self.value()?)).into(),
            _ => vec![self.method(operation)?],
        })
    }

    fn method(&mut self, name: &str) -> Result<Value<'g>> {
        let (x, c) = (self.value()?, self);
        Ok(match name {
            "abs" => x.abs(),
            "atan" => x.atan(),
            "ceil" => x.ceil(),
            "cos" => x.cos(),
            "erf" => x.erf(),
            "exp" => x.exp(),
            "expm1" => x.expm1(),
            "floor" => x.floor(),
            "gelu" => x.gelu(),
            "geluTanh" => x.gelu_tanh(),
            "hardSwish" => x.hard_swish(),
            "log" => x.log(),
            "log1p" => x.log1p(),
            "mish" => x.mish(),
            "neg" => -x,
            "not" => !x,
            "relu" => x.relu(),
            "round" => x.round(),
            "rsqrt" => x.rsqrt(),
            "sigmoid" => x.sigmoid(),
            "silu" => x.silu(),
            "sin" => x.sin(),
            "softplus" => x.softplus(),
            "sqrt" => x.sqrt(),
            "tanh" => x.tanh(),
            "add" => x + c.operand()?,
            "sub" => x - c.operand()?,
            "mul" => x * c.operand()?,
            "div" => x / c.operand()?,
            "rem" => x % c.operand()?,
            "and" => x & c.operand()?,
            "or" => x | c.operand()?,
            "xor" => x ^ c.operand()?,
            "shl" => x << c.operand()?,
            "shr" => x >> c.operand()?,
            "pow" => x.pow(c.operand()?),
            "minimum" => x.minimum(c.operand()?),
            "maximum" => x.maximum(c.operand()?),
            "equal" => x.equal(c.operand()?),
            "notEqual" => x.not_equal(c.operand()?),
            "less" => x.less(c.operand()?),
            "lessEqual" => x.less_equal(c.operand()?),
            "greater" => x.greater(c.operand()?),
            "greaterEqual" => x.greater_equal(c.operand()?),
            "leakyRelu" => x.leaky_relu(c.float()?),
            "elu" => x.elu(c.float()?),
            "clamp" => x.clamp(c.operand()?, c.operand()?),
            "select" => x.select(c.operand()?, c.operand()?),
            "cast" => x.cast(c.dtype()?),
            "sum" => x.sum(c.axes()?),
            "product" => x.product(c.axes()?),
            "mean" => x.mean(c.axes()?),
            "max" => x.max(c.axes()?),
            "min" => x.min(c.axes()?),
            "argmax" => x.argmax(c.axes()?),
            "argmin" => x.argmin(c.axes()?),
            "softmax" => x.softmax(c.whole()?),
            "logSoftmax" => x.log_softmax(c.whole()?),
            "cumsum" => x.cumsum(c.whole()?),
            "argsort" => x.argsort(c.whole()?),
            "layerNorm" => x.layer_norm(c.float()?),
            "rmsNorm" => x.rms_norm(c.float()?),
            "instanceNorm" => x.instance_norm(c.float()?),
            "groupNorm" => x.group_norm(c.whole()?, c.float()?),
            "batchNorm" => x.batch_norm(c.value()?, c.value()?, c.value()?, c.value()?, c.float()?),
            "matmul" => x.matmul(c.value()?),
            "attention" => x.attention(c.value()?, c.value()?, &c.attention()?),
            "conv" => x.conv(c.value()?, &c.window()?),
            "convTranspose" => x.conv_transpose(c.value()?, c.whole()?, &c.window()?),
            "maxPool" => x.max_pool(c.list::<usize>()?, &c.window()?),
            "averagePool" => x.average_pool(c.list::<usize>()?, &c.window()?),
            "sumPool" => x.sum_pool(c.list::<usize>()?, &c.window()?),
            "fft" => x.fft(c.axes()?),
            "ifft" => x.ifft(c.axes()?),
            "rfft" => x.rfft(c.axes()?),
            "irfft" => x.irfft(c.axes()?, c.whole()?),
            "stft" => x.stft(c.value()?, c.whole()?),
            "pad" => x.pad(c.whole()?, c.whole()?, c.whole()?, c.border()?),
            "resize" => x.resize(c.whole()?, c.whole()?, c.interpolation()?),
            "gridSample" => x.grid_sample(c.value()?, c.interpolation()?, c.border()?, c.next().is_truthy()),
            "gather" => x.gather(c.whole()?, c.value()?),
            "gatherAlong" => x.gather_along(c.whole()?, c.value()?),
            "scatter" => x.scatter(c.whole()?, c.value()?, c.value()?),
            "scatterAdd" => x.scatter_add(c.whole()?, c.value()?, c.value()?),
            "update" => x.update(c.whole()?, c.value()?, c.value()?),
            "reshape" => x.reshape(c.list::<usize>()?),
            "broadcastTo" => x.broadcast_to(c.list::<usize>()?),
            "permute" => x.permute(c.list::<isize>()?),
            "transpose" => x.transpose(c.whole()?, c.whole()?),
            "unsqueeze" => x.unsqueeze(c.whole()?),
            "squeeze" => x.squeeze(c.whole()?),
            "slice" => x.slice(c.whole()?, c.whole::<i64>()?..c.whole()?),
            "stepBy" => x.step_by(c.whole()?, c.whole()?),
            _ => return Err(Error::custom("there is no such operation")),
        })
    }

    fn kept(&mut self, value: Value<'g>) -> JsValue {
        self.values.push(value);
        let [dtype, shape] = described(value.dtype(), &value.shape());
        object(&[("id", (self.values.len() - 1).into()), dtype, shape])
    }

    fn next(&mut self) -> JsValue {
        self.arguments.next().unwrap_or_default()
    }

    fn take<T>(&mut self, what: &str, convert: impl FnOnce(&Self, &JsValue) -> Option<T>) -> Result<T> {
        let argument = self.next();
        convert(self, &argument).ok_or_else(|| mismatch(what, &argument))
    }

    /// The next argument, unless it is undefined.
    fn maybe<T>(&mut self, take: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.arguments.as_slice().first().is_some_and(|argument| !argument.is_undefined()) {
            return take(self).map(Some);
        }
        self.next();
        Ok(None)
    }

    fn known(&self, argument: &JsValue) -> Option<Value<'g>> {
        self.values.get(whole::<usize>(&field(argument, "id")?)?).copied()
    }

    fn value(&mut self) -> Result<Value<'g>> {
        self.take("a value of the graph", Self::known)
    }

    fn rest(&mut self) -> Result<Vec<Value<'g>>> {
        (0..self.arguments.len()).map(|_| self.value()).collect()
    }

    /// A trainer's own has no number.
    fn stream(&mut self) -> Result<&mut Random<'g>> {
        #[cfg(feature = "train")]
        if self.arguments.as_slice().is_empty() {
            return self.forward().map(tilewright::Forward::random);
        }
        let number = self.whole::<usize>()?;
        Ok(&mut self.streams[number])
    }

    /// A whole number fits any dtype, and another only a float.
    fn operand(&mut self) -> Result<ValueOrNumber<'g>> {
        self.take("a value or a number", |call, argument| {
            let number = whole::<i64>(argument).map(Into::into).or(argument.as_f64().map(Into::into));
            number.or(argument.as_bool().map(Into::into)).or_else(|| call.known(argument).map(Into::into))
        })
    }

    fn whole<T: TryFrom<i64>>(&mut self) -> Result<T> {
        self.take("a whole number in range", |_, argument| whole(argument))
    }

    fn list<T: TryFrom<i64>>(&mut self) -> Result<Vec<T>> {
        self.take("a list of whole numbers in range", |_, list| match list.dyn_ref::<Array>() {
            Some(list) => list.iter().map(|number| whole(&number)).collect(),
            None => whole(list).map(|only| vec![only]),
        })
    }

    fn float(&mut self) -> Result<f32> {
        self.take("a number", |_, argument| argument.as_f64().map(|number| number as f32))
    }

    fn text(&mut self) -> Result<String> {
        self.take("a string", |_, argument| argument.as_string())
    }

    fn dtype(&mut self) -> Result<DType> {
        dtype(&self.text()?)
    }

    fn axes(&mut self) -> Result<Axes> {
        Ok(self.maybe(Self::list::<isize>)?.map_or(Axes::from(..), Axes::from))
    }

    fn one_of<T: Copy>(&mut self, what: &str, named: &[(&str, T)]) -> Result<T> {
        self.take(what, |_, argument| named.iter().find(|(name, _)| argument == name).map(|&(_, own)| own))
    }

    fn border(&mut self) -> Result<Border> {
        use Border::{Edge, Reflect, Wrap, Zeros};
        self.one_of("a kind of border", &[("zeros", Zeros), ("edge", Edge), ("reflect", Reflect), ("wrap", Wrap)])
    }

    fn interpolation(&mut self) -> Result<Interpolation> {
        use Interpolation::{Cubic, Linear, Nearest};
        self.one_of("a kind of interpolation", &[("nearest", Nearest), ("linear", Linear), ("cubic", Cubic)])
    }

    fn taper(&mut self) -> Result<Taper> {
        use Taper::{Blackman, Hamming, Hann};
        self.one_of("a kind of window", &[("hann", Hann), ("hamming", Hamming), ("blackman", Blackman)])
    }

    fn mel(&mut self) -> Result<Mel> {
        let mel = Mel::new(self.whole()?, self.float()?).range(self.float()?, self.float()?);
        Ok(mel.htk(self.next().is_truthy()).normalized(self.next().is_truthy()))
    }

    fn tensor(&mut self) -> Result<Tensor> {
        self.next().unchecked_into::<Encoded>().tensor()
    }

    /// Its values, and unless those are dense, its shape, its columns, and its rows or their starts.
    fn sparse(&mut self) -> Result<SparseMatrix> {
        let values = self.tensor()?;
        let Some(rows) = self.maybe(Self::whole)? else { return SparseMatrix::from_dense(&values) };
        let (shape, values) = ([rows, self.whole()?], values.as_slice::<f32>()?);
        let mut numbers = || Result::Ok(self.tensor()?.as_slice::<u32>()?.iter().map(|&own| own as usize).collect());
        let [columns, rows]: [Vec<usize>; 2] = [numbers()?, numbers()?];
        match self.next().is_truthy() {
            true => SparseMatrix::from_csr(shape, &rows, &columns, values),
            false if [rows.len(), columns.len()] == [values.len(); 2] => {
                SparseMatrix::from_triplets(shape, (0..values.len()).map(|at| (rows[at], columns[at], values[at])))
            }
            false => Err(Error::custom("the rows, columns and values differ in length")),
        }
    }

    fn window(&mut self) -> Result<Window> {
        let mut list = || self.list::<usize>();
        Ok(Window::default().stride(list()?).dilation(list()?).uneven_padding(list()?, list()?))
    }

    fn attention(&mut self) -> Result<Attention<'g>> {
        let mut options = Attention::default().causal(self.next().is_truthy());
        options = self.maybe(Self::float)?.into_iter().fold(options, Attention::scale);
        options = self.maybe(Self::value)?.into_iter().fold(options, Attention::mask);
        options = self.maybe(Self::value)?.into_iter().fold(options, Attention::position);
        Ok(self.maybe(Self::whole)?.into_iter().fold(options, Attention::window))
    }
}

fn whole<T: TryFrom<i64>>(argument: &JsValue) -> Option<T> {
    let number = argument.as_f64().filter(|number| number.fract() == 0.0 && number.abs() <= 2_f64.powi(53));
    number.map(|number| number as i64).or_else(|| argument.clone().try_into().ok())?.try_into().ok()
}

fn mismatch(what: &str, argument: &JsValue) -> Error {
    let shown = js_sys::JSON::stringify(argument).ok().and_then(|text| text.as_string());
    Error::custom(format!("it takes {what}, not {:.60}", shown.as_deref().unwrap_or("undefined")))
}
