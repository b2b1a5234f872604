"""AnnData's `.h5ad` files."""

from pathlib import Path
from typing import Any

from genokern.errors import InputError
from genokern.formats.matrices.matrix_types import NAME_BYTES, ReadContext

_ANNDATA_IMPORT_BYTES = 80 * 2**20


def read_h5ad(path: Path, context: ReadContext) -> Any:
    """Return the AnnData at `path`, after checking that all its arrays fit in memory."""
    try:
        import anndata
        import h5py  # type: ignore[import-untyped]
    except ImportError:
        raise InputError(f"reading {path} needs anndata; install genokern with its extra `h5ad`") from None

    def reserve_dataset(_: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            item_bytes = NAME_BYTES if item.dtype.kind == "O" else item.dtype.itemsize
            context.budget.increase("h5ad", (item.size or 0) * item_bytes)

    try:
        with h5py.File(path) as file:
            if "obs" not in file or "var" not in file:
                raise InputError(
                    f"{path} is HDF5 but not AnnData; for Cell Ranger's .h5, use its Matrix Market directory instead"
                )
            if "X" not in file:
                raise InputError(f"{path} contains no matrix X; copy the layer to use into X")
            context.budget.reserve("h5ad", _ANNDATA_IMPORT_BYTES)
            file.visititems(reserve_dataset)
        return anndata.read_h5ad(path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # anndata and h5py raise errors of many classes.
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is corrupt or is not a valid .h5ad file ({reason})") from None
