//! Draws digits as the demo page's pad does: the strokes are centred, scaled to fit a box, and white on black.

use std::f32::consts::TAU;

use fastrand::Rng;

pub const SIDE: usize = 28;
const BOX: f32 = 19.0;

/// The ways to write each digit. A point is two digits, across and down, and a comma starts a new smooth stroke.
#[rustfmt::skip]
const FORMS: [&[&str]; 10] = [
    &["50 22 14 27 49 77 84 72 50", "50 32 24 37 59 67 74 62 50", "40 12 16 49 86 82 50 31"],
    &["50 59", "23 50, 50 59", "32 50, 50 59, 29 79", "15 60, 60 69", "41 50, 50 59"],
    &["22 40 71 64 19, 19 89", "21 50 72 56 29 17 36 68 89", "10 60 72 19, 19 49 88", "23 21 50 72 55 29, 29 79"],
    &["21 50 72 44, 44 76 68 49 18", "10 70, 70 34, 34 75 77 49 18", "20 60 62 34, 34 75 78 29", "22 40 71 54, 54 77 49 27"],
    &["60 16, 16 86, 60 69", "20 15, 15 85, 70 69", "40 16, 16 86, 64 69", "20 23 45 74, 70 79", "10 14, 14 74, 70 69"],
    &["80 30, 30 24, 24 54 76 68 49 18", "70 20, 20 24, 24 64 77 49 18", "90 40, 40 34, 34 56 48 19", "80 31 23 55 68 39 18"],
    &["70 41 25 28 49 77 65 45 27", "60 33 27 49 77 65 36", "50 23 17 49 86 64 47 49", "71 50 23 27 59 77 55 26"],
    &["10 80, 80 39", "10 80, 80 39, 35 85", "12 10, 10 70, 70 65 59", "11 41 70, 70 54 49", "20 70, 70 59, 35 85"],
    &["71 50 21 33 66 68 49 27 45 72 60", "50 31 33 54 73 71 50, 54 26 28 59 88 86 54", "60 30 22 56 58 39 27 54 80"],
    &["72 50 21 23 44 72, 71 69", "72 50 21 23 45 73, 71 75 68 49 28", "70 40 22 34 62, 70 54 39", "71 40 12 24 73, 71 79"],
];

type Point = [f32; 2];

/// The ink of each pixel, from 0 to 1.
pub fn draw(digit: usize, rng: &mut Rng) -> Vec<f32> {
    let grid = shaken_grid(rng);
    let point = |name: &str| grid[name.parse::<usize>().expect("a point is two digits")];
    let form = FORMS[digit][rng.usize(..FORMS[digit].len())];
    let strokes = Vec::from_iter(form.split(',').map(|own| smooth(&Vec::from_iter(own.split_whitespace().map(point)))));

    let bounds = |pick: fn(f32, f32) -> f32| {
        [0, 1].map(|axis| strokes.iter().flatten().map(|own| own[axis]).fold(f32::NAN, pick))
    };
    let (low, high) = (bounds(f32::min), bounds(f32::max));
    let scale = BOX * (0.9 + 0.15 * rng.f32()) / (high[0] - low[0]).max(high[1] - low[1]);
    let (centre, radius) = ([(); 2].map(|()| SIDE as f32 / 2.0 + normal(rng, 0.5)), 0.75 + 0.9 * rng.f32());
    let placed = |own: Point| [0, 1].map(|axis| (own[axis] - (low[axis] + high[axis]) / 2.0) * scale + centre[axis]);
    let mut image = vec![0.0_f32; SIDE * SIDE];
    for line in strokes.iter().flat_map(|own| own.windows(2)) {
        let (from, to) = (placed(line[0]), placed(line[1]));
        for (pixel, ink) in image.iter_mut().enumerate() {
            let middle = [pixel % SIDE, pixel / SIDE].map(|own| own as f32 + 0.5);
            *ink = ink.max((radius + 0.5 - distance(middle, from, to)).min(1.0));
        }
    }
    image
}

/// The grid itself is shaken, bent and slanted, so that strokes which meet stay together.
fn shaken_grid(rng: &mut Rng) -> Vec<Point> {
    let (shake, waves) = (0.1 + 0.5 * rng.f32(), [(); 2].map(|()| (normal(rng, 0.6), TAU * rng.f32())));
    let (width, slant, tilt) = (0.55 + 0.85 * rng.f32(), normal(rng, 0.22) - 0.08, normal(rng, 0.12));
    let point = |name: u8| {
        let own = [name / 10, name % 10].map(|own| f32::from(own) + normal(rng, shake));
        let [x, y] = [0, 1].map(|axis| own[axis] + waves[axis].0 * (own[1 - axis] / 2.0 + waves[axis].1).sin());
        [x * width + y * slant, y + x * tilt]
    };
    (0..100).map(point).collect()
}

fn normal(rng: &mut Rng, deviation: f32) -> f32 {
    deviation * (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (TAU * rng.f32()).cos()
}

/// A Catmull-Rom spline through the points.
fn smooth(points: &[Point]) -> Vec<Point> {
    let ends = [&points[..1], points, &points[points.len() - 1..]].concat();
    let at = |near: &[Point], t: f32| {
        [0, 1].map(|axis| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|own| near[own][axis]);
            b + t * (c - a + t * (2.0 * a - 5.0 * b + 4.0 * c - d + t * (3.0 * (b - c) - a + d))) / 2.0
        })
    };
    ends.windows(4)
        .flat_map(|near| [0.0, 0.2, 0.4, 0.6, 0.8].map(|t| at(near, t)))
        .chain(points.last().copied())
        .collect()
}

/// From a point to a line between two others.
fn distance(point: Point, from: Point, to: Point) -> f32 {
    let ([x, y], [dx, dy]) = ([0, 1].map(|axis| point[axis] - from[axis]), [0, 1].map(|axis| to[axis] - from[axis]));
    let along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)).clamp(0.0, 1.0);
    ((x - along * dx).powi(2) + (y - along * dy).powi(2)).sqrt()
}
