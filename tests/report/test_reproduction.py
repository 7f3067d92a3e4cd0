import re

import pytest
from report.reproductions import write_reproduction
from report.test_page import Page

from foldsafe.core.files import read_json, write_json
from foldsafe.report.claims import side_of
from foldsafe.report.page import write_report
from foldsafe.report.run import Run
from foldsafe.report.summary import summary_html, summary_text

pytestmark = pytest.mark.filterwarnings("error")


def reproduced(folder, *args, **options):
    run = Run(write_reproduction(folder, *args, count=90, **options))
    page = Page(write_report(folder))
    assert not re.search(r"\b(nan|None)\b", page[""])
    return run, page


def right(rows):
    return (rows["label"] == rows["predicted"]).mean()


def accuracy(run, recipe):
    return f"{right(run.predictions[run.predictions['recipe'] == recipe]):.3f}"


@pytest.fixture(scope="module")
def bersfs(tmp_path_factory):
    arms = ["bersfs-cnn", "vgg19", "resnet50", "cnn-random", "default"]
    return reproduced(tmp_path_factory.mktemp("bersfs"), "bersfs-cnn", arms)


def test_first_screen_sets_the_claim_beside_our_three_results(bersfs):
    run, page = bersfs
    leaky, grouped, ours = right(run.leaky_predictions), accuracy(run, "bersfs-cnn"), accuracy(run, "default")
    assert re.search(
        f"The paper claims 0.9883 accuracy .* 770 skin images .* By its protocol {leaky:.3f} .* Leaks .* "
        f"On grouped folds {grouped} .* foldsafe's default {ours}",
        page["answers"],
    )
    assert "above our interval on grouped folds" in page["verdict"]
    assert "laptop scale" in page[""]
    assert "price" not in page.texts


def test_figures_are_the_methods_though_default_wins(bersfs):
    run, page = bersfs
    rows = run.predictions[run.predictions["recipe"] == "bersfs-cnn"]
    assert run.winner == "default"
    assert f"Accuracy {right(rows):.1%}" in page["performance"]
    assert f"{(rows['label'] != rows['predicted']).sum()} of 90 images" in page["mistakes"]
    assert "“default” had the best" in page["recipes"]


def test_a_comparison_has_claims_tests_and_the_papers_statistics(bersfs):
    run, page = bersfs
    deep = page["comparison-1"]
    assert re.search(rf"ResNet-50 resnet50 {accuracy(run, 'resnet50')} \S+ to \S+ claimed 0.9208", deep)
    assert "BERSFS-CNN against" in deep
    assert f"{run.paper_statistics['Deep learning models']['anova']['f']:.2f}" in deep
    assert "Basic models" not in page["comparisons"]
    assert "Not run: cnn-plain" in page["comparisons"]
    labels = [svg["aria-label"] for svg in page.named("svg")]
    for plot in ("ROC curves of the arms", "QQ plot, as published", "Convergence of the optimisers"):
        assert labels.count(plot) == 1


def test_a_stand_in_is_named_wherever_its_arm_is(bersfs):
    _, page = bersfs
    mentions = re.findall(r"VGG19Net.{30}", page["comparisons"])
    assert len(mentions) >= 8
    assert all("resnet18" in mention for mention in mentions)
    assert all("resnet18 in place of vgg19" in page[part] for part in ("recipes", "method", "departures"))


def test_a_shared_departure_is_told_once(bersfs):
    _, page = bersfs
    assert page[""].count("A frozen <ResNet-18>.") == 1
    assert re.search("Every arm Names no backbone.* vgg19 .* Is silent on vgg19", page["departures"])


def test_both_summaries_give_the_side_by_side(bersfs):
    run, _ = bersfs
    for summary in (summary_text(run), summary_html(run)):
        assert re.search(
            f"0.9883 accuracy.*leaks.*Grouped folds.*accuracy {accuracy(run, 'bersfs-cnn')}.*"
            f"accuracy {accuracy(run, 'default')}.*The claimed accuracy of 0.9883",
            summary,
            re.DOTALL,
        )
    assert summary_text(run).isascii()


@pytest.mark.parametrize(
    ("claim", "side"),
    [("0.9883", "above"), ("0.9000", "within"), ("0.5", "below"), ("95%", "within"), ("95.0%", "above")],
)
def test_a_claim_stands_for_all_that_rounds_to_it(claim, side):
    assert side_of(claim, 0.8, 0.946) == side
    assert side_of(claim, float("nan"), float("nan")) is None


def test_folds_test_set_and_one_class_answer_their_own_claims(tmp_path):
    run, page = reproduced(tmp_path, "ldscnn-svm", ["ldscnn-svm", "ldscnn-forest"], repeats=2)
    rows = run.leaky_predictions
    folds, test = rows[rows["protocol"] == "paper-folds"], rows[rows["protocol"] == "paper"]
    recall = [right(own[own["label"] == "Mpox"]) for _, own in test.groupby("repeat")]
    assert f"By its protocol {right(folds):.3f}" in page["answers"]
    assert "foldsafe's default Not run" in page["answers"]
    assert re.search(f"“Mpox” alone .* Recall 100% 91% {sum(recall) / 2:.3f}", page["side-by-side"])
    assert not run.leaky_metrics.duplicated(["protocol", "metric", "class"]).any()
    assert "Intervals across folds, as published" in page["comparisons"]
    assert "1.3966 ms on MCSI" in page["comparisons"]
    labels = [svg["aria-label"] for svg in page.named("svg")]
    assert sum(label.startswith("Confusion matrix of fold") for label in labels) == 3 + 5
    assert "Confusion matrix of the test set" in labels


def test_gains_stand_beside_the_claimed_ones_and_each_metric_has_a_chart(tmp_path):
    run, page = reproduced(tmp_path, "cbam-rbm-eo", ["cbam-rbm-eo", "shufflenet"], classes=("a", "b"))
    own, other = (right(rows) for _, rows in run.predictions.groupby("recipe", sort=False))
    assert "3.77% to 10.90% higher accuracy" in page["answers"]
    assert re.search(rf"Accuracy \+{own / other - 1:.1%} \S+ to \S+ claimed 3.77%", page["comparisons"])
    assert "Of 9 claimed gains in all metrics" in page["verdict"]
    assert (page["charts"].count("lower is better"), page["charts"].count("higher is better")) == (5, 4)


def test_ablations_are_tested_against_the_untuned_method_even_without_the_tuned_one(tmp_path):
    _, page = reproduced(tmp_path, "masi-vgg-alexnet", ["masi-untuned", "masi-no-mrmr"])
    assert "Not available" in page["answers"]
    assert "“masi-vgg-alexnet”, was not run" in page["verdict"]
    assert "There are no tests" in page["comparison-1"]
    assert "Without tuning against" in page["comparison-2"]
    assert "protocol" not in page.texts


def test_the_method_alone_on_data_without_the_claimed_class(tmp_path):
    _, page = reproduced(tmp_path, "ldscnn-svm", ["ldscnn-svm"], classes=("<b>x", "=1+1"), leaks=6)
    assert "No class is named Mpox or Monkeypox" in page["verdict"]
    assert "leaves out 6 images" in page["side-by-side"]
    assert "comparisons" not in page.texts


def test_when_every_image_leaks_no_claim_is_judged_on_grouped_folds(tmp_path):
    _, page = reproduced(tmp_path, "bersfs-cnn", ["bersfs-cnn", "cnn-plain"], leaks=90)
    assert "On grouped folds undefined" in page["answers"]
    assert "interval on grouped folds" not in page["verdict"]


def test_a_study_names_its_stand_ins_and_departures_too(make_run):
    folder = make_run()
    info = read_json(folder / "run.json")
    info["recipes"][0] |= {"stand_ins": {"vgg19": "resnet18.a1_in1k"}}
    info["recipes"][0]["departures"] = [{"paper": "Boosts.", "here": "An SVM.", "why": "It tunes one."}]
    write_json(folder / "run.json", info)
    page = Page(write_report(folder))
    assert "resnet18 in place of vgg19" in page["performance"]
    assert "Boosts. An SVM. It tunes one." in page["departures"]
    assert "resnet18 in place of vgg19" in summary_text(folder)
