"""Selection of the mode in which a schema is sent to a model: natively, as a tool, or in the prompt."""

from dataclasses import replace

from pydantic_ai.exceptions import ModelRequestRejectedError, UserError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles.openai import OpenAIJsonSchemaTransformer
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from gatewright.models.schemas import Schema, has_open_values, inline_root_reference, require_all_properties

_OUTPUT_NAME = "answer"
# Models that think cannot be forced to call a tool, so the description asks for the call.
_TOOL_DESCRIPTION = "Give the answer. Always answer by calling this tool, exactly once."


def list_output_modes(model: Model, settings: ModelSettings, schema: Schema) -> list[ModelRequestParameters]:
    """Return the modes in which `model` accepts `schema`, in order of preference. The last is always the prompt."""
    schema = inline_root_reference(schema)
    output = OutputObjectDefinition(schema, name=_OUTPUT_NAME)
    modes = []
    if native_mode := _build_native_mode(model, settings, output):
        modes.append(native_mode)
    if model.profile.get("supports_tools", True) and not settings.get("thinking"):
        tool = ToolDefinition(
            name=_OUTPUT_NAME, description=_TOOL_DESCRIPTION, parameters_json_schema=schema, kind="output", strict=False
        )
        modes.append(ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False))
    return [*modes, ModelRequestParameters(output_mode="prompted", output_object=output)]


def _build_native_mode(
    model: Model, settings: ModelSettings, output: OutputObjectDefinition
) -> ModelRequestParameters | None:
    """Return None if the model has no native mode, or if the schema exceeds that mode's limits."""
    native_mode = ModelRequestParameters(output_mode="native", output_object=output)
    is_open = has_open_values(output.json_schema)
    if is_open and _is_claude(model):
        return None  # Claude's native mode forbids additional properties, so a dict field would always be empty.
    try:
        prepared_output = model.prepare_request(settings, native_mode)[1].output_object
    except ModelRequestRejectedError, UserError, ValueError:
        return None
    if prepared_output and not prepared_output.strict and not is_open and _has_openai_strict_mode(model):
        return _build_strict_mode(model, output) or native_mode
    return native_mode


def _is_claude(model: Model) -> bool:
    return model.system == "anthropic" or "claude" in model.model_name.lower()


def _has_openai_strict_mode(model: Model) -> bool:
    transformer = model.profile.get("json_schema_transformer")
    is_openai_schema = transformer is not None and issubclass(transformer, OpenAIJsonSchemaTransformer)
    return is_openai_schema and bool(model.profile.get("openai_supports_strict_tool_definition", True))


def _build_strict_mode(model: Model, output: OutputObjectDefinition) -> ModelRequestParameters | None:
    """Rewrite the schema for OpenAI's strict mode. Return None if that mode cannot express it."""

    def transform_output(definition: OutputObjectDefinition) -> OutputObjectDefinition:
        parameters = ModelRequestParameters(output_mode="native", output_object=definition)
        return model.customize_request_parameters(parameters).output_object or definition

    try:
        strict_output = transform_output(
            replace(output, json_schema=require_all_properties(output.json_schema), strict=True)
        )
    except UserError:  # Strict mode cannot express some types, such as a tuple.
        return None
    # With strict=None, pydantic-ai checks the limits and sets `strict` to the result.
    checked_output = transform_output(replace(strict_output, strict=None))
    return ModelRequestParameters(output_mode="native", output_object=checked_output) if checked_output.strict else None
