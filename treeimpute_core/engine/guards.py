"""Checking what a plugin returns, before a kernel or another plugin reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeimpute_core.engine.contracts import (
    Arrays,
    ColumnModel,
    Donors,
    Fill,
    Method,
    Offer,
    Plugin,
    Recipients,
    Values,
    Variable,
)
from treeimpute_core.errors import PluginError
from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.layout import DonorPools, PoolShares

_ROUNDING = 1e-6  # of shares


class Guard:
    """Refuses one plugin's output for one column, and names both."""

    def __init__(self, plugin: Plugin, variable: Variable) -> None:
        kind = "method" if isinstance(plugin, Method) else "fill"
        self._who, self._where = f"{kind} {plugin.name!r}", f"for column {variable.name!r}"
        self._variable = variable

    def require(self, condition: Any, otherwise: str) -> None:
        if not (condition.all() if isinstance(condition, np.ndarray) else condition):
            raise PluginError(f"{self._who} returned {otherwise} {self._where}")

    @contextmanager
    def calling(self) -> Iterator[None]:
        """A plugin's own error keeps its type, since a passing fault may be worth a retry."""
        try:
            yield
        except Exception as error:
            if not getattr(error, "__notes__", None):
                error.add_note(f"It was raised in {self._who}, {self._where}.")
            raise

    def numbers(self, output: Any, shape: tuple[int, ...], what: str = "") -> NDArray[Any]:
        array = np.asarray(output)
        self.require(array.shape == shape, f"shape {array.shape} instead of {shape}{what}")
        are_finite = array.dtype.kind in "iuf" and np.isfinite(array).all()
        self.require(are_finite, f"gaps or values that are not finite numbers{what}")
        return array

    def positions(self, output: Any, size: int, limit: int, noun: str) -> NDArray[Any]:
        array = self.numbers(output, (size,))
        exist = not size or (array.min() >= 0 and array.max() < limit)
        are_whole = array.dtype.kind != "f" or (array % 1 == 0).all()
        self.require(exist and are_whole, f"a {noun} that does not exist")
        return array

    def choice(self, choice: Any, fill: Fill, n_rows: int) -> Donors | Values:
        self.require(isinstance(choice, Donors | Values), "neither Donors nor Values")
        if isinstance(choice, Donors):
            return Donors(self.positions(choice[0], n_rows, self._variable.y.size, "donor"))
        self.require(not fill.donates, "Values in place of Donors")
        if n_classes := self._variable.n_classes:
            return Values(self.positions(choice[0], n_rows, n_classes, "level"))
        return Values(self.numbers(choice[0], (n_rows,)))

    def predictions(self, output: Any, n_rows: int, what: str) -> Floats:
        n_classes = self._variable.n_classes
        array = self.numbers(output, (n_rows, n_classes) if n_classes else (n_rows,), f" as {what}")
        if n_classes and n_rows:
            are_shares = array.min() >= -_ROUNDING and array.sum(axis=1).min() > 0
            self.require(are_shares, f"class shares that are negative or all zero as {what}")
        return array.astype(np.float64, copy=False)


class GuardedModel(ColumnModel):
    """A method's model as fills see it: with checked output, in the types that kernels take."""

    def __init__(self, model: ColumnModel, method: Method, variable: Variable) -> None:
        self.unguarded, self._variable, self._guard = model, variable, Guard(method, variable)
        self._guard.require(isinstance(model, ColumnModel), "something other than a ColumnModel")
        self.out_of_bag, self.out_of_bag_spreads = model.out_of_bag, model.out_of_bag_spreads
        self.out_of_bag_donors = model.out_of_bag_donors

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unguarded, name)

    def _call(self, name: str, *arguments: Recipients) -> Any:
        try:
            with self._guard.calling():
                return getattr(self.unguarded, name)(*arguments)
        except NotImplementedError:
            self._guard.require(False, f"a model without {name}")

    def _pair_of_pools(self) -> list[NDArray[Any]]:
        pools = self._call("donor_pools")
        self._guard.require(isinstance(pools, tuple) and len(pools) == 2, "no DonorPools")
        return [np.asarray(part) for part in pools]

    def check_pools(self) -> None:
        """Once for each model, since it reads every donor of every pool."""
        guard, (offsets, donors) = self._guard, self._pair_of_pools()
        guard.positions(donors, donors.size, self._variable.y.size, "donor")
        offsets = guard.positions(offsets, offsets.size, donors.size + 1, "pool").astype(np.int64)
        ends_meet = offsets.size > 1 and offsets[0] == 0 and offsets[-1] == donors.size
        guard.require(ends_meet, "pools that do not span their donors")
        guard.require(offsets[1:] > offsets[:-1], "an empty pool")
        ascend = donors[1:] >= donors[:-1]
        ascend[offsets[1:-1] - 1] = True
        guard.require(ascend, "a pool whose donors do not ascend")

    def check_fitted(self, needs: frozenset[Offer]) -> None:
        """Check what a model holds beyond its answers for recipients."""
        if Offer.DONOR_POOLS in needs:
            self.check_pools()
        if Offer.OUT_OF_BAG in needs or self.out_of_bag is not None:
            n_donors, some = self._variable.y.size, self.out_of_bag_donors
            if some is None or Offer.OUT_OF_BAG in needs:
                some = np.arange(n_donors)
            some = self._guard.positions(some, np.size(some), n_donors, "donor")
            self.out_of_bag_donors = some.astype(np.int64)
            self.out_of_bag = self._guard.predictions(self.out_of_bag, some.size, "out_of_bag")
        self.out_of_bag_spreads = self._spreads(self.out_of_bag_spreads, self._variable.y.size)

    def _spreads(self, output: Any, size: int) -> Floats | None:
        if output is None:
            return None
        return self._guard.numbers(output, (size,), " as spreads").astype(np.float64, copy=False)

    def predict_with_spread(self, recipients: Recipients) -> tuple[Floats, Floats | None]:
        output, spreads = self._call("predict_with_spread", recipients)
        size = recipients.rows.size
        return self._guard.predictions(output, size, "predictions"), self._spreads(spreads, size)

    def predict(self, recipients: Recipients) -> Floats:
        output = self._call("predict", recipients)
        return self._guard.predictions(output, recipients.rows.size, "predictions")

    def donor_pools(self) -> DonorPools:
        offsets, donors = self._pair_of_pools()
        return DonorPools(
            np.ascontiguousarray(offsets, np.int64), np.ascontiguousarray(donors, np.uint32)
        )

    def _pools(self, output: Any, size: int) -> Integers:
        pools = self._guard.positions(output, size, self._pair_of_pools()[0].size - 1, "pool")
        return np.ascontiguousarray(pools, np.int64)

    def draw_pools(self, recipients: Recipients) -> Integers:
        return self._pools(self._call("draw_pools", recipients), recipients.rows.size)

    def pool_shares(self, recipients: Recipients) -> PoolShares:
        guard, n_rows = self._guard, recipients.rows.size
        output = self._call("pool_shares", recipients)
        guard.require(isinstance(output, tuple) and len(output) == 3, "no PoolShares")
        size = np.size(output[0])
        positions = guard.positions(output[0], size, n_rows, "row").astype(np.int64)
        pools, shares = self._pools(output[1], size), guard.numbers(output[2], (size,))
        guard.require(positions[1:] >= positions[:-1], "pool shares out of order")
        add_up = np.abs(np.bincount(positions, shares, n_rows) - 1) <= 1e-3
        guard.require(add_up.all() and (shares >= 0).all(), "pool shares that do not add up to 1")
        return PoolShares(positions, pools, shares.astype(np.float64))

    def arrays(self) -> Arrays:
        return self.unguarded.arrays()
