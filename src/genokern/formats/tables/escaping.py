"""Names from the input, escaped so that an output table stays rectangular and a spreadsheet treats them as text."""

FORMULA_PREFIXES = ("=", "+", "-", "@")
_CONTROL_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def escape_name(name: str) -> str:
    r"""Return `name` as a field of a tab-separated table.

    A tab or line break becomes `\t`, `\n` or `\r`. A name that a spreadsheet would evaluate gets a leading apostrophe.
    A name that contains a double quote is quoted as in RFC 4180.
    """
    field = name.translate(_CONTROL_ESCAPES)
    if _is_formula(field):
        field = f"'{field}"
    if '"' in field:
        field = '"' + field.replace('"', '""') + '"'
    return field


def remove_formula_guard(field: str) -> str:
    """Return the unquoted `field` without the apostrophe that `escape_name` adds, so that outputs can be inputs."""
    return field[1:] if field.startswith("'") and _is_formula(field[1:]) else field


def _is_formula(text: str) -> bool:
    """Return whether a spreadsheet evaluates `text`. It does not evaluate a lone sign, such as the allele `-`."""
    return len(text) > 1 and text.lstrip(" ").startswith(FORMULA_PREFIXES)
