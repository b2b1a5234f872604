"""`genokern simulate`.

A command takes its options, defaults and help from the engine's `simulate` function. It is created on first use, since
importing a simulator imports NumPy and the compiler.
"""

import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from cyclopts import App

import genokern

log = logging.getLogger(__name__)
app = App(name="simulate", help="Simulate inputs of any size, with a known ground truth.")


class _Simulator(NamedTuple):
    summary: str
    """The description in the list of commands."""
    output_template: str
    """The files that are written, with `{0}` for the path argument."""
    aliases: tuple[str, ...] = ()


_SIMULATORS = {
    "epistasis": _Simulator(
        "Write a case/control study with planted interactions.", "{0}.bed, .bim, .fam and .truth.tsv"
    ),
    "pairhmm": _Simulator("Write batches of reads sampled from their haplotypes.", "{0} and {0}.truth.tsv"),
    "calling": _Simulator(
        "Write a diploid genome with repeats and variants, and its aligned reads.",
        "{0}.fa, .bam, .bam.bai and .truth.vcf",
        aliases=("call",),
    ),
    "kmers": _Simulator("Write reads of a genome and, with --variants, of a tumor.", "{0}.genome.fa and .normal.fq"),
    "search": _Simulator("Write genomes, and queries sampled from them.", "{0}/genomes and {0}/queries.fa"),
    "bicluster": _Simulator("Write a table of standard normal values with planted blocks.", "{0} and {0}.truth.tsv"),
}
for _engine_name, _simulator in _SIMULATORS.items():
    app.command(f"{__name__}:{_engine_name}", name=[_engine_name, *_simulator.aliases], help=_simulator.summary)


def __getattr__(name: str) -> Callable[..., None]:
    """Return the command of the engine `name`. Cyclopts requests it only to run it or to show its help."""
    if name not in _SIMULATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _create_command(name)


def _create_command(engine_name: str) -> Callable[..., None]:
    """Return a function with the signature and docstring of the simulator of `engine_name`, for Cyclopts to parse."""
    simulate = getattr(genokern, engine_name).simulate

    def run_simulator(path: Path, /, **options: Any) -> None:
        # `options` has only what the user passed.
        if options.get("genome", "").isdecimal():
            options["genome"] = int(options["genome"])
        simulate(path, **options)
        outputs = _SIMULATORS[engine_name].output_template.format(path)
        has_tumor = engine_name == "kmers" and options.get("variants")
        log.info(f"Wrote {outputs}{', .tumor.fq and .truth.tsv' if has_tumor else ''}")

    path_parameter, *options = inspect.signature(simulate).parameters.values()
    parameters = [
        path_parameter.replace(kind=inspect.Parameter.POSITIONAL_ONLY, annotation=Path),
        # A genome is a length or a path. Cyclopts would also convert a file name such as `1.5` to an integer.
        *(
            option.replace(annotation=str, default=str(option.default)) if option.name == "genome" else option
            for option in options
        ),
    ]
    run_simulator.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_simulator.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run_simulator.__doc__ = simulate.__doc__
    return run_simulator
