"""The pages of evaluation, ladder and calibration reports."""

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from gatewright import evals
from gatewright.console.parameters import EngineDep, OptionalText, RowId
from gatewright.console.rendering import render_page

router = APIRouter()
_MAX_REPORTS = 200


@router.get("/evaluations")
def show_reports(request: Request, engine: EngineDep, kind: OptionalText = None) -> Response:
    reports = evals.list_reports(engine, kind, _MAX_REPORTS)
    return render_page(request, "reports.html", reports=reports, kind=kind, max_reports=_MAX_REPORTS)


@router.get("/evaluations/{id}")
def show_report(request: Request, engine: EngineDep, id: RowId) -> Response:
    report_html = Markup(evals.html_fragment(evals.load_report(engine, id)))
    return render_page(request, "report.html", id=id, report_html=report_html)


@router.get("/static/report.css")
async def get_report_stylesheet() -> Response:
    return Response(evals.REPORT_CSS, media_type="text/css")
