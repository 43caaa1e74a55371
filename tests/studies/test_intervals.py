import numpy as np
import pytest
from scipy import stats

from steadyframe.studies.summary import Spread, difference, ratio, student_t


def spread(values):
    return Spread(values.mean(), values.std(ddof=1), len(values))


@pytest.mark.parametrize("freedom", [1, 1.1, 1.5, 2, 3.7, 8, 100, 1998])
def test_students_t_is_scipys(freedom):
    assert student_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)


@pytest.mark.parametrize(("counts", "deviations"), [((2, 2), (1, 1)), ((5, 5), (1, 9)), ((3, 10), (1e-4, 3e-5))])
def test_a_difference_has_scipys_interval(counts, deviations):
    random = np.random.default_rng(0)
    first, second = (random.normal(1, deviation, count) for count, deviation in zip(counts, deviations, strict=True))
    found, expected = difference(spread(first), spread(second)), stats.ttest_ind(first, second, equal_var=False)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), rel=1e-3)


def test_against_a_fixed_figure_it_is_the_interval_of_one_sample():
    values = np.random.default_rng(0).normal(3, 1, 5)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    gap, times = difference(spread(values), Spread(2, 0, 5)), ratio(spread(values), Spread(2, 0, 5))
    assert (gap.low, gap.high, times.low, times.high) == pytest.approx((low - 2, high - 2, low / 2, high / 2), rel=1e-4)


def test_a_ratios_interval_holds_the_truth_19_times_in_20():
    draws = np.random.default_rng(0).normal([[19], [10]], [[1], [1.5]], (2000, 2, 5))
    covered = [1.9 in ratio(spread(top), spread(bottom)) for top, bottom in draws]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_one_seed_or_a_divisor_that_could_be_zero_gives_no_interval():
    assert difference(Spread(9, None, 1), Spread(1, 1, 5)) is None
    assert ratio(Spread(9, 1, 5), Spread(1, 2, 5)) is None
    assert ratio(Spread(9, 1, 5), Spread(0, 0, 5)) is None
