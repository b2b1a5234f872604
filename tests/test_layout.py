"""The structural rules of docs/architecture.md."""

import ast
import graphlib
from pathlib import Path

import pytest

import genokern
from genokern.cli import run_command
from genokern.runtime.backends.registry import BACKENDS

PACKAGE_DIRECTORY = Path(genokern.__file__).parent
ENGINES = ["bicluster", "epistasis", "kmers", "pairhmm", "search"]
LAYERS = [
    ["errors", "input_summary", "lazy_exports", "profiling", "run_options"],
    ["io"],
    ["jit"],
    ["runtime"],
    ["dna"],
    ["formats"],
    ["bits"],
    ENGINES,
    ["calling"],
    ["cli"],
    ["__main__"],
]
LAYER_INDICES = {name: index for index, names in enumerate(LAYERS) for name in names}
RUNTIME_INTERNALS = {"requires_pure_tasks", "is_checkpointed", "primary", "backend_name"}


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")


SYNTAX_TREES = {get_module_name(path): ast.parse(path.read_text()) for path in PACKAGE_DIRECTORY.rglob("*.py")}


def list_imports(module_name):
    """Return every module that `module_name` imports, also inside functions and for type checking."""
    imported_names = set()
    for node in ast.walk(SYNTAX_TREES[module_name]):
        if isinstance(node, ast.Import):
            imported_names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module_name} has a relative import"
            for alias in node.names:
                submodule_name = f"{node.module}.{alias.name}"
                imported_names.add(submodule_name if submodule_name in SYNTAX_TREES else node.module)
    return imported_names


def list_modules(*package_names):
    return [name for name in SYNTAX_TREES if set(name.split(".")[1:2]) & set(package_names)]


def test_every_module_is_in_a_layer():
    assert set(SYNTAX_TREES) - set(list_modules(*LAYER_INDICES)) == {"genokern"}


@pytest.mark.parametrize("package_name", LAYER_INDICES)
def test_imports_point_to_lower_layers(package_name):
    for module_name in list_modules(package_name):
        for imported_name in list_imports(module_name):
            library, *subpackages = imported_name.split(".")
            assert package_name == "jit" or library not in ("numba", "llvmlite"), f"{module_name} imports {library}"
            if library == "genokern" and subpackages and subpackages[0] != package_name:
                is_lower = LAYER_INDICES[subpackages[0]] < LAYER_INDICES[package_name]
                assert is_lower, f"{module_name} imports {imported_name}"


def test_there_are_no_import_cycles():
    # The root package imports its names lazily.
    graph = {name: list_imports(name) & SYNTAX_TREES.keys() - {"genokern"} for name in SYNTAX_TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("package_name", [*ENGINES, "calling", "formats"])
def test_engines_do_not_depend_on_device_names_or_runtime_modes(package_name):
    for module_name in list_modules(package_name):
        for node in ast.walk(SYNTAX_TREES[module_name]):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert node.value not in BACKENDS, f"{module_name}, line {node.lineno}"
            if isinstance(node, ast.Attribute):
                assert node.attr not in RUNTIME_INTERNALS, f"{module_name}, line {node.lineno}"


@pytest.mark.parametrize("engine", [*ENGINES, "calling"])
def test_engines_have_the_same_modules(engine):
    expected = {f"genokern.{engine}.{name}" for name in ("api", "options", "plots", "simulator")}
    assert expected - SYNTAX_TREES.keys() == set()


@pytest.mark.parametrize("engine", ENGINES)
def test_engines_implement_every_backend(engine):
    backend_modules = {name.rpartition(".")[2] for name in list_modules(engine) if ".backends." in name}
    assert BACKENDS.keys() <= backend_modules


@pytest.mark.parametrize(
    "command",
    [
        "epistasis pairs",
        "epistasis triples",
        "pairhmm",
        "call",
        "kmers count",
        "kmers somatic",
        "search query",
        "bicluster",
    ],
)
def test_commands_share_their_options(command, capsys):
    assert run_command([*command.split(), "--help"]) == 0
    run_flags = {f"--{name}" for name in genokern.RunOptions.__annotations__} - {"--progress"}
    assert run_flags | {"--output", "--plot", "--report", "--quiet"} <= set(capsys.readouterr().out.split())
