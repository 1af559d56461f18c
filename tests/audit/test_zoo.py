import pytest

import explorer as ex
from tests.audit.zoo import ZOO

pytestmark = pytest.mark.usefixtures("float32_alone")
WITH_LAYERS = ("layer_with_twin_seeds", "keras_sequential", "keras_flip")
MARKS = {
    **dict.fromkeys(WITH_LAYERS, (pytest.mark.slow, pytest.mark.newest)),
    **dict.fromkeys(("patch_and_labels", "scipy_in_a_py_function"), (pytest.mark.slow,)),
}
NAMES = [pytest.param(name, marks=MARKS.get(name, ())) for name in ZOO]


def audit(name, fault):
    function, arguments = ZOO[name].audited(fault)
    sizes = None if "like" in arguments else [(131, 177)]
    return ex.audit(function, **arguments, sizes=sizes, draws=6, progress=False)


@pytest.mark.parametrize("name", NAMES)
def test_a_right_function_raises_no_alarm(name):
    report = audit(name, fault=False)
    assert report.ok, report


@pytest.mark.parametrize("name", NAMES)
def test_the_planted_fault_is_found_and_no_other(name):
    report = audit(name, fault=True)
    assert [finding.kind for finding in report.findings] == [ZOO[name].kind], report
    assert ZOO[name].words in str(report.findings[0])
