"""QUBIC as an estimator with scikit-learn's conventions for biclustering. It does not require scikit-learn."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.api import find
from genokern.bicluster.options import BiclusterOptions
from genokern.errors import InputError
from genokern.input_summary import InputSummary
from genokern.runtime.backends.registry import AUTO


@dataclass(eq=False, kw_only=True)
class Qubic(BiclusterOptions):
    """An estimator whose parameters are `BiclusterOptions`, `device` and `threads`. The input's rows are the genes.

    Attributes:
        rows_: After `fit`, whether each row is in each block, as `[block, row]`.
        columns_: After `fit`, whether each column is in each block, as `[block, column]`.
        blocks_: After `fit`, the result of `find`.
    """

    device: str = AUTO
    threads: int | None = None

    def fit(self, X: Any, y: object = None) -> Self:  # noqa: N803
        """Find the blocks of the matrix `X`, and return this estimator. `y` is ignored."""
        self.blocks_ = find(X, **self.get_params())
        symbols = self.blocks_.symbols
        # `rows_` refers to the input, which has more rows than genes if features were filtered.
        gene_mask = np.ones(len(symbols.genes), np.bool_) if symbols.gene_mask is None else symbols.gene_mask
        input_rows = np.flatnonzero(gene_mask)
        self.n_features_in_ = len(symbols.conditions)
        self.rows_ = np.zeros((len(self.blocks_), len(gene_mask)), np.bool_)
        self.columns_ = np.zeros((len(self.blocks_), self.n_features_in_), np.bool_)
        for block_index, block in enumerate(self.blocks_):
            self.rows_[block_index, input_rows[block.rows]] = True
            self.columns_[block_index, block.columns] = True
        return self

    @property
    def input_summary(self) -> InputSummary:
        """After `fit`, what was filtered from the input and inferred about it."""
        return self.blocks_.input_summary

    @property
    def biclusters_(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The pair of `rows_` and `columns_`."""
        return self.rows_, self.columns_

    def get_indices(self, i: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the row indices and the column indices of block `i`, in ascending order."""
        return np.flatnonzero(self.rows_[i]), np.flatnonzero(self.columns_[i])

    def get_shape(self, i: int) -> tuple[int, int]:
        """Return the row count and the column count of block `i`."""
        return int(self.rows_[i].sum()), int(self.columns_[i].sum())

    def get_submatrix(self, i: int, data: Any) -> Any:
        """Return the cells of block `i` in `data`, which is an array, a DataFrame or a sparse matrix."""
        matrix = data.tocsr() if hasattr(data, "tocsr") else np.asanyarray(data)
        return matrix[np.ix_(*self.get_indices(i))]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. `deep` has no effect, since no parameter is an estimator."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        """Set `parameters`, and return this estimator."""
        valid_names = self.get_params()
        unknown_names = [name for name in parameters if name not in valid_names]
        if unknown_names:
            raise InputError(f"unknown parameter {unknown_names[0]!r}; expected one of {', '.join(valid_names)}")
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(sparse=True, allow_nan=True))
