import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern.bits.words import plan_bit_selection, select_bits
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer

WORDS = st.integers(0, 2**64 - 1)


@kernel
def apply_selection(source, plan, target):
    select_bits(get_pointer(source, 0), get_pointer(plan, 0), len(source), get_pointer(target, 0))


@settings(max_examples=200)
@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=9))
def test_select_bits_packs_the_masked_bits_of_a_word(words_and_masks):
    source, masks = np.array(words_and_masks, np.uint64).T.copy()
    target = np.empty_like(source)
    plan = plan_bit_selection(np.unpackbits(masks.view(np.uint8), bitorder="little") > 0)
    apply_selection(source, plan, target)
    for (word, mask), actual in zip(words_and_masks, target, strict=True):
        selected_bits = [word >> position & 1 for position in range(64) if mask >> position & 1]
        assert actual == sum(bit << position for position, bit in enumerate(selected_bits))
