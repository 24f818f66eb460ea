"""An encoded reader in torch, on the same arrays that scoring runs."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dbautoml.scoring.model import Affine, Block, Encoded, Singles
from dbautoml.scoring.text.encoding import Tokens


class _Affine(nn.Module):
    def __init__(self, affine: Affine, epsilon: float) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor(affine.weights))
        self.bias = nn.Parameter(torch.tensor(affine.bias))
        self._epsilon = epsilon

    def forward(self, x: Tensor) -> Tensor:
        if self.weights.dim() == 1:
            return functional.layer_norm(x, self.bias.shape, self.weights, self.bias, self._epsilon)
        return functional.linear(x, self.weights.T, self.bias)

    def arrays(self) -> Affine:
        return Affine(_array(self.weights), _array(self.bias))


class _Block(nn.Module):
    def __init__(self, block: Block, heads: int, epsilon: float) -> None:
        super().__init__()
        self.parts = nn.ModuleList(_Affine(getattr(block, f.name), epsilon) for f in fields(block))
        self._heads = heads

    def forward(self, x: Tensor, attention_bias: Tensor) -> Tensor:
        attend, merge, merged_norm, expand, contract, norm = self.parts
        rows, length, size = x.shape
        asked = attend(x).view(rows, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        queries, keys, values = asked.unbind()
        attended = functional.scaled_dot_product_attention(queries, keys, values, attention_bias)
        x = merged_norm(x + merge(attended.transpose(1, 2).reshape(rows, length, size)))
        result: Tensor = norm(x + contract(functional.gelu(expand(x))))
        return result

    def arrays(self) -> Block:
        return Block(*(part.arrays() for part in self.parts if isinstance(part, _Affine)))


class Network(nn.Module):
    """The words' vectors and the first `frozen` blocks stay as they are, and so stay shared.

    It has no dropout, which would take a fifth of a CPU's time from runs that are short already.
    """

    def __init__(self, start: Encoded, frozen: int, device: str) -> None:
        super().__init__()
        encoder, self._start, self._device = start.encoder, start, device
        self.norm = _Affine(encoder.norm, encoder.epsilon).requires_grad_(False)
        self.blocks = nn.ModuleList(
            _Block(block, encoder.heads, encoder.epsilon) for block in encoder.blocks
        )
        self.blocks[:frozen].requires_grad_(False)
        self.head = _Affine(Affine(start.weights.astype("f"), start.bias.astype("f")), 0)
        self._centre = torch.zeros(len(start.weights), device=device)
        self.to(device)

    def centre_on(self, batches: Iterable[Sequence[Tokens]]) -> None:
        """The head reads centred vectors, or each step of its weights would move its bias far."""
        with torch.no_grad():
            self._centre = torch.cat([self._pooled(rows) for rows in batches]).mean(dim=0)

    def forward(self, rows: Sequence[Tokens]) -> Tensor:
        result: Tensor = self.head(self._pooled(rows) - self._centre)
        return result

    def _pooled(self, rows: Sequence[Tokens]) -> Tensor:
        encoder, length = self._start.encoder, max(map(len, rows))
        padded = np.array([[*row, *[-1] * (length - len(row))] for row in rows])
        real = torch.tensor(padded >= 0, device=self._device)
        vectors = encoder.words[padded] + encoder.positions[:length]
        x = self.norm(torch.tensor(vectors, device=self._device))
        bias = torch.where(real, 0.0, -torch.inf)[:, None, None, :]
        if encoder.distances is not None:
            gaps = np.arange(length) - np.arange(length)[:, None] + len(encoder.positions) - 1
            bias = bias + torch.tensor(encoder.distances[:, gaps], device=self._device)
        shares, means = (real / real.sum(dim=1, keepdim=True))[:, :, None], []
        for number, block in enumerate(self.blocks):
            x = block(x, bias)
            if number in self._start.pooled:
                means.append((x * shares).sum(dim=1))
        return torch.cat(means, dim=1)

    def reader(self) -> Encoded:
        blocks = tuple(block.arrays() for block in self.blocks if isinstance(block, _Block))
        head = self.head.arrays()
        weights = head.weights.astype(np.float64)
        return replace(
            self._start,
            encoder=replace(self._start.encoder, blocks=blocks),
            weights=weights,
            bias=head.bias - _array(self._centre) @ weights,
        )


def _array(tensor: Tensor) -> Singles:
    return np.array(tensor.detach().cpu().numpy())
