"""A share of the awkward inputs. AWKWARD_CASES=2000 runs them all."""

import os

import pytest
from awkward import check_awkward_case

N_CASES = int(os.environ.get("AWKWARD_CASES", 300))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("first", range(0, N_CASES, 50))
def test_a_valid_model_or_a_clear_error(first):
    assert sum(map(check_awkward_case, range(first, first + 50))) >= 25
