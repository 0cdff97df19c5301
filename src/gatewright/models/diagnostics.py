"""The model checks of `gatewright doctor`. Each provider supplies its own through `Model.check_setup`."""

import asyncio

from gatewright.errors import UsageError
from gatewright.models.protocol import DiagnosticResult, Message, Model, ModelError, Request
from gatewright.models.settings import ModelSettings, parse_model_settings
lazy from gatewright.models.providers import create_model

_TEST_REQUEST = Request((Message("user", ("Reply with the word OK.",)),))


async def diagnose_model(settings: ModelSettings | str, *, call: bool = False) -> list[DiagnosticResult]:
    """Check the setup of a model and of its fallbacks.

    Args:
        settings: The model's settings, or its name.
        call: Whether to send one small request to each model. If False, nothing is downloaded or billed.

    Returns:
        The results for the model, followed by those for each fallback.

    Raises:
        UsageError: `settings` is not a valid model name.
    """
    settings = parse_model_settings(settings)
    try:
        results = await _run_checks(create_model(settings), call=call)
    except UsageError as error:
        results = [DiagnosticResult(False, f"{settings.model} has an invalid setting. {error.message}", error.hint)]
    for fallback in settings.fallbacks:
        results += await diagnose_model(fallback, call=call)
    return results


async def _run_checks(model: Model, *, call: bool) -> list[DiagnosticResult]:
    results: list[DiagnosticResult] = []
    try:
        results += await model.check_setup()
        if call and all(result.ok for result in results):
            await model.prepare()
            async with asyncio.timeout(model.timeout):
                await model.complete(_TEST_REQUEST)
            results.append(DiagnosticResult(True, f"{model.name} answered a request."))
    except ModelError as error:
        results.append(DiagnosticResult(False, error.message, error.hint))
    except TimeoutError:
        message = f"{model.name} did not answer within {model.timeout:g} s."
        results.append(DiagnosticResult(False, message, "Increase its timeout setting."))
    finally:
        await model.close()
    return results
