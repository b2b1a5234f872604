"""Names that mark a row or column of an expression table as something other than a gene or a condition.

Names are compared in lower case and without punctuation, so `Gene ID`, `gene_id` and `GeneID` are equal.
"""

import itertools
import re
from collections.abc import Sequence

from genokern.errors import InputError
from genokern.formats.matrices.matrix_types import format_name

IDENTIFIER = "identifier"
ANNOTATION = "annotation"
SUMMARY = "summary"
UNASSIGNED_READS = "unassigned reads"

_PUNCTUATION = b" \t_.-:#()[]'"
_ENTITIES = (
    "gene genes feature transcript tx protein probe probeset exon locus orf peak target tracking uniq unique row "
    "entrez entrezgene ncbi ncbigene ensembl ensemblgene ensembltranscript genestable externalgene hgnc mgi hugo refseq"
)


def _join_words(*word_lists: str) -> list[str]:
    """Return each concatenation of one word from each of the space-separated `word_lists`. The word `_` is empty."""
    combinations = itertools.product(*map(str.split, word_lists))
    return ["".join(words).replace("_", "") for words in combinations]


_IDENTIFIERS = frozenset(
    _join_words(f"_ {_ENTITIES}", "id ids identifier name names symbol symbols accession")
    + _join_words("gene genes feature transcript probe probeset orf entrez entrezgene ensembl idref uid locustag index")
)
_SAMPLE_IDENTIFIERS = [*_join_words("sample samples cell condition patient subject", "id name"), "sample", "barcode"]
_SUMMARIES = (
    _join_words("_ grand sub row col column", "total totals sum sums mean means average median")
    + _join_words("total mean average sum", "count counts reads expression")
    + _join_words("avg basemean aveexpr stdev stddev standarddeviation variance minimum maximum libsize librarysize")
)
# These are also gene symbols (MAX, sd, cv) or conditions (SD medium), so they count only beside another summary.
_AMBIGUOUS_SUMMARIES = frozenset(_join_words("min max sd std se sem cv var count n"))
_GENE_ANNOTATIONS = (
    _join_words("_ gene transcript tx exon exonic cds union effective eff", "length len width", "_ bp kb")
    + _join_words("gene transcript tx chr chrom exon peak", "start end", "_ bp")
    + _join_words("start end", "bp position pos")
    + _join_words("_ gene transcript", "description biotype type version title")
    + _join_words(
        "chr chrom chromosome chromosomename seqname seqnames strand gccontent percentgc gcpercent exonnumber"
    )
    + _join_words("gweight gorder note notes remark remarks comment comments annotation level transcriptsupportlevel")
)
# These can also be time points, controls or tissues, so they count only beside another annotation.
_COORDINATES = frozenset(["start", "end", "stop"])
_AMBIGUOUS_GENE_ANNOTATIONS = _COORDINATES | {"pos", "position", "gc", "score"}
_SAMPLE_ANNOTATIONS = _join_words(
    "group class label batch condition treatment tissue celltype cluster phenotype genotype replicate patient subject "
    "donor sex gender age dose concentration time timepoint day days hour hours unit units eweight eorder sizefactor"
)
# HTSeq and STAR write these beside the genes. R puts an X before a column name that starts with an underscore.
_READ_COUNTERS = [
    *_join_words("_ x", "nofeature ambiguous toolowaqual notaligned alignmentnotunique"),
    *_join_words("n", "unmapped multimapping nofeature ambiguous"),
]
_COMMON_REASONS = dict.fromkeys(_IDENTIFIERS, IDENTIFIER) | dict.fromkeys(_SUMMARIES, SUMMARY)
_CONDITION_REASONS = _COMMON_REASONS | dict.fromkeys(_GENE_ANNOTATIONS, ANNOTATION)
_GENE_REASONS = (
    _COMMON_REASONS
    | dict.fromkeys(_SAMPLE_IDENTIFIERS, IDENTIFIER)
    | dict.fromkeys(_SAMPLE_ANNOTATIONS, ANNOTATION)
    | dict.fromkeys(_READ_COUNTERS, UNASSIGNED_READS)
)
# QUBIC writes `o` in the corner cell.
_CORNER_LABELS = _IDENTIFIERS | {*_SAMPLE_IDENTIFIERS, *_SAMPLE_ANNOTATIONS, "o", "row", "protein", "cell", "unnamed0"}
# A table can consist of one of these statistics, so they count only if at most half of the conditions have the word.
_STATISTIC_WORDS = (
    "p[._ -]?val(?:ue)?|padj|fdr|q[._ -]?val(?:ue)?",
    "log2?[._ -]?fc|(?:log2)?fold[._ -]?change|lfcse",
    "stdev|stddev",
    "mean|average|avg|median",
)
_ANY_STATISTIC = re.compile("val|adj|fdr|fc|fold|dev|mean|av|median")
_PANDAS_PLACEHOLDER = re.compile(r"^Unnamed: \d+$", re.MULTILINE)


def is_identifier_label(name: str) -> bool:
    """Return whether `name` is the header of a column of gene names, such as `gene_id`."""
    return _normalize_names([name])[0] in _IDENTIFIERS


def is_corner_label(name: str) -> bool:
    """Return whether `name` labels the rows or the columns of a table, such as `gene`, `sample` or `time`."""
    return _normalize_names([name])[0] in _CORNER_LABELS


def find_reserved_genes(names: Sequence[str]) -> dict[int, str]:
    """Return the reason by index for those of `names`, on the gene axis, that are not genes."""
    keys = _normalize_names(names)
    reasons = _look_up_reasons(names, keys, _GENE_REASONS)
    _propagate_reason(reasons, keys, _AMBIGUOUS_SUMMARIES, SUMMARY)
    return dict(sorted(reasons.items()))


def find_reserved_conditions(names: Sequence[str], location: str) -> dict[int, str]:
    """Return the reason by index for those of `names`, on the condition axis, that are not conditions.

    An ambiguous name raises an `InputError` that starts with `location`.
    """
    keys = _normalize_names(names)
    reasons = _look_up_reasons(names, keys, _CONDITION_REASONS)
    text = "\n".join(names)
    if _PANDAS_PLACEHOLDER.search(text):
        reasons |= {index: ANNOTATION for index, name in enumerate(names) if _PANDAS_PLACEHOLDER.fullmatch(name)}
    if _ANY_STATISTIC.search(text.lower()):
        _add_statistics(reasons, names)
    _propagate_reason(reasons, keys, _AMBIGUOUS_SUMMARIES, SUMMARY)
    coordinate_indices = _find_indices(keys, _COORDINATES)
    for index, next_index in itertools.pairwise(coordinate_indices):
        if next_index == index + 1 and keys[index] != keys[next_index]:
            reasons[index] = ANNOTATION
    _propagate_reason(reasons, keys, _AMBIGUOUS_GENE_ANNOTATIONS, ANNOTATION)
    if ambiguous_names := [names[index] for index in coordinate_indices if index not in reasons]:
        raise InputError(
            f"{location}: {format_name(ambiguous_names[0])} may be a coordinate or a condition; remove or rename it"
        )
    return dict(sorted(reasons.items()))


def _normalize_names(names: Sequence[str]) -> list[str]:
    """Return `names` in lower case and without punctuation. One call for all names is several times faster."""
    text = "\n".join(names)
    if text.count("\n") >= len(names):
        text = "\n".join(name.replace("\n", " ") for name in names)
    return text.encode("ascii", "replace").lower().translate(None, _PUNCTUATION).decode().split("\n")[: len(names)]


def _find_indices(keys: list[str], key_set: frozenset[str]) -> list[int]:
    return [] if key_set.isdisjoint(keys) else [index for index, key in enumerate(keys) if key in key_set]


def _look_up_reasons(names: Sequence[str], keys: list[str], reasons_by_key: dict[str, str]) -> dict[int, str]:
    """Return the reason by index for those of `names` whose entry in `keys` is in `reasons_by_key`."""
    reasons = {}
    if not reasons_by_key.keys().isdisjoint(keys):
        reasons = {index: reasons_by_key[key] for index, key in enumerate(keys) if key in reasons_by_key}
    # The margins of pandas come last. In upper case, the name is a leukemia.
    if names and names[-1] == "All":
        reasons[len(names) - 1] = SUMMARY
    return reasons


def _propagate_reason(reasons: dict[int, str], keys: list[str], ambiguous_keys: frozenset[str], reason: str) -> None:
    """Assign `reason` to each of `ambiguous_keys` in a contiguous run that adjoins a key with that reason."""
    indices = _find_indices(keys, ambiguous_keys)
    for index in [*indices, *reversed(indices)]:
        neighbour_keys = keys[max(index - 1, 0) : index + 2]
        is_range = reason == SUMMARY and "min" in neighbour_keys and "max" in neighbour_keys
        if is_range or reason in (reasons.get(index - 1), reasons.get(index + 1)):
            reasons[index] = reason


def _add_statistics(reasons: dict[int, str], names: Sequence[str]) -> None:
    """Add the names that contain a word for a statistic, such as `ctrl_mean` or `adj.P.Val`, to `reasons`."""
    for words in _STATISTIC_WORDS:
        pattern = re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE)
        indices = [index for index, name in enumerate(names) if index not in reasons and pattern.search(name)]
        if 2 * len(indices) <= len(names) - len(reasons):
            reasons.update(dict.fromkeys(indices, SUMMARY))
