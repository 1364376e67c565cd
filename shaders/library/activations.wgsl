// Activations. None takes the exponential of a large number, so none overflows.

fn relu_f32(x: f32) -> f32 { return select(max(x, 0.0), x, is_nan(x)); }
fn leaky_relu_f32(x: f32, slope: f32) -> f32 { return select(x, slope * x, x < 0.0); }
fn elu_f32(x: f32, alpha: f32) -> f32 { return select(x, alpha * expm1_f32(min(x, 0.0)), x < 0.0); }
fn silu_f32(x: f32) -> f32 { return x * sigmoid_f32(x); }
fn softplus_f32(x: f32) -> f32 { return relu_f32(x) + log1p_of_small(exp(-abs(x))); }
fn hard_swish_f32(x: f32) -> f32 { return x * clamp((x + 3.0) / 6.0, 0.0, 1.0); }

fn sigmoid_f32(x: f32) -> f32 {
    let small = exp_f32(-abs(x));
    return select(1.0, small, x < 0.0) / (1.0 + small);
}

fn tanh_f32(x: f32) -> f32 {
    let less_one = expm1_f32(-2.0 * abs(x));
    return with_sign_of(abs(less_one) / (2.0 + less_one), x);
}

fn gelu_f32(x: f32) -> f32 {
    let tail = 0.5 * erfc_of_positive(abs(x) * 0.7071067812);
    return x * select(1.0 - tail, tail, x < 0.0);
}

// (1 + tanh(y)) / 2 is sigmoid(2 y).
fn gelu_tanh_f32(x: f32) -> f32 {
    return x * sigmoid_f32(1.5957691216 * (x + 0.044715 * x * x * x));
}

// With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2).
fn mish_f32(x: f32) -> f32 {
    let e = exp(min(x, 20.0));
    let n = e * (e + 2.0);
    return x * (n / (n + 2.0));
}
