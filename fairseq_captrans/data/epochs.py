"""An epoch of training: streams drawn afresh from their corpora, side by side."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping

import numpy as np
from fairseq.data import SampledMultiDataset

from fairseq_captrans.data.examples import Batch, Example, Examples, SizedDataset, collate


class Draw:
    """`size` examples an epoch from several corpora. They depend on the seed and the epoch alone, so a run resumes."""

    def __init__(
        self, corpora: Mapping[str, Examples], weights: Mapping[str, float], *, size: int, seed: int, pool: int
    ) -> None:
        """Within each `pool` of examples the order is by length, so that a batch holds little padding."""
        ratios = np.array([weights[name] for name in corpora], dtype=np.float64)
        self._sampler = _Sampler(OrderedDict(corpora), ratios, seed=seed, virtual_size=size, split="train")
        self._seed, self._pool = seed, pool
        self._order = np.arange(size)

    def set_epoch(self, epoch: int) -> np.ndarray:
        """Draw, and return the examples' sizes in order."""
        self._sampler.set_epoch(epoch)
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._sampler))
        sizes = self._sampler.sizes.take(order, axis=0)
        places = _by_length(sizes, self._pool)
        self._order = order[places]
        return sizes.take(places, axis=0)

    def __getitem__(self, index: int) -> Example:
        _, example = self._sampler[self._order[index]]
        return example


def _by_length(sizes: np.ndarray, pool: int) -> np.ndarray:
    """The stable order of each `pool` of `sizes` (_, 2), by target and then by source. Its time is linear in the pools.

    A key ends in its own place, since NumPy sorts numbers several times as fast as it finds their order.
    """
    keys = ((sizes[:, 1] << 16) + sizes[:, 0]).astype(np.int64)
    keys <<= 32
    keys += np.arange(len(keys))
    whole = len(keys) - len(keys) % pool
    keys[:whole].reshape(-1, pool).sort()
    keys[whole:].sort()
    keys &= (1 << 32) - 1
    return keys


class _Sampler(SampledMultiDataset):
    def get_virtual_indices(
        self, rng: np.random.RandomState, corpora: list[Examples], ratios: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """fairseq's own rounds a share of 2999.999... rows down, and an epoch would not be one whole pass."""
        ends = np.rint(ratios.cumsum() / ratios.sum() * size).astype(np.int64)
        counts = np.diff(ends, prepend=0)
        rows = [corpus.random_choice_in_dataset(rng, count) for corpus, count in zip(corpora, counts, strict=True)]
        return np.concatenate(rows), ends, counts

    @property
    def sizes(self) -> np.ndarray:
        """As fairseq's, whose indexing is several times as slow as `take`."""
        rows = np.split(self._cur_indices, self.cumulated_sizes[:-1])
        return np.concatenate([corpus.sizes.take(own, axis=0) for corpus, own in zip(self.datasets, rows, strict=True)])


class Epochs(SizedDataset):
    """Row i holds example i of every stream, so that each update gets a batch from each of them."""

    # Or else the loader's worker would go on serving the first epoch's draw.
    can_reuse_epoch_itr_across_epochs = False

    def __init__(self, main: Draw, auxiliary: Mapping[str, Draw], epoch: int = 1) -> None:
        self._draws = [main, *auxiliary.values()]
        self._auxiliary_names = list(auxiliary)
        self._epoch: int | None = None
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        if epoch != self._epoch:
            self._epoch = epoch
            self.sizes = np.concatenate([draw.set_epoch(epoch) for draw in self._draws], axis=1)

    def __getitem__(self, index: int) -> list[Example]:
        return [draw[index] for draw in self._draws]

    def collater(self, rows: list[list[Example]]) -> Batch:
        """The main stream's batch, with each auxiliary batch under its name."""
        if not rows:
            return {}
        main, *auxiliary = map(collate, zip(*rows, strict=True))
        return main | dict(zip(self._auxiliary_names, auxiliary, strict=True))
