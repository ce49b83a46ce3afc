"""Run and Action for asyncio. An action takes no thread, and cancelling the task that awaits `exec` kills it."""

import asyncio
from collections.abc import AsyncIterator, Callable

from . import files
from .call import Actor, CallLike, Output, Result, StrPath, as_call
from .program import Options
from .run import Run
from .wire import Exchange


class AsyncAction:
    """As Action. It begins when its `async with` block is entered, where several tasks may use it at once."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._turn = asyncio.Lock()  # The loop watches a socket for one waiter at a time.
        self._stirred = asyncio.Event()

    @property
    def index(self) -> int:
        return self._exchange.index

    async def write(self, data: str | bytes) -> None:
        self._exchange.write(data)
        await self._flush()

    async def close_input(self) -> None:
        self._exchange.close_input()
        await self._flush()

    async def __aiter__(self) -> AsyncIterator[Output]:
        while True:
            await self._advance_until(lambda: bool(self._exchange.unread))
            if not self._exchange.unread:
                return
            yield self._exchange.unread.popleft()

    async def wait(self, limit: int | None = None, *, cancel_at_limit: bool = False) -> Result:
        self._exchange.close_input()
        self._stirred.set()
        async for output in self:
            self._exchange.keep(output, limit, cancel_at_limit)
        return self._exchange.result()

    def cancel(self) -> None:
        self._exchange.hang_up()

    async def __aenter__(self) -> "AsyncAction":
        try:
            await self._advance_until(lambda: self.index > 0)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()
        self._exchange.socket.close()

    async def _flush(self) -> None:
        self._stirred.set()  # A task that is waiting to read must now wait to send too.
        await self._advance_until(lambda: not self._exchange.is_sending)

    async def _advance_until(self, condition: Callable[[], bool]) -> None:
        while not condition() and not self._exchange.has_ended:
            async with self._turn:
                if not condition() and not self._exchange.has_ended:
                    await self._wait_for_socket()
                    self._exchange.advance()

    async def _wait_for_socket(self) -> None:
        loop = asyncio.get_running_loop()
        descriptor = self._exchange.socket.fileno()
        self._stirred.clear()
        loop.add_reader(descriptor, self._stirred.set)
        if self._exchange.is_sending:
            loop.add_writer(descriptor, self._stirred.set)
        try:
            await self._stirred.wait()
        finally:
            loop.remove_reader(descriptor)
            loop.remove_writer(descriptor)


def _stop_unwanted(started: "asyncio.Future[Run]") -> None:
    if started.exception() is None:
        started.result().stop()


class AsyncRun:
    """As Run, which it wraps."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def id(self) -> str:
        return self.run.id

    @classmethod
    async def start(cls, options: Options = Options()) -> "AsyncRun":
        """If it is cancelled, the run is stopped as soon as it has started."""
        starting = asyncio.get_running_loop().run_in_executor(None, Run.start, options)
        try:
            return cls(await asyncio.shield(starting))
        except asyncio.CancelledError:
            starting.add_done_callback(_stop_unwanted)
            raise

    def begin(self, call: CallLike) -> AsyncAction:
        return AsyncAction(Exchange(self.run.session, as_call(call)))

    async def exec(self, call: CallLike, *, limit: int | None = None, cancel_at_limit: bool = False,
                   atomic: bool = False, dry_run: bool = False) -> Result:
        async with self.begin(as_call(call, atomic, dry_run)) as action:
            return await action.wait(limit, cancel_at_limit=cancel_at_limit)

    async def read_file(self, path: StrPath, *, limit: int = files.LARGEST_FILE, actor: Actor = "agent") -> bytes:
        result = await self.exec(files.read_call(path, actor), limit=limit, cancel_at_limit=True)
        return files.contents(result, path, limit)

    async def write_file(self, path: StrPath, data: str | bytes, *, actor: Actor = "agent") -> None:
        files.check(await self.exec(files.write_call(path, data, actor)), path)

    async def prompt(self, text: str) -> str:
        return await asyncio.to_thread(self.run.prompt, text)

    async def answer(self, text: str) -> str:
        return await asyncio.to_thread(self.run.answer, text)

    async def stop(self) -> None:
        await asyncio.shield(asyncio.to_thread(self.run.stop))

    async def __aenter__(self) -> "AsyncRun":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()
