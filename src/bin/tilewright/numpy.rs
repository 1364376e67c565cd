//! NumPy's files: `.npy` of one array, and `.npz` of several.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use npyz::{NpyFile, Order, TypeChar};
use tilewright::{Element, Tensor, f16};
use zip::ZipArchive;

use crate::Result;

pub fn read_array(path: &Path) -> Result<Tensor> {
    let bytes = std::fs::read(path)?;
    let other = match &bytes[..] {
        [] => "it is empty",
        [0x80, 2..=5, ..] => "it is a pickle",
        [b'P', b'K', ..] => "it is a PyTorch checkpoint or another archive",
        [b'<', ..] => "it is a web page",
        start if start.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer",
        all => return decode(all.len() as u64, all),
    };
    Err(format!("not a NumPy .npy file: {other}").into())
}

/// Its arrays, or only the one that is `wanted` if it has that.
pub fn read_archive(path: &Path, wanted: Option<&str>) -> Result<Vec<(String, Tensor)>> {
    let unreadable = |error| format!("it is cut short, or not a NumPy .npz file: {error}");
    let mut archive = ZipArchive::new(File::open(path)?).map_err(unreadable)?;
    let only = wanted.and_then(|name| archive.index_for_name(&format!("{name}.npy")));
    let entries = only.map_or(0..archive.len(), |index| index..index + 1);
    let read = |index| {
        let entry = archive.by_index(index)?;
        let name = entry.name()?.strip_suffix(".npy").map(str::to_owned);
        let name = name.ok_or("it is an archive, but not NumPy's. A PyTorch pickle is not read")?;
        let tensor = decode(entry.size(), entry).map_err(|error| format!("array {name:?}: {error}"))?;
        Ok((name, tensor))
    };
    entries.map(read).collect()
}

/// Types that tilewright lacks become the nearest that it has.
fn decode(len: u64, bytes: impl Read) -> Result<Tensor> {
    let file = NpyFile::new(bytes).map_err(|error| format!("it is cut short, or not a NumPy .npy file: {error}"))?;
    let npyz::DType::Plain(kind) = file.dtype() else { return Err("it holds records, not numbers".into()) };
    let needed = file.shape().iter().try_fold(kind.size_field(), |bytes, &size| bytes.checked_mul(size));
    if needed.is_none_or(|needed| needed > len) {
        return Err(format!("the file is cut short: it has {len} bytes for a shape of {:?}", file.shape()).into());
    }
    if file.len() > i32::MAX as u64 {
        return Err(format!("shape {:?} is past the limit of {} elements", file.shape(), i32::MAX).into());
    }
    match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => in_c_order(file).and_then(|(shape, values)| Ok(Tensor::new_f64(shape, values)?)),
        (TypeChar::Float, 4) => elements(file, Some::<f32>),
        (TypeChar::Float, 2) => elements(file, Some::<f16>),
        (TypeChar::Int, 8) => elements(file, Some::<i64>),
        (TypeChar::Int, 4) => elements(file, Some::<i32>),
        (TypeChar::Int, 2) => elements(file, |x: i16| Some(i32::from(x))),
        (TypeChar::Int, 1) => elements(file, Some::<i8>),
        (TypeChar::Uint, 8) => elements(file, |x: u64| i64::try_from(x).ok()),
        (TypeChar::Uint, 4) => elements(file, Some::<u32>),
        (TypeChar::Uint, 2) => elements(file, |x: u16| Some(i32::from(x))),
        (TypeChar::Uint, 1) => elements(file, Some::<u8>),
        (TypeChar::Bool, _) => elements(file, Some::<bool>),
        (TypeChar::Object, _) => Err("it holds pickled objects, not numbers".into()),
        _ => Err(format!("its dtype {kind} is not supported").into()),
    }
}

fn elements<T: npyz::Deserialize + Copy, E: Element>(
    file: NpyFile<impl Read>,
    convert: fn(T) -> Option<E>,
) -> Result<Tensor> {
    let (shape, values) = in_c_order(file)?;
    let converted: Option<Vec<E>> = values.into_iter().map(convert).collect();
    Ok(Tensor::new(shape, converted.ok_or("some of its values do not fit i64")?)?)
}

/// Its shape and its values.
fn in_c_order<T: npyz::Deserialize + Copy>(file: NpyFile<impl Read>) -> Result<(Vec<usize>, Vec<T>)> {
    let [shape, strides] =
        [file.shape(), file.strides()].map(|sizes| sizes.iter().map(|&size| size as usize).collect::<Vec<_>>());
    let in_order = file.order() == Order::C;
    let values: Vec<T> = file.into_vec().map_err(|error| format!("the file is cut short or damaged: {error}"))?;
    let position = |index: usize| {
        let axes = shape.iter().zip(&strides);
        axes.rfold((index, 0), |(rest, at), (size, stride)| (rest / size, at + rest % size * stride)).1
    };
    let values = if in_order { values } else { (0..values.len()).map(|index| values[position(index)]).collect() };
    Ok((shape, values))
}
