from tdlib.analyse.claims import CLAIMS
from tdlib.analyse.intervals import Interval


def test_a_loss_of_under_a_point_still_matches():
    above = CLAIMS["beats-unlabelled"].above
    bounds = [(-0.009, -0.001), (-0.02, 0.0), (-0.03, -0.011)]
    verdicts = [Interval((low + high) / 2, low, high).verdict(above=above) for low, high in bounds]
    assert verdicts == ["supported", "inconclusive", "contradicted"]
