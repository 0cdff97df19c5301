"""API routes for the reports of evaluations, ladders and calibrations."""

from typing import Any

from fastapi import APIRouter

from gatewright import evals
from gatewright.console.parameters import EngineDep, OptionalText, PageSize, RowId

router = APIRouter(prefix="/reports", tags=["evaluations"])


@router.get("")
def list_reports(engine: EngineDep, kind: OptionalText = None, limit: PageSize = 50) -> list[dict[str, Any]]:
    """List reports, newest first. `kind` is `eval`, `ladder` or `calibration`."""
    return [report._asdict() for report in evals.list_reports(engine, kind, limit)]


@router.get("/{id}")
def get_report(engine: EngineDep, id: RowId) -> dict[str, Any]:
    """Return a whole report."""
    return evals.load_report(engine, id).model_dump(mode="json")
