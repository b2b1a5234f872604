"""Heavy genomics jobs at hardware speed, on CPUs and GPUs."""

from typing import TYPE_CHECKING

from genokern.errors import DeviceError, GenokernError, InputError
from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern import bicluster, calling, epistasis, kmers, pairhmm, search
    from genokern.input_summary import InputSummary
    from genokern.run_options import RunOptions
    from genokern.runtime.backends.registry import devices
    from genokern.runtime.reports import recording

__version__ = "0.1.0"
__all__ = [
    "DeviceError",
    "GenokernError",
    "InputError",
    "InputSummary",
    "RunOptions",
    "bicluster",
    "calling",
    "devices",
    "epistasis",
    "kmers",
    "pairhmm",
    "recording",
    "search",
]
_ENGINE_NAMES = ("bicluster", "calling", "epistasis", "kmers", "pairhmm", "search")
__getattr__ = create_lazy_getattr(
    __name__,
    {
        **{name: f"genokern.{name}" for name in _ENGINE_NAMES},
        "InputSummary": "genokern.input_summary",
        "RunOptions": "genokern.run_options",
        "devices": "genokern.runtime.backends.registry",
        "recording": "genokern.runtime.reports",
    },
)


def __dir__() -> list[str]:
    return __all__
