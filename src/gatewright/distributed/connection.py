"""The connection to Temporal, and the names that one store has there."""

import asyncio
import logging
import re
from datetime import timedelta

from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.converter import DataConverter, DefaultFailureConverter, PayloadConverter
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from gatewright.distributed.workflows import TASK_TIMEOUT, AdvanceRunRequest, RunWorkflow
from gatewright.errors import UsageError
from gatewright.redaction import redact_secrets
from gatewright.store.database import Database
from gatewright.store.distributed import dispatch, workers

_RPC_TIMEOUT = timedelta(seconds=5)
_SETTING_NAMES = "TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS"
_PERMANENT_STATUSES = (
    RPCStatusCode.UNAUTHENTICATED,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.INVALID_ARGUMENT,
)
_logger = logging.getLogger("gatewright")


class _RedactingFailureConverter(DefaultFailureConverter):
    """Keeps secrets out of Temporal's history when an exception escapes an activity."""

    def to_failure(self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure) -> None:
        super().to_failure(exception, payload_converter, failure)
        failure.message, failure.stack_trace = redact_secrets(failure.message), redact_secrets(failure.stack_trace)


_DATA_CONVERTER = DataConverter(failure_converter_class=_RedactingFailureConverter)


class TemporalConnection:
    """With no `address`, it uses that of Temporal's own settings. The constructor needs a thread with no event loop."""

    def __init__(self, database: Database, address: str | None) -> None:
        if not database.supports_workers:
            raise UsageError(
                f"Workers share a PostgreSQL store, and the store is {database.name}.",
                code="postgresql_required",
                hint="Give its URL as db, in the call or in gatewright.toml.",
            )
        self.client = asyncio.run(_connect(address))
        self._is_unavailable = False
        workers.migrate_worker_tables(database)
        with database.read_only_connection() as connection:
            self._name_prefix = f"gatewright-{dispatch.get_store_fingerprint(connection)}"

    def get_task_queue(self, graph_name: str) -> str:
        return f"{self._name_prefix}-{graph_name}"

    async def wake_run(self, graph_name: str, run_key: int) -> None:
        """Start the run's workflow, or signal the one that it has. Wait while the server is unavailable."""
        while True:
            try:
                await self.client.start_workflow(
                    RunWorkflow.run,
                    AdvanceRunRequest(run_key),
                    id=f"{self._name_prefix}-{run_key}",
                    task_queue=self.get_task_queue(graph_name),
                    task_timeout=TASK_TIMEOUT,
                    start_signal="wake",
                    rpc_timeout=_RPC_TIMEOUT,
                )
            except RPCError as error:
                if error.status in _PERMANENT_STATUSES:
                    message = redact_secrets(error.message, [self.client.api_key or ""])
                    raise UsageError(
                        f"Temporal refused a run: {message}.", code="temporal_refused", hint=f"Check {_SETTING_NAMES}."
                    ) from None
                if not self._is_unavailable:
                    _logger.warning("Temporal does not take runs now (%s). Waiting for it.", error.message)
                self._is_unavailable = True
                await asyncio.sleep(0.5)
            else:
                self._is_unavailable = False
                return


async def _connect(address: str | None) -> Client:
    try:
        config = ClientConfig.load_client_connect_config()
    except RuntimeError:  # Its message may quote a line that holds a key.
        raise UsageError(
            "Temporal's settings cannot be read.",
            code="invalid_temporal_settings",
            hint="Check temporal.toml and TEMPORAL_PROFILE.",
        ) from None
    target = config["target_host"] = (address or config.get("target_host") or "").strip()
    if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", target):
        raise UsageError(
            "Temporal's address is missing or is not HOST:PORT.",
            code="invalid_temporal_address",
            hint="Give it as temporal=, or in TEMPORAL_ADDRESS.",
        )
    try:
        client = await Client.connect(**config, data_converter=_DATA_CONVERTER)
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request, timeout=_RPC_TIMEOUT * 4)
    except (RuntimeError, ValueError, RPCError) as error:
        message = redact_secrets(str(error), [config.get("api_key") or ""])
        causes = re.findall(r'message: "([^"]+)"', message) or [message]
        raise UsageError(
            f"Temporal at {target} cannot be used: {causes[-1].rstrip('.')}.",
            code="temporal_unavailable",
            hint=f"Check that it runs there, and {_SETTING_NAMES}.",
        ) from None
    return client
