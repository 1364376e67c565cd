//! Non-maximum suppression and RoI Align.

use super::*;

pub(in crate::tests) fn detection() -> Vec<Case> {
    // The side of the square that the boxes lie in says how crowded they are.
    let scenes = [
        ([2, 3, 70], 9, 3.0),
        ([1, 2, 700], 700, 25.0),
        ([1, 1, 2100], 9000, 6.0),
        ([1, 2, 5], 0, 3.0),
        ([1, 2, 0], 4, 3.0),
    ];
    let suppressions = scenes.map(|([batch, classes, count], most, side)| {
        let arguments =
            [floats([batch, count, 2]).between(0.0, side), floats([batch, count, 2]), floats([batch, count, classes])];
        let own = case(format!("at most {most} of {count} boxes"), arguments, move |x| {
            let (g, scores) = (x[0].graph(), x[2].transpose(1, 2));
            g.concat(2, [x[0], x[0] + x[1]]).non_max_suppression(scores, scores.greater(-1.5), g.number(F32, 0.3), most)
        });
        if count > 100 { own.large() } else { own }
    });
    // Corners are whole numbers, so that no rounding changes a bin's number of samples. Some regions are inside out.
    let pools = [
        (F32, [9, 13], 0, 30.0, false),
        (F16, [9, 13], 2, 20.0, false),
        (F32, [5, 4], 0, 90.0, true),
        (F32, [250, 260], 0, 300.0, false),
    ];
    let pools = pools.map(|(dtype, [height, width], samples, reach, is_max)| {
        let corners =
            [random(I32, [7, 2]).between(-reach / 2.0, reach / 8.0), random(I32, [7, 2]).between(-2.0, reach)];
        let arguments = [[random(dtype, [2, 3, height, width]), indices(I64, &[7], 2.0)], corners].concat();
        let own = case(format!("regions of {dtype} {height}x{width}, {samples} samples"), arguments, move |x| {
            let regions = x[0].graph().concat(1, [x[2], x[3]]).cast(F32);
            x[0].pool_regions([regions, x[1]], [1, 2], samples, [!is_max, is_max]) + 1.0
        });
        if height > 100 { own.large() } else { own }.within(1e-4)
    });
    suppressions.into_iter().chain(pools).collect()
}
