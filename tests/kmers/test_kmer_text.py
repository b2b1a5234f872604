import numpy as np
import pytest

from genokern import InputError, kmers
from tests.helpers import generate_bases


def test_decoding_inverts_encoding_across_batches():
    texts = [generate_bases(9, seed) for seed in range(50)] * 200
    encoded_kmers = kmers.encode(texts, 9)
    assert kmers.decode(encoded_kmers, 9).tolist() == texts
    assert kmers.encode(np.array(texts, "S"), 9).tolist() == encoded_kmers.tolist()


@pytest.mark.parametrize("texts", [["ACGTA", "ACG"], ["ACGN"]])
def test_text_of_another_length_or_with_an_ambiguous_base_is_rejected(texts):
    with pytest.raises(InputError, match="k-mer of 4"):
        kmers.encode(texts, 4)


def test_kmer_length_above_32_is_rejected():
    with pytest.raises(InputError, match="from 1 to 32"):
        kmers.kmers_of("ACGT", 33)
