import asyncio
import time

from agents.models.limits import PLACE, Allowance, Grant, Limits, Slots


async def most_at_once(slots, tasks=40):
    inside, most = 0, 0

    async def visit():
        nonlocal inside, most
        async with slots:
            most = max(most, inside := inside + 1)
            await asyncio.sleep(0)
            inside -= 1

    await asyncio.gather(*(visit() for _ in range(tasks)))
    return most


async def test_concurrency_halves_once_for_a_burst_of_overloads_and_grows_back():
    slots, sent_at = Slots(16), time.monotonic()
    assert await most_at_once(slots) == 16
    for _ in range(16):
        slots.shrink(sent_at)
    assert await most_at_once(slots) == 8
    for _ in range(500):
        slots.grow()
    assert await most_at_once(slots) == 16


async def test_a_cancelled_request_gives_its_slot_back():
    slots = Slots(2)
    for passes in range(1, 8):
        visits = asyncio.ensure_future(most_at_once(slots))
        for _ in range(passes):
            await asyncio.sleep(0)
        visits.cancel()
        await asyncio.gather(visits, return_exceptions=True)
    assert await most_at_once(slots) == 2


async def test_the_oldest_tick_gets_the_next_slot_and_within_it_one_seed_after_another():
    slots, served = Slots(1), []

    async def request(tick, seed):
        PLACE.set((tick, seed))
        async with slots:
            served.append((tick, seed))
            await asyncio.sleep(0)

    await asyncio.gather(*(request(*place) for place in [(0, 3), (1, 1), (0, 2), (0, 1), (0, 2), (0, 1)]))
    assert served == [(0, 3), (0, 1), (0, 1), (0, 2), (0, 2), (1, 1)]


async def test_a_host_that_hears_nothing_sends_nothing_more():
    allowance = Allowance(Grant(seconds=0.01))
    await asyncio.sleep(0.02)
    waiting = asyncio.ensure_future(most_at_once(allowance, tasks=1))
    await asyncio.sleep(0.01)
    assert allowance.held == 1
    allowance.renew(Grant())
    await waiting
    assert allowance.held == 0


async def test_slots_follow_a_hosts_share():
    limits = Limits(16)
    for share, most in [(0.25, 4), (0, 0), (1, 16), (1 / 3, 5)]:
        limits.resize(share)
        assert not most or await most_at_once(limits.slots) == most
