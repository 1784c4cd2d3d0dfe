"""The serverless Celery transport: kombu's folder of messages, written atomically."""

from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps

from approvals.words import new_id
from audit.files import write_private


class Channel(filesystem.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # kombu writes in place, and a worker that reads half a message exits.
        write_private(
            Path(self.data_folder_out, f"{new_id()}.{queue}.msg"), dumps(message).encode()
        )


class Transport(filesystem.Transport):
    Channel = Channel
