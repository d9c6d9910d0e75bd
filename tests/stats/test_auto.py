

def test_kappa_rests_on_its_positives():
    rows = np.arange(500)
    kappa = fx.kappa(rows < 9, (rows < 4) | (rows == 9))
    assert np.ptp([kappa.bootstrap(rng=seed).low for seed in range(5)]) < 0.03


def test_a_calibration_error_with_no_positive_may_be_near_zero():
    error = fx.calibration_error(np.zeros(1800), np.full(1800, 0.002))
    assert error.bootstrap(groups=np.arange(1800) // 4, rng=0).low < 0.0002
