//! A small convolutional network that inks an image's edges. Its weights are classic filters, so it needs no download.

use tilewright::{Border, DType, Graph, Result, Tensor, Value, Window};

pub fn outliner([width, height]: [usize; 2]) -> Result<Graph> {
    let g = Graph::new();
    let image = g.input("image", DType::F32, [1, 3, height, width]);

    // Each of three colours counts alike in one blurred channel.
    let blur = outer([0.25, 0.5, 0.25], [0.25, 0.5, 0.25].map(|tap| tap / 3.0)).repeat(3);
    let blurred = convolve(image, Tensor::new([1, 3, 3, 3], blur)?);
    // Sobel's filters, for edges that face each of four ways.
    let (smooth, rising, falling) = ([1.0, 2.0, 1.0], [-1.0, 0.0, 1.0], [1.0, 0.0, -1.0]);
    let sobel = [outer(smooth, rising), outer(smooth, falling), outer(rising, smooth), outer(falling, smooth)];
    let edges = convolve(blurred, Tensor::new([4, 1, 3, 3], sobel.concat())?).relu();
    let paper =
        (edges.conv(g.constant(Tensor::new([1, 4, 1, 1], [-20.0_f32; 4])?), &Window::default()) + 5.0).sigmoid();

    // The left half is left as it is, to compare with.
    let is_left = g.arange(width).less(width / 2);
    g.output("outlined", is_left.select(image, (image * 0.5 + 0.5) * paper));
    Ok(g)
}

fn convolve(x: Value<'_>, filters: Tensor) -> Value<'_> {
    x.pad(2, 1, 1, Border::Edge).pad(3, 1, 1, Border::Edge).conv(x.graph().constant(filters), &Window::default())
}

fn outer(down: [f32; 3], across: [f32; 3]) -> Vec<f32> {
    down.iter().flat_map(|row| across.map(|column| row * column)).collect()
}
