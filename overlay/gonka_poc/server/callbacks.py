"""Posts payloads to the API node, with retries; and the bounded queue of job callbacks."""

import asyncio
import json
import logging
from collections import deque
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from gonka_poc.server.batches import cancel_all
from gonka_poc.server.metrics import Metrics
from gonka_poc.server.settings import Settings

logger = logging.getLogger(__name__)

Payload = dict[str, Any]


async def to_json(payload: Payload) -> bytes:
    """Piece by piece on another thread: `json.dumps` of a full buffer would hold up /health for seconds."""
    return await asyncio.to_thread(lambda: "".join(json.JSONEncoder().iterencode(payload)).encode())


@dataclass(frozen=True)
class Timing:
    attempt_sec: float = 10
    last_attempt_sec: float = 2
    first_pause_sec: float = 1
    longest_pause_sec: float = 30

    def pause_after(self, failures: int) -> float:
        return min(self.first_pause_sec * 2.0 ** min(failures - 1, 32), self.longest_pause_sec)


@dataclass(frozen=True)
class Courier:
    settings: Settings
    metrics: Metrics
    timing: Timing

    async def deliver(self, url: str, payload: Payload) -> bool:
        body = await to_json(payload)
        for failures in range(self.settings.callback_max_retries):
            if failures:
                await asyncio.sleep(self.timing.pause_after(failures))
                self.metrics.callbacks.labels("retried").inc()
            if await self._attempt(url, body, self.timing.attempt_sec):
                return True
        logger.error("Dropped a callback after %d attempts", self.settings.callback_max_retries)
        self.metrics.callbacks.labels("dropped").inc()
        return False

    async def deliver_once(self, url: str, payload: Payload) -> bool:
        delivered = await self._attempt(url, await to_json(payload), self.timing.last_attempt_sec)
        if not delivered:
            self.metrics.callbacks.labels("dropped").inc()
        return delivered

    async def _attempt(self, url: str, body: bytes, limit_sec: float) -> bool:
        headers = {"Content-Type": "application/json"}
        try:
            # The API node's path is percent-encoded twice, and must arrive as it was given.
            address = URL(url, encoded=True)
            async with (
                asyncio.timeout(limit_sec),
                aiohttp.ClientSession() as session,
                session.post(address, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status = response.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            logger.warning("A callback failed: %s %s", type(error).__name__, error)
            return False
        if status >= 300:
            logger.warning("A callback to %s got status %d", address.with_user(None), status)
        if status < 400:
            self.metrics.callbacks.labels("delivered").inc()
        return status < 400


class JobCallbacks:
    """A payload leaves the bounded queue only when one of the limited senders takes it."""

    def __init__(self, courier: Courier) -> None:
        self._courier = courier
        self._waiting: deque[tuple[str, Payload]] = deque()
        self._senders: set[asyncio.Task[None]] = set()

    def send(self, url: str, payload: Payload) -> None:
        settings, metrics = self._courier.settings, self._courier.metrics
        self._senders = {sender for sender in self._senders if not sender.done()}
        if len(self._senders) < settings.callback_max_concurrent:
            self._senders.add(asyncio.create_task(self._send_from(url, payload)))
            return
        self._waiting.append((url, payload))
        if len(self._waiting) > settings.callback_queue_size:
            self._waiting.popleft()
            metrics.callbacks.labels("dropped").inc()
            logger.error("Dropped the oldest job callback: POC_CALLBACK_QUEUE_SIZE is reached")
        metrics.waiting_callbacks.set(len(self._waiting))

    async def _send_from(self, url: str, payload: Payload) -> None:
        await self._courier.deliver(url, payload)
        while self._waiting:
            url, payload = self._waiting.popleft()
            self._courier.metrics.waiting_callbacks.set(len(self._waiting))
            await self._courier.deliver(url, payload)

    async def drop_all(self) -> None:
        senders, self._senders = [sender for sender in self._senders if not sender.done()], set()
        self._courier.metrics.callbacks.labels("dropped").inc(len(self._waiting) + len(senders))
        self._courier.metrics.waiting_callbacks.set(0)
        self._waiting.clear()
        await cancel_all(senders)
