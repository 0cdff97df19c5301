"""Evaluation of graphs, comparison of the ladder's rungs, and calibration of gates."""

from gatewright.evals.banding import banded
from gatewright.evals.calibration import calibrate
from gatewright.evals.evaluation import evaluate
from gatewright.evals.rendering.page import REPORT_CSS, html_fragment, html_page
from gatewright.evals.reports import Calibration, Evaluation, Ladder, Report, Rung
from gatewright.evals.rung_comparison import ladder
from gatewright.evals.statistics.rates import Rate
from gatewright.evals.statistics.thresholds import Thresholds, choose_thresholds
from gatewright.evals.storage import StoredReport, list_reports, load_report

__all__ = [
    "REPORT_CSS",
    "Calibration",
    "Evaluation",
    "Ladder",
    "Rate",
    "Report",
    "Rung",
    "StoredReport",
    "Thresholds",
    "banded",
    "calibrate",
    "choose_thresholds",
    "evaluate",
    "html_fragment",
    "html_page",
    "ladder",
    "list_reports",
    "load_report",
]
