"""What `study`, `audit`, `evaluate` and `demo` return."""

from pathlib import Path

from foldsafe.report.evaluation import ExternalTest, evaluation_html, evaluation_text
from foldsafe.report.run import Run
from foldsafe.report.summary import summary_html, summary_text


class Result(Run):
    """A finished run: its tables as data frames, and a summary when printed or shown in a notebook."""

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def __str__(self) -> str:
        model = f"\nModel:  {self.model}" if self.winner else ""
        return f"{summary_text(self.folder)}\n\nReport: {self.report}{model}"

    def _repr_html_(self) -> str:
        return summary_html(self.folder)


class Evaluation(ExternalTest):
    """A finished external test, likewise."""

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __str__(self) -> str:
        return f"{evaluation_text(self)}\n\nReport: {self.report}"

    def _repr_html_(self) -> str:
        return evaluation_html(self)
