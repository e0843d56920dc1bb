"""The one place where a run can be held between two ticks."""

import asyncio
import math


class Pause:
    """Holds all streams before one tick. By default it holds none."""

    def __init__(self, before: float = math.inf) -> None:
        self._before = before
        self._moving = 0
        self._held: dict[asyncio.Future[None], int] = {}
        self._stopped = asyncio.Event()

    def holds(self, tick: int) -> bool:
        """Say whether a tick must not begin yet."""
        return tick >= self._before

    def join(self) -> None:
        """Count a new stream."""
        self._moving += 1

    def leave(self) -> None:
        """Stop counting a stream, which has ended or is held."""
        self._moving -= 1
        self._stopped.set()

    async def wait(self, tick: int) -> None:
        """Hold a stream, whose earlier ticks must all be committed, until a tick may begin."""
        release = asyncio.get_running_loop().create_future()
        self._held[release] = tick
        self.leave()
        await release

    def move(self, before: float) -> None:
        """Let the streams go on, up to a later tick."""
        self._before = before
        for release in [release for release, tick in self._held.items() if not self.holds(tick)]:
            del self._held[release]
            self.join()
            release.set_result(None)

    async def reached(self) -> None:
        """Wait until a stream is held, and none is moving."""
        while self._moving or not self._held:
            self._stopped.clear()
            await self._stopped.wait()
