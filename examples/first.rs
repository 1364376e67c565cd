//! One dense layer and a softmax: `cargo run --example first`.

use tilewright::{DType, Gpu, Graph, Tensor};

fn main() -> tilewright::Result<()> {
    let w = Tensor::new([3, 2], [0.5_f32, -1.0, 0.25, 2.0, -0.5, 0.0])?;
    let b = Tensor::new([2], [0.1_f32, -0.1])?;

    let g = Graph::new();
    let x = g.input("x", DType::F32, [2, 3]);
    g.output("y", (x.matmul(g.constant(w)) + g.constant(b)).gelu().softmax(-1));
    let mut session = Gpu::new()?.compile(g)?; // A shape error surfaces here, with its line.

    let x = Tensor::new([2, 3], [1.0_f32, 2.0, 3.0, 4.0, 0.0, -1.0])?;
    println!("{:?}", session.run(&[("x", &x)])?["y"]);
    println!("{}", session.plan(&[("x", &x)])?);
    Ok(())
}
