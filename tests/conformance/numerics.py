"""Fourier transforms, with numpy's answers, and sparse weights, with scipy's."""

import numpy as np
import scipy.sparse
from build import Weight, floats, single
from onnx import helper, numpy_helper

# Short, prime, two passes, three primes, a prime past one pass, and the longest of each kind that is promised.
LENGTHS = [(5, 2048), (3, 997), (3, 44100), (2, 17 * 19 * 23), (2, 65537), (1, 2**20), (1, 2**20 - 3)]


def answered(case, answer):
    case.expected, case.limit = [answer.astype(np.float32)], 1e-5
    return case


def parts(z):
    return np.stack([z.real, z.imag], -1)


def transforms():
    for rows, length in LENGTHS:
        x = floats(rows, length, 2)
        z = x.astype(np.float64) @ [1, 1j]
        yield answered(single("DFT", x), parts(np.fft.fft(z)))
        yield answered(single("DFT", x[..., :1], onesided=1), parts(np.fft.rfft(z.real)))
        if length < 2**19:
            yield answered(single("DFT", x, inverse=1), parts(np.fft.ifft(z)))
            to_real = single("DFT", x[:, : length // 2 + 1], Weight(length), inverse=1, onesided=1)
            yield answered(to_real, np.fft.irfft(z, length)[..., None])
    for length in (7, 50, 61, 6000):
        x = floats(2, 40, 3, 2)
        z = x.astype(np.float64) @ [1, 1j]
        yield answered(single("DFT", x, Weight(length), Weight(1)), parts(np.fft.fft(z, length, 1)))
        to_real = single("DFT", x, Weight(length), opset=17, inverse=1, onesided=1)
        yield answered(to_real, np.fft.irfft(z, length, 1)[..., None])
    x, window = floats(2, 9000, 2), floats(5000)
    frames = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64) @ [1, 1j], 5000, 1)[:, ::1500]
    yield answered(single("STFT", x, Weight(1500), Weight(window), onesided=0), parts(np.fft.fft(frames * window)))


def sparse_weights():
    a = scipy.sparse.random_array((900, 700), density=0.01, format="csr", dtype=np.float32, rng=0).tocoo()
    x = floats(40, 900)
    for indices in (np.stack(a.coords, 1), np.ravel_multi_index(a.coords, a.shape)):
        case = single("MatMul", x, Weight(a.toarray()))
        stored = numpy_helper.from_array(a.data, "x1"), numpy_helper.from_array(indices.astype(np.int64))
        case.model.graph.ClearField("initializer")
        case.model.graph.sparse_initializer.append(helper.make_sparse_tensor(*stored, a.shape))
        yield answered(case, x @ a)
    yield answered(single("Gemm", x[:, :700], Weight(a.toarray()), Weight(x[0]), transB=1), x[:, :700] @ a.T + x[0])


def cases():
    yield from transforms()
    yield from sparse_weights()
