import numpy as np
import pytest

import explorer as ex
from explorer.diagnostics.tone import curves as curves_module
from explorer.diagnostics.tone import tone_curves, tone_report

RAMP = np.arange(256.0)


def gamma(exponent):
    return 255 * (RAMP / 255) ** exponent


def test_gamma_curves_span_the_range_and_a_slider_does_not_retrace():
    tone_curves(ex.Pipeline([ex.Gamma(1, 1)]))
    traces = curves_module._graphs.traces
    for low, high in [(0.5, 2), (0.9, 1.7)]:
        curves = tone_curves(ex.Pipeline([ex.Gamma(low, high)]))
        np.testing.assert_allclose(curves.low, gamma(high), atol=0.01)
        np.testing.assert_allclose(curves.high, gamma(low), atol=0.01)
        np.testing.assert_allclose(curves.examples[2], gamma((low + high) / 2), atol=0.01)
    assert curves_module._graphs.traces == traces


def test_a_step_that_may_not_happen_also_allows_no_change():
    curves = tone_curves(ex.Pipeline([ex.Gamma(2, 3, probability=0.3)]))
    np.testing.assert_allclose([curves.low, curves.high], [gamma(3), RAMP], atol=0.01)
    never = tone_curves(ex.Pipeline([ex.Gamma(2, 3, probability=0)]))
    np.testing.assert_allclose(never.low, RAMP, atol=0.01)


def test_evaluation_has_one_curve():
    curves = tone_curves(ex.Pipeline([ex.Gamma(1, 3, when="always"), ex.Gamma(5, 6)]), False)
    np.testing.assert_allclose([curves.low, curves.high], [gamma(2)] * 2, atol=0.01)


def test_the_darkest_draws_of_different_steps_and_settings_combine():
    curves = tone_curves(ex.Pipeline([ex.ColorJitter(0.2, 0.5, 0, 0), ex.Gamma(0.5, 2)]))
    # White is darkest at low brightness with low contrast; black is brightest at high with low.
    assert curves.low[255] == pytest.approx(255 * ((204 + 102) / 2 / 255) ** 2, abs=0.1)
    mean = np.minimum(RAMP * 1.2, 255).mean()
    assert curves.high[0] == pytest.approx(255 * (mean / 2 / 255) ** 0.5, abs=0.1)


def test_steps_without_a_curve_are_named():
    steps = [ex.OneOf([ex.GaussianNoise(5, 9), ex.Gamma(2, 2)]), ex.Erase(), ex.MixUp()]
    curves = tone_curves(ex.Pipeline(steps))
    assert curves.left_out == ["part of OneOf", "Erase", "MixUp"]
    np.testing.assert_allclose([curves.low, curves.high], [gamma(2), RAMP], atol=0.01)


def test_histograms_count_the_window_and_leave_padding_aside():
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    image.flags.writeable = False
    sample = ex.Sample(image)
    for columns in (10, 16):
        steps = [ex.Crop(40, columns, position=(0, 0)), ex.Gamma(3, 3), ex.Normalize()]
        report = tone_report(ex.Pipeline(steps, fill=255), sample)
        before = image[:, :columns].reshape(-1, 3)
        after = np.round(gamma(3)).astype(int)[before]
        for histogram, pixels in [(report.before, before), (report.after, after)]:
            expected = [np.bincount(channel, minlength=256) for channel in pixels.T]
            np.testing.assert_array_equal(histogram.counts, expected)
            assert histogram.black == pytest.approx((pixels == 0).any(1).mean())
            assert histogram.white == pytest.approx((pixels == 255).any(1).mean())
    title = report.figure().axes[2].get_title("left")
    assert title.startswith(f"After: {(after == 0).any(1).mean():.1%} clipped")
