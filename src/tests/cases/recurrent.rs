//! Recurrences: in one workgroup and in many, with one row and with several.

use super::*;

/// Small enough that a state forgets its rounding.
fn weight(dtype: DType, gates: usize, size: usize) -> Argument {
    let bound = (size as f64).sqrt().recip();
    random(dtype, [gates * size, size]).between(-bound, bound).weight()
}

fn lstm(dtype: DType, [steps, batch, size]: [usize; 3]) -> Case {
    let state = || random(dtype, [batch, size]);
    let arguments = [random(dtype, [steps, batch, 4 * size]), weight(dtype, 4, size), state(), state()];
    Case::with_outputs(format!("{dtype} lstm, {steps} steps of {batch}x{size}"), arguments, |_, x| {
        <[_; 3]>::from(x[0].lstm(x[1], x[2], x[3])).into()
    })
}

fn gru([steps, batch, size]: [usize; 3]) -> Case {
    let x = floats([batch, 3 * size, steps]);
    let arguments = [x, weight(F32, 3, size), floats([3 * size]).weight(), floats([batch, size])];
    Case::with_outputs(format!("gru, backwards, {steps} steps of {batch}x{size}"), arguments, |_, x| {
        <[_; 2]>::from(x[0].move_axis(2, 0).step_by(0, -1).gru(x[1], x[2], x[3])).into()
    })
}

pub(in crate::tests) fn recurrent() -> Vec<Case> {
    let sizes = [[7, 3, 1], [9, 1, 20], [30, 9, 7], [4, 2, 96], [5, 1, 132], [3, 6, 97], [0, 2, 4], [3, 0, 4]];
    let mut cases = Vec::from(sizes.map(|sizes| lstm(F32, sizes)));
    cases.extend([lstm(F32, [2051, 1, 3]).large(), lstm(F16, [6, 2, 12]), gru([6, 2, 33]), gru([4, 5, 136])]);
    cases
}
