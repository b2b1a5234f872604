"""Selecting samples and variants by name, chromosome and set."""

import enum
import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.chromosomes import SEX_CHROMOSOMES, index_chromosomes, parse_chromosome_list
from genokern.epistasis.options import NameList, StudySettings
from genokern.errors import InputError, format_option
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.sample_files import Samples
from genokern.formats.genotypes.sample_matching import MATCHING_BYTES_PER_SAMPLE, match_samples
from genokern.formats.genotypes.sample_tables import read_sample_mask
from genokern.formats.genotypes.variant_table import Variants
from genokern.formats.tables.name_lists import read_sets
from genokern.input_summary import InputSummary

SEX_CHROMOSOME_REASON = "on chromosome X or Y"


class SetMembership(enum.IntEnum):
    """The sets that contain a variant. The scan order sorts variants by this value."""

    FIRST_ONLY = 0
    BOTH = 1
    SECOND_ONLY = 2


def select_samples(samples: Samples, settings: StudySettings, context: LoadContext) -> NDArray[np.bool_]:
    """Return the mask of the `samples` that `settings.keep` and `settings.remove` select."""
    selection_mask = np.ones(len(samples.names), np.bool_)
    if settings.keep is not None:
        selection_mask = _find_listed_samples(settings.keep, samples, "keep", context)
        if not selection_mask.any():
            source = settings.keep if isinstance(settings.keep, str | os.PathLike) else "the keep list"
            raise InputError(f"{source} names no sample of the study, such as {samples.families[0]} {samples.names[0]}")
        context.input_summary.add_filtered("samples", "not in the keep list", int(np.count_nonzero(~selection_mask)))
    if settings.remove is not None:
        removal_mask = selection_mask & _find_listed_samples(settings.remove, samples, "remove", context)
        context.input_summary.add_filtered("samples", "in the remove list", int(np.count_nonzero(removal_mask)))
        selection_mask &= ~removal_mask
    return selection_mask


def find_excluded_variants(
    variants: Variants, settings: StudySettings, autosome_count: int, source: str, summary: InputSummary
) -> dict[str, NDArray[np.bool_]]:
    """Return, by reason, the masks of the `variants` of the file `source` that are excluded under `settings`."""
    chromosome_names, chromosome_indices = index_chromosomes(variants.chromosomes, autosome_count)
    exclusion_masks = {
        SEX_CHROMOSOME_REASON: np.isin(chromosome_names, SEX_CHROMOSOMES)[chromosome_indices],
        "with a negative position": variants.positions < 0,
    }
    if settings.chromosomes is not None:
        is_requested = np.isin(chromosome_names, parse_chromosome_list(str(settings.chromosomes), autosome_count))
        if not is_requested.any():
            examples = ", ".join(chromosome_names[:30])
            raise InputError(f"{source} has no chromosome {settings.chromosomes}; it has {examples}")
        exclusion_masks["on other chromosomes"] = ~is_requested[chromosome_indices]
    if settings.extract is not None:
        listed_names = [name for names in _read_name_lists(settings.extract) for name in names]
        exclusion_masks["that are not listed"] = ~_find_members(variants, listed_names, "extract", summary)
    if settings.exclude is not None:
        listed_names = [name for names in _read_name_lists(settings.exclude) for name in names]
        exclusion_masks["by name"] = _find_listed_variants(variants, listed_names, "exclude", summary)
    return exclusion_masks


def find_set_memberships(
    variants: Variants, settings: StudySettings, summary: InputSummary
) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """Return the `SetMembership` of each of `variants` under `settings`, and the mask of those that are in no set."""
    set_sources = [settings.sets] if isinstance(settings.sets, str | os.PathLike) else settings.sets
    set_masks = [
        _find_members(variants, names, "set", summary) for source in set_sources for names in _read_name_lists(source)
    ]
    if len(set_masks) > 2 or (settings.set_by_all and len(set_masks) != 1):
        raise InputError(
            f"got {len(set_masks)} sets; a scan takes at most 2, and exactly 1 with {format_option('set_by_all')}"
        )
    full_mask = np.ones(len(variants.names), np.bool_)
    first_mask = set_masks[0] if set_masks else full_mask
    second_mask = set_masks[-1] if set_masks and not settings.set_by_all else full_mask
    memberships = SetMembership.BOTH.value + second_mask.view(np.int8) - first_mask.view(np.int8)
    return memberships, ~(first_mask | second_mask)


def _read_name_lists(source: NameList) -> list[list[str]]:
    """Return the lists of names in `source`. Only a PLINK .set file has several."""
    return read_sets(source) if isinstance(source, str | os.PathLike) else [_format_names(source)]


def _format_names(names: Iterable[object]) -> list[str]:
    """Return `names` as text. A boolean mask raises an `InputError`, as it would match nothing."""
    items = list(names)
    if any(isinstance(item, bool | np.bool_) for item in items):
        raise InputError("a list of samples or variants must contain names, got booleans; index the names with them")
    return list(map(str, items))


def _find_listed_samples(
    names: NameList, samples: Samples, option_name: str, context: LoadContext
) -> NDArray[np.bool_]:
    """Return the mask of the `samples` in `names`, which is a path or the names themselves."""
    if isinstance(names, str | os.PathLike):
        return read_sample_mask(names, samples, option_name, context)
    context.require_memory(MATCHING_BYTES_PER_SAMPLE * len(samples.names), f"the {option_name} list")
    match = match_samples(samples, _format_names(names))
    unmatched_count = len(match.sample_indices) - match.matched_count
    context.input_summary.add_filtered(f"rows of the {option_name} list", "matching no sample", unmatched_count)
    return match.sample_mask


def _find_listed_variants(
    variants: Variants, names: list[str], option_name: str, summary: InputSummary
) -> NDArray[np.bool_]:
    """Return the mask of the `variants` in `names`. Letter case is ignored for a name that has no exact match."""
    variant_names = variants.names.tolist()
    listed_names = set(names)
    mask = np.array([name in listed_names for name in variant_names], np.bool_)
    inexact_names = {name.casefold() for name in listed_names.difference(variant_names)}
    if inexact_names:
        mask |= np.array([name.casefold() in inexact_names for name in variant_names], np.bool_)
        unmatched_count = len(inexact_names.difference(map(str.casefold, variant_names)))
        summary.add_filtered(f"names in the {option_name} list", "matching no variant", unmatched_count)
    return mask


def _find_members(variants: Variants, names: list[str], option_name: str, summary: InputSummary) -> NDArray[np.bool_]:
    """Return the mask of the `variants` in `names`, or raise an `InputError` if there is none."""
    mask = _find_listed_variants(variants, names, option_name, summary)
    if not mask.any():
        raise InputError(
            f"none of the {len(names):,} names in the {option_name} list ({' '.join(names[:3])[:60]}) is a variant of "
            f"the study, whose names are like {variants.names.item(0)}"
        )
    return mask
