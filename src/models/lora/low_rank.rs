//! The product of two thin matrices, which is added to a weight.

use crate::{Error, Result, Tensor, Value};

/// `b @ a`, in f32. Any scale is a part of `b`.
#[derive(Clone)]
pub(in crate::models) struct LowRank {
    /// `[rank, inputs]`.
    pub(super) a: Tensor,
    /// `[outputs, rank]`.
    pub(super) b: Tensor,
    /// While the two are trained, they must stay the weights that they are. This then has the row of `b` for each output.
    pub(super) rows: Option<Vec<i32>>,
}

impl LowRank {
    pub(super) fn shape(&self) -> [usize; 2] {
        [self.b.shape()[0], self.a.shape()[1]]
    }

    /// As [`Linear::from_outputs`](crate::models::layers::Linear::from_outputs). The ranks of the sources add up.
    pub fn from_outputs(
        sources: &[Option<&Self>],
        len: usize,
        pick: impl Fn(usize) -> (usize, usize),
    ) -> Result<Option<Self>> {
        let Some(first) = sources.iter().flatten().next() else { return Ok(None) };
        if let Some(rows) = &first.rows {
            let rows = Some((0..len).map(|row| rows[pick(row).1]).collect());
            let apart = || Error::unsupported("joining layers that are trained", "each has matrices of its own");
            return if sources.len() == 1 { Ok(Some(Self { rows, ..(*first).clone() })) } else { Err(apart()) };
        }
        let (mut a, mut starts, inputs) = (Vec::<f32>::new(), Vec::new(), first.shape()[1]);
        for source in sources {
            starts.push(a.len() / inputs);
            a.extend(source.map_or(Ok(&[][..]), |own| own.a.as_slice::<f32>())?);
        }
        let rank = a.len() / inputs;
        let mut b = vec![0.0_f32; len * rank];
        for (row, (source, own_row)) in b.chunks_mut(rank).zip((0..len).map(pick)) {
            let Some(own) = sources[source] else { continue };
            let own_rank = own.b.shape()[1];
            row[starts[source]..][..own_rank].copy_from_slice(&own.b.as_slice()?[own_row * own_rank..][..own_rank]);
        }
        Ok(Some(Self { a: Tensor::new([rank, inputs], a)?, b: Tensor::new([len, rank], b)?, rows: None }))
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        let (g, len) = (x.graph(), self.b.shape()[0] as i32);
        let moved = self.rows.as_ref().filter(|rows| !rows.iter().copied().eq(0..len));
        let moved = moved.map(|rows| g.constant(Tensor::new([rows.len()], &rows[..]).expect("that is its length")));
        let b = moved.into_iter().fold(g.constant(&self.b), |b, rows| b.gather(0, rows));
        x.matmul(g.constant(&self.a).transpose(0, 1)).matmul(b.transpose(0, 1))
    }
}
