//! Sorting, and the gathers and scatters that go with it.

use super::*;

pub(in crate::tests) fn ordering() -> Vec<Case> {
    let mut cases = vec![
        case("ties over three rounds", [random(I32, [2, 1300])], |x| x[0].argsort(1)),
        case("down columns", [floats([65, 3, 30])], |x| x[0].argsort(0)),
        case("nothing to sort", [floats([3, 0])], |x| x[0].argsort(1)),
        Case::with_outputs("top k of many", [floats([50_257])], |_, x| <[_; 2]>::from(x[0].top_k(0, 40)).into())
            .large(),
        case("picks", [floats([5, 9, 4]), indices(I64, &[5, 13, 4], 9.0)], |x| x[0].gather_along(1, x[1]) + 1.0),
        case("picks of rows", [floats([70, 9, 8]), indices(I32, &[70, 13, 1], 9.0)], |x| x[0].gather_along(1, x[1])),
        case(
            "the last update wins",
            [floats([90, 6, 11]), indices(I64, &[90, 20, 11], 6.0), floats([90, 20, 11])],
            |x| x[0].scatter(1, x[1], x[2]),
        ),
        case("updates of rows", [random(I64, [9, 4]), indices(I32, &[70, 1], 9.0), random(I64, [70, 4])], |x| {
            x[0].scatter_add(0, x[1], x[2]) * 2
        }),
        case("no updates", [floats([3]), indices(I32, &[0], 3.0), floats([0])], |x| x[0].scatter(0, x[1], x[2])),
        case("a crowded place", [random(I32, [2]), random(U32, [70_000]).between(1.0, 2.0), random(I32, [])], |x| {
            x[0].scatter_add(0, x[1], x[2])
        })
        .large(),
    ];
    for dtype in [F32, F16, I8, U32, I64, Bool] {
        cases.push(Case::with_outputs(format!("{dtype} edges"), [edges(dtype)], |_, x| {
            vec![x[0].argsort(0), x[0].top_k(0, 2).1]
        }));
    }
    cases
}
