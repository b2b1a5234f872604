"""KFF files as other programs may write them."""


def format_variables(**values):
    """Return a section that defines `values`."""
    entries = b"".join(f"{name}\0".encode() + value.to_bytes(8) for name, value in values.items())
    return b"v" + len(values).to_bytes(8) + entries


def format_raw_section(blocks):
    """Return a raw section with the encoded `blocks`."""
    return b"r" + len(blocks).to_bytes(8) + b"".join(blocks)


def format_kff_file(base_order, sections, *, is_canonical=False, is_unique=False, free_text=b"hi"):
    """Return a file with `sections`, in which the code of a base is its index in `base_order`."""
    encoding = sum(base_order.index(base) << shift for base, shift in zip("ACGT", (6, 4, 2, 0), strict=True))
    header = b"KFF" + bytes([1, 0, encoding, is_unique, is_canonical]) + len(free_text).to_bytes(4) + free_text
    return header + b"".join(sections) + b"KFF"


def pack_bases(bases, base_order):
    """Return `bases` at two bits each, with the codes of `base_order` and with padding first."""
    return int("0" + bases.translate(str.maketrans(base_order, "0123")), 4).to_bytes(-(-len(bases) // 4))


def create_minimizer_file():
    """Return a file with a raw and a minimizer section, both with blocks of several k-mers, and its counts."""
    base_order = "ACTG"
    long_sequence = "ACTAAACTGATT"
    short_sequence = "AAACTGATCG"
    raw_section = format_raw_section([b"\3" + pack_bases(long_sequence, base_order) + bytes([0, 1, 1, 0, 0, 3])])
    minimizer_blocks = [
        b"\3\3" + pack_bases("ACTT", base_order) + bytes([0, 10, 0, 20, 0, 30]),
        b"\1\0" + pack_bases("CG", base_order) + bytes([0, 5]),
    ]
    minimizer_section = b"m" + pack_bases("AAACTGAT", base_order) + (2).to_bytes(8) + b"".join(minimizer_blocks)
    variables = format_variables(k=10, m=8, max=240, data_size=2)
    counts = {long_sequence[:10]: 11, long_sequence[1:11]: 276, long_sequence[2:]: 33, short_sequence: 5}
    return format_kff_file(base_order, [variables, raw_section, minimizer_section]), counts
