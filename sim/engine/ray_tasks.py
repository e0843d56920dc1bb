"""Long jobs as Ray tasks, which can put questions to the driver while they run."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

import ray

from sim.engine.jobs import Result
from storage.errors import RunStoppedError, ThreadsimError


class _Switchboard:
    """Carries each task's messages to the driver, and the replies back. A task has one under way at most."""

    def __init__(self) -> None:
        self._messages: defaultdict[int, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._replies: defaultdict[int, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)

    async def tell(self, task: int, message: Any) -> Any:
        self._messages[task].put_nowait(message)
        return await self._replies[task].get()

    async def listen(self, task: int) -> Any:
        return await self._messages[task].get()

    async def reply(self, task: int, value: Any) -> None:
        self._replies[task].put_nowait(value)


def _task(job: Callable[[Callable[[Any], Any]], Result], board: Any, number: int) -> Result:
    return job(lambda message: ray.get(board.tell.remote(number, message)))


class RayTasks:
    """Runs jobs on the Ray that this process is connected to: one on each GPU, or else `slots` at a time."""

    def __init__(self, slots: int) -> None:
        gpus = int(ray.cluster_resources().get("GPU", 0))
        self.slots = gpus or slots
        options = {"num_cpus": 0, "num_gpus": min(1, gpus), "max_retries": 0, "scheduling_strategy": "SPREAD"}
        self._task: Any = ray.remote(_task).options(**options)
        self._board: Any = ray.remote(_Switchboard).options(num_cpus=0).remote()
        self._numbers = itertools.count()

    async def run(
        self, job: Callable[[Callable[[Any], Any]], Result], answer: Callable[[Any], Awaitable[Any]]
    ) -> Result:
        """Run a picklable job. It is given a function that sends a message to `answer`, and returns the reply."""
        number = next(self._numbers)
        reference = self._task.remote(job, self._board, number)
        running, answering = asyncio.ensure_future(reference), asyncio.ensure_future(self._answer(number, answer))
        try:
            done, _ = await asyncio.wait([running, answering], return_when=asyncio.FIRST_COMPLETED)
            if running not in done:
                answering.result()  # It ends only in an error.
            result: Result = running.result()
            return result
        except ray.exceptions.RayTaskError as error:
            raise (error.cause if isinstance(error.cause, ThreadsimError) else error) from None
        except ray.exceptions.RayError as error:
            raise RunStoppedError(
                f"A job's process died, perhaps for lack of memory ({type(error).__name__}). "
                "Run the same command again, with fewer `engine.shards` if it recurs."
            ) from None
        finally:
            answering.cancel()
            if running.cancel():
                ray.cancel(reference, force=True)

    def close(self) -> None:
        """End all that was started."""
        ray.kill(self._board)

    async def _answer(self, number: int, answer: Callable[[Any], Awaitable[Any]]) -> None:
        while True:
            await self._board.reply.remote(number, await answer(await self._board.listen.remote(number)))
