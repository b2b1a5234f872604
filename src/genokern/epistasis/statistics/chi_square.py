"""The upper tail of the chi-square distribution, as a logarithm so that it does not underflow."""

import math

from genokern.jit.cpu import inline, kernel

# Above this, erfc approaches underflow, so its asymptotic series replaces it.
_MAX_ERFC_EXPONENT = 500
_BISECTION_STEP_COUNT = 60


@inline
def compute_log_tail(statistic: float, degrees: int) -> float:
    """Return ln P(X >= `statistic`) for chi-square with `degrees` degrees of freedom, inside a kernel."""
    half_statistic = statistic / 2
    is_odd = degrees & 1
    if statistic <= 0 or degrees == 0:
        return 0.0
    # The tail is exp(-half_statistic) times a short series, which for odd degrees starts with a scaled erfc.
    total = 0.0
    term = 2 * math.sqrt(half_statistic / math.pi) if is_odd else 1.0
    if is_odd and half_statistic < _MAX_ERFC_EXPONENT:
        total = math.erfc(math.sqrt(half_statistic)) * math.exp(half_statistic)
    elif is_odd:
        total = (1 + (3 / statistic - 1) / statistic) / math.sqrt(math.pi * half_statistic)
    for index in range(degrees // 2):
        total = total + term
        term = term * half_statistic / (index + 1 + is_odd / 2)
    return min(math.log(total) - half_statistic, 0.0)


@kernel
def compute_log_p_value(statistic: float, degrees: int) -> float:
    """Return ln P(X >= `statistic`) for chi-square with `degrees` degrees of freedom."""
    return compute_log_tail(statistic, degrees)


def find_critical_value(log_p: float, degrees: int) -> float:
    """Return the minimum statistic whose log p-value is at most `log_p`, for `degrees` up to 4."""
    lower_bound = 0.0
    upper_bound = -4 * log_p + 8 * math.sqrt(-log_p)
    for _ in range(_BISECTION_STEP_COUNT):
        midpoint = (lower_bound + upper_bound) / 2
        if compute_log_p_value(midpoint, degrees) <= log_p:
            upper_bound = midpoint
        else:
            lower_bound = midpoint
    return upper_bound
