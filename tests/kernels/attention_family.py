"""One problem for every attention kernel: its float64 reference, and how each kernel runs it."""

from typing import Any

import numpy as np
from harness import blank, integers, module, normal, run, wide
from ml_dtypes import bfloat16, float8_e4m3fn

SCALE, PAGE = 0.15, 16
PREFILLS = ["attention", "causal_attention", "paged_attention"]
PREFILLS += ["varlen_attention", "paged_varlen_attention"]
DECODES = ["decode_spans", "paged_decode_spans", "mla_decode_spans"]


def call(name, values, **defines):
    """Passes each parameter the value of its name, if there is one."""
    file, kernel = name.split(".")
    run(name, *(values.get(x.name) for x in module(file)[kernel].parameters), **defines)


class Problem:
    """Tensors are [B, H, S, D]. Sequence b has queries[b] real queries and keys[b] real keys."""

    def __init__(self, kernel, options="", dtype=bfloat16, depth=32, tokens=70, causal=True):
        self.kernel, self.dtype, options = kernel, dtype, options.split()
        self.is_packed, self.is_decode = "varlen" in kernel, kernel in DECODES
        self.causal = causal and kernel != "attention"
        self.window = 21 if "window" in options else 0
        tokens = (3 if "queries" in options else 1) if self.is_decode else tokens
        capacity = -(-(tokens + 150 * self.is_decode + 30) // PAGE) * PAGE
        self.start = integers(capacity - tokens - 5, 0)
        self.queries = integers(tokens - 9 * self.is_packed, tokens)
        if kernel in ("attention", "varlen_attention"):
            self.start[:] = 0
        self.keys = self.start + self.queries if kernel != "attention" else [capacity] * 2

        width = depth - 16 if "width" in options or "mla" in kernel else depth
        cached = float8_e4m3fn if "fp8" in options else dtype
        self.q, self.k = normal(dtype, 2, 4, tokens, depth), normal(cached, 2, 2, capacity, depth)
        self.v = self.k[..., :width] if "mla" in kernel else normal(cached, 2, 2, capacity, width)
        self.mask: Any = None
        self.sinks = self.cap = self.k_scale = self.v_scale = None
        if "mask" in options or "bias" in options:
            self.mask = np.random.random((2, 4, tokens, capacity)) < 0.7
            self.mask[0, 1, 0] = self.mask[..., 7] = False
        if "bias" in options:
            self.mask = np.where(self.mask, normal(dtype, *self.mask.shape), -np.inf).astype(dtype)
        if "sinks" in options:
            self.sinks = np.array([0.5, 2, -np.inf, -3], np.float32)
        if "cap" in options:
            self.cap = np.array([1.25], np.float32)
        if "fp8" in options:
            self.k_scale = np.array([0.6, 1.7], np.float32)
            self.v_scale = self.k_scale if "mla" in kernel else np.array([1.3, 0.8], np.float32)

    def seen(self):
        i, j = np.arange(self.q.shape[2])[:, None], np.arange(self.k.shape[2])
        start, queries, keys = (np.reshape(x, (2, 1, 1, 1)) for x in self.places())
        age = start + i - j
        seen = (i < queries) & (j < keys) & (abs(age) < (self.window or np.inf))
        seen = seen & (age >= 0) if self.causal else seen
        return seen & (self.bias() > -np.inf)

    def places(self):
        return self.start, self.queries, self.keys

    def bias(self):
        if self.mask is None:
            return np.zeros((4, 1, 1))
        return np.where(self.mask, 0, -np.inf) if self.mask.dtype == bool else wide(self.mask)

    def poison(self, value):
        """Puts it wherever no query looks."""
        seen = self.seen()
        unseen = ~seen.any(2).reshape(2, 2, 2, -1).any(2)
        self.k[unseen] = self.v[unseen] = self.q[~seen.any(3)] = value

    def cache(self):
        for x, scale in (self.k, self.k_scale), (self.v, self.v_scale):
            yield (wide(x) * (1 if scale is None else scale[:, None, None])).repeat(2, 1)

    def weights(self):
        """Also the log-sum-exp, and the soft cap's slope."""
        score, slope = wide(self.q) @ next(self.cache()).mT * SCALE, 1
        if self.cap is not None:
            score, slope = np.tanh(score / self.cap) * self.cap, np.cosh(score / self.cap) ** -2
        score = np.where(self.seen(), score + self.bias(), -np.inf)
        lse = np.logaddexp.reduce(score, -1)
        if self.sinks is not None:
            is_real = np.arange(lse.shape[-1]) < self.queries[:, None, None]
            lse = np.where(is_real, np.logaddexp(lse, self.sinks[:, None]), lse)
        return np.exp(score - np.maximum(lse, -1e300)[..., None]), lse, slope

    def reference(self):
        weight, lse, _ = self.weights()
        return weight @ list(self.cache())[1], lse

    def reference_gradients(self, d_o, d_lse):
        (weight, lse, slope), (k, v) = self.weights(), self.cache()
        d_weight = wide(d_o) @ v.mT
        delta = (weight * d_weight).sum(-1) - (0 if d_lse is None else d_lse)
        d_score = weight * (d_weight - delta[..., None]) * slope * SCALE
        shared = d_score.mT @ wide(self.q), weight.mT @ wide(d_o)
        gradients = [d_score @ k, *(x.reshape(2, 2, 2, *x.shape[2:]).sum(2) for x in shared)]
        if self.sinks is not None:
            share = np.exp(self.sinks[:, None] - np.where(lse == -np.inf, np.inf, lse))
            gradients.append(-(share * delta).sum((0, 2)))
        return gradients

    def arrange(self, x):
        """Lays out a tensor as the kernel takes its queries."""
        if x is None or not (self.is_packed or self.is_decode):
            return x
        if self.is_decode:
            return x.reshape(2, 2, -1, *x.shape[3:])
        return np.concatenate([x[b, :, :n] for b, n in enumerate(self.queries)], 1)

    def restore(self, x, tokens, missing=0):
        if not self.is_packed:
            return x.reshape(2, -1, tokens, *x.shape[3:])
        whole = np.full((2, len(x), tokens, *x.shape[2:]), missing, x.dtype)
        for b, part in enumerate(np.split(x, self.queries[:1], 1)):
            whole[b, :, : part.shape[1]] = part
        return whole

    def arguments(self):
        values = {name: getattr(self, name) for name in ("sinks", "cap", "k_scale", "v_scale")}
        values |= {"q": self.arrange(self.q), "mask": self.arrange(self.mask), "scale": SCALE}
        values |= {"k": self.k, "v": self.v, "offsets": integers(0, *np.cumsum(self.queries))}
        if self.kernel != "attention":
            values |= {"start": self.start, "position": self.start}
        if self.kernel == "varlen_attention":
            values |= {"k": self.arrange(self.k), "v": self.arrange(self.v)}
        elif "paged" in self.kernel or "mla" in self.kernel:
            order = np.random.permutation(self.k.shape[2] // PAGE * 2)
            values["pages"] = np.argsort(order).astype(np.int32).reshape(2, -1)
            for name in "kv":
                x = values[name].reshape(2, 2, -1, PAGE, values[name].shape[-1]).swapaxes(1, 2)
                values[name] = x.reshape(-1, *x.shape[2:])[order]
        return values | {"cache": values["k"], "cache_scale": self.k_scale}

    def defines(self):
        own = {"CAUSAL": int(self.causal)} if self.kernel == "varlen_attention" else {}
        own |= {"QUERIES": self.q.shape[2]} if self.is_decode else {}
        return own | {"WINDOW": self.window}

    def forward(self, **changes):
        values = self.arguments() | changes
        rows, width = values["q"].shape[:-1], self.v.shape[-1]
        o, lse = blank(self.dtype, *rows, width), blank(np.float32, *rows)
        values |= {"o": o, "lse": lse}
        if self.is_decode:
            values["mean"] = blank(np.float32, 2, 2, 4, rows[2], width)
            values["log_mass"] = blank(np.float32, 2, 2, 4, rows[2])
        call(f"attention.{self.kernel}", values, **self.defines())
        if self.is_decode:
            call("attention.merge_spans", values)
        return self.restore(o, self.q.shape[2]), self.restore(lse, self.q.shape[2], -np.inf)

    def backward(self, o, lse, d_o, d_lse, **changes):
        given = {"o": o, "lse": lse, "d_o": d_o, "d_lse": d_lse}
        values = self.arguments() | {name: self.arrange(x) for name, x in given.items()} | changes
        values |= {f"d_{x}": blank(self.dtype, *values[x].shape) for x in "qkv"}
        values["delta"] = blank(np.float32, *values["lse"].shape)
        for part in "queries", "keys":
            name = f"attention_backward.{'varlen_' * self.is_packed}backward_{part}"
            call(name, values, **self.defines())
        gradients = [self.restore(values[f"d_{x}"], getattr(self, x).shape[2]) for x in "qkv"]
        if self.sinks is not None:
            gradients.append(blank(np.float32, 4))
            rows = (values[x].reshape(-1, *values[x].shape[-2:]) for x in ("delta", "lse"))
            run("attention_backward.backward_sinks", gradients[-1], *rows, self.sinks)
        return gradients
