"""`Gate` and `AsyncGate`. What is slow to import is imported where it is first needed."""

import functools
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any, ParamSpec, Self, TypeVar
from urllib.parse import urlsplit

from oversight_client.protocol import (
    WAIT,
    Answer,
    Exchange,
    GateError,
    Protocol,
    Reply,
    Request,
    new_id,
)

P = ParamSpec("P")
T = TypeVar("T")
Arguments = Mapping[str, Any]


class Gate(Protocol):
    """One conversation of one agent. Threads may share it."""

    def guard(
        self, *, name: str | None = None, editable: Iterable[str] = ()
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """The function runs only once the gate allows it. Otherwise `NotAllowed` is raised."""

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            bind, fields = _binder(function, is_async=False), tuple(editable)

            @functools.wraps(function)
            def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
                tool = name or function.__name__
                return self.call(tool, function, bind(*args, **kwargs), editable=fields)

            return guarded

        return decorate

    def call(
        self,
        tool: str,
        function: Callable[..., T],
        arguments: Arguments,
        *,
        id: str | None = None,
        editable: Iterable[str] = (),
    ) -> T:
        """Asks, waits, calls `function(**arguments)` and reports. One id runs at most once."""
        id = id or new_id()
        try:
            final = self._drive(self._permit(id, tool, arguments, editable))
        except KeyboardInterrupt:
            with suppress(GateError):
                self.cancel(id)
            raise
        try:
            result = function(**final)
        except Exception as error:
            self._drive(_quietly(self._report(id, None, _text(error))))
            raise
        self._drive(_quietly(self._report(id, result, None)))
        return result

    def ask(
        self,
        id: str,
        tool: str,
        arguments: Arguments,
        *,
        editable: Iterable[str] = (),
        context: Mapping[str, str] | None = None,
        attempt: str = "",
    ) -> Answer:
        return self._drive(self._ask(id, tool, arguments, editable, context, attempt))

    def wait(self, id: str, seconds: float = WAIT, *, attempt: str = "") -> Answer:
        return self._drive(self._wait(id, seconds, attempt))

    def report(
        self, id: str, result: Any = None, error: str | None = None, *, tool: str | None = None
    ) -> bool:
        return self._drive(self._report(id, result, error, tool=tool))

    def cancel(self, id: str) -> None:
        self._drive(self._post("cancel", id=id))

    def note(self, kind: str, text: str = "") -> str | None:
        """For a `stop`, returns a finish guard's objection."""
        return self._drive(self._note(kind, text))

    def end(self) -> None:
        self._drive(self._post("end"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._drive(_quietly(self._post("end")))

    def _drive(self, exchange: Exchange[T]) -> T:
        try:
            request = next(exchange)
            while True:
                request = exchange.send(self._send(request))
        except StopIteration as done:
            result: T = done.value
            return result

    def _send(self, request: Request) -> Reply:
        """It follows no redirect and uses no proxy, so the token goes only where it is meant to."""
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        if request.after:
            time.sleep(request.after)
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            connection = connect(url.netloc, timeout=request.timeout)
            try:
                connection.request("POST", url.path + request.path, request.body, self._headers)
                reply = connection.getresponse()
                return reply.status, reply.read()
            finally:
                connection.close()
        except (OSError, HTTPException) as error:
            return 0, _text(error).encode()


class AsyncGate(Protocol):
    """The same for asyncio. A held call takes no thread."""

    def guard(
        self, *, name: str | None = None, editable: Iterable[str] = ()
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Coroutine[Any, Any, T]]]:
        def decorate(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
            bind, fields = _binder(function, is_async=True), tuple(editable)

            @functools.wraps(function)
            async def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
                tool = name or function.__name__
                return await self.call(tool, function, bind(*args, **kwargs), editable=fields)

            return guarded

        return decorate

    async def call(
        self,
        tool: str,
        function: Callable[..., Awaitable[T]],
        arguments: Arguments,
        *,
        id: str | None = None,
        editable: Iterable[str] = (),
    ) -> T:
        from asyncio import CancelledError

        id = id or new_id()
        try:
            final = await self._drive(self._permit(id, tool, arguments, editable))
        except CancelledError:
            with suppress(GateError):
                await self.cancel(id)
            raise
        try:
            result = await function(**final)
        except Exception as error:
            await self._drive(_quietly(self._report(id, None, _text(error))))
            raise
        await self._drive(_quietly(self._report(id, result, None)))
        return result

    async def ask(
        self,
        id: str,
        tool: str,
        arguments: Arguments,
        *,
        editable: Iterable[str] = (),
        context: Mapping[str, str] | None = None,
        attempt: str = "",
    ) -> Answer:
        return await self._drive(self._ask(id, tool, arguments, editable, context, attempt))

    async def wait(self, id: str, seconds: float = WAIT, *, attempt: str = "") -> Answer:
        return await self._drive(self._wait(id, seconds, attempt))

    async def report(
        self, id: str, result: Any = None, error: str | None = None, *, tool: str | None = None
    ) -> bool:
        return await self._drive(self._report(id, result, error, tool=tool))

    async def cancel(self, id: str) -> None:
        await self._drive(self._post("cancel", id=id))

    async def note(self, kind: str, text: str = "") -> str | None:
        return await self._drive(self._note(kind, text))

    async def end(self) -> None:
        await self._drive(self._post("end"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *raised: object) -> None:
        await self._drive(_quietly(self._post("end")))

    async def _drive(self, exchange: Exchange[T]) -> T:
        try:
            request = next(exchange)
            while True:
                request = exchange.send(await self._send(request))
        except StopIteration as done:
            result: T = done.value
            return result

    async def _send(self, request: Request) -> Reply:
        import asyncio

        import httpx2

        await asyncio.sleep(request.after)
        try:
            async with httpx2.AsyncClient(verify=_tls(), trust_env=False) as client:
                reply = await client.post(
                    self.url + request.path,
                    content=request.body,
                    headers=self._headers,
                    timeout=request.timeout,
                )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return 0, _text(error).encode()
        return reply.status_code, reply.content


@functools.cache
def _tls() -> Any:
    import ssl

    return ssl.create_default_context()


def _binder(function: Callable[..., Any], is_async: bool) -> Callable[..., dict[str, Any]]:
    """Gives a call's arguments by name, with the defaults, so that rules see what will run."""
    import inspect

    signature = inspect.signature(function)
    if inspect.iscoroutinefunction(function) != is_async:
        raise TypeError("Guard a plain function with Gate, and an async one with AsyncGate.")
    if any(
        p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        for p in signature.parameters.values()
    ):
        raise TypeError("Rules know arguments by name: a guarded function has no *, ** or / ones.")

    def bind(*args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    return bind


def _quietly(exchange: Exchange[Any]) -> Exchange[None]:
    """Once a call has been made, an error would make the agent believe that it has not."""
    try:
        yield from exchange
    except GateError as error:
        import logging

        logging.getLogger(__package__).error("Oversight was not told: %s", error)


def _text(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
