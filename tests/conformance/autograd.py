"""Gives PyTorch's gradients, in f64, for the expressions of src/tests/rules/table.rs. They come and go as JSON."""

import json
import sys

import torch
import torchvision
from torch.nn import functional as F

real, complex = torch.view_as_real, torch.view_as_complex


def sparse():
    at = torch.arange(310)
    return torch.zeros(4, 300).index_put((at // 300 * 2, at * 7 % 300), at % 5 - 1.5, accumulate=True)


def scatter(target, rows, updates):
    """One at a time, since PyTorch's own gives a gradient to an update that a later one overwrites."""
    for row, update in zip(rows, updates, strict=True):
        target = target.index_put((row,), update)
    return target


def roi_align(images, corners, picks, size):
    regions = torch.cat([picks[:, None], corners, corners * 2 + 5], 1).double()
    return torchvision.ops.roi_align(images, regions, size, aligned=True)


def rope(x, cos, sin, is_interleaved):
    first, second = (x[..., ::2], x[..., 1::2]) if is_interleaved else x.chunk(2, -1)
    pairs = [first * cos - second * sin, first * sin + second * cos]
    return torch.stack(pairs, -1).flatten(-2) if is_interleaved else torch.cat(pairs, -1)


def attention(queries, keys, values, *, mask=None, window=None, softcap=None, sinks=None):
    if queries.ndim > 2:
        keys, values = (own.repeat_interleave(queries.shape[-3] // own.shape[-3], -3) for own in (keys, values))
    scores = queries @ keys.mT / queries.shape[-1] ** 0.5
    m, n = scores.shape[-2:]
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    if window:
        age = torch.arange(m)[:, None] + n - m - torch.arange(n)
        mask = (age >= 0) & (age < window)
    if mask is not None:
        scores = scores.masked_fill(~mask, -1e30) if mask.dtype == torch.bool else scores + mask
    # A query that sees no key gives all to a sink.
    sinks = torch.tensor(-1e20) if sinks is None else sinks[:, None, None]
    return torch.cat([scores, sinks.expand(*scores.shape[:-1], 1)], -1).softmax(-1)[..., :n] @ values


def lstm(inputs, weight, hidden, memory):
    outputs = []
    for x in inputs:
        hidden, memory = torch.lstm_cell(x, (hidden, memory), torch.eye(len(weight)), weight)
        outputs.append(hidden)
    return torch.stack(outputs) + memory


def gru(inputs, weight, bias, hidden):
    cell = lambda x, hidden: torch.gru_cell(x, hidden, torch.eye(len(bias)), weight, 0 * bias, bias)
    return torch.stack([hidden := cell(x, hidden) for x in inputs])


def delta_rule(queries, keys, values, gates, state):
    queries, keys = (own * ((own * own).sum(-1, keepdim=True) + 1e-6).rsqrt() for own in (queries, keys))
    (decay, beta), outputs = gates[..., None], []
    for token, (query, key) in enumerate(zip(queries, keys, strict=True)):
        state = state * decay[:, token, None]
        state = state + key[:, None] * ((values[:, token] - key @ state) * beta[:, token])[:, None]
        outputs.append(query @ state / len(key) ** 0.5)
    return torch.stack(outputs, 1) + state.sum(-2, keepdim=True)


def answer(expression, described):
    """The loss, as `loss_of` has it, and its gradient by each argument of floats."""
    kinds = [torch.double if own["is_float"] else torch.long for own in described]
    arguments = [
        torch.tensor(own["values"]).to(kind).view(own["shape"]) for own, kind in zip(described, kinds, strict=True)
    ]
    floats = [own.requires_grad_() for own in arguments if own.is_floating_point()]
    y = eval(expression, globals() | {"F": F} | dict(zip("abcde", arguments, strict=False)))
    loss = (y.flatten() * (torch.arange(y.numel()) * 37 % 23 - 11) / 8).sum()
    return [own.flatten().tolist() for own in (loss, *torch.autograd.grad(loss, floats))]


torch.set_default_dtype(torch.double)
json.dump([answer(*own) for own in json.load(sys.stdin)], sys.stdout)
