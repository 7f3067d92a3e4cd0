import json

import pytest

from foldsafe.core.errors import InputError
from foldsafe.metrics.scores import METRICS, PAPERS_METRICS
from foldsafe.recipe.paper import PAPERS, load_paper
from foldsafe.report.claims import claimed_value


@pytest.mark.parametrize("name", PAPERS)
def test_a_paper_names_only_its_own_arms_and_metrics_that_we_score(name):
    paper = load_paper(name)
    assert paper.arms[0] == name
    assert {arm for each in paper.comparisons for arm in each.arms} == set(paper.arms)
    assert len({each.title for each in paper.comparisons}) == len(paper.comparisons)
    assert "accuracy" in paper.metrics
    assert {*paper.metrics, *paper.gains} <= {*METRICS, *PAPERS_METRICS}
    assert {rival for rivals in paper.gains.values() for rival in rivals} <= set(paper.arms)
    for claim in paper.claims:
        assert claim.arm in paper.arms
        assert claim.label or claim.figures.keys() == paper.metrics.keys()
        assert all(0 < claimed_value(figure) <= 1 for figure in claim.figures.values())
    assert json.loads(json.dumps(paper.record())) == paper.record()


def test_each_copied_f1_follows_from_its_precision_and_recall():
    """A slip in copying any of the three would show."""
    claims = load_paper("bersfs-cnn").claims
    assert len(claims) == 14
    for claim in claims:
        ppv, sensitivity, f1 = (float(claim.figures[name]) for name in ("ppv", "sensitivity", "f1"))
        assert f1 == pytest.approx(2 * ppv * sensitivity / (ppv + sensitivity), abs=1.5e-4)


def test_a_mistyped_paper_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'ldscnn-svm'"):
        load_paper("ldscnn")
