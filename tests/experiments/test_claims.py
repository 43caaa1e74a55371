import numpy as np
import pytest

from steadyframe.experiments.claims import exceeds, is_below, ratio_is
from steadyframe.experiments.experiment import best_tuned
from steadyframe.studies.summary import Row, Spread


@pytest.mark.parametrize(("seeds", "wider", "least"), [(3, 1, 0.025), (3, 4, 0.035), (5, 1, 0.035), (5, 4, 0.035)])
def test_about_one_in_twenty_comparisons_of_pure_noise_gets_a_verdict(seeds, wider, least):
    draws = np.random.default_rng(0).normal(0, [[1], [wider]], (2000, 2, seeds))
    verdicts = [exceeds("", "", *(Spread(one.mean(), one.std(ddof=1), seeds) for one in two)).verdict for two in draws]
    assert least < 1 - verdicts.count("unclear") / len(draws) < 0.07


@pytest.mark.parametrize(
    ("figure", "above", "below"),
    [
        (Spread(12, 1, 4), "held", "failed"),
        (Spread(11.5, 1, 4), "unclear", "unclear"),
        (Spread(8, 1, 4), "failed", "held"),
        (Spread(99, None, 1), "unclear", "unclear"),
        (None, "not run", "not run"),
    ],
)
def test_a_claim_needs_an_interval_that_leaves_out_zero(figure, above, below):
    assert [compare("", "", figure, Spread(10, 1, 4)).verdict for compare in (exceeds, is_below)] == [above, below]


@pytest.mark.parametrize(
    ("cost", "verdict"),
    [
        (Spread(15.6, 0.2, 5), "different"),
        (Spread(19.0, 0.1, 5), "held"),
        (Spread(19.2, 3, 5), "unclear"),
        (Spread(19.2, None, 1), "unclear"),
    ],
)
def test_a_ratio_holds_only_if_it_is_surely_near_the_papers(cost, verdict):
    assert ratio_is("", "", cost, Spread(10, 0.1, 5), 1.92).verdict == verdict


def test_rates_are_chosen_on_validation_and_not_on_test():
    rows = [Row({"rate": r}, {"test": Spread(r, 0, 1), "validation": Spread(-r, 0, 1)}) for r in (0.1, 0.3)]
    assert best_tuned(rows, "validation") == rows[1:]
