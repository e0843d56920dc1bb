"""What ten variants of a sweep cost beside ten seeds, and what many open threads cost the feed `interest`."""

import sys

from benchmarks.measure import measure, scratch_folder, verdict

TARGET = 1.5


def main() -> bool:
    """Print whole runs' times, without text."""
    with scratch_folder() as scratch:
        forum = {"ticks": 48, "text": False, "activity": 0.1}
        base = {
            "corpus": str(scratch / "corpus"),
            "population": {"size": 1000},
            "forum": forum,
            "engine": {"shards": 0},
        }
        sweep = {"forum.social_influence": [number / 10 for number in range(10)]}
        seeds, variants = (measure(base | own, scratch) for own in ({"seeds": [*range(10)]}, {"sweep": sweep}))
        ratio = (variants.ended - variants.started) / (seeds.ended - seeds.started)

        def interest(threads: int) -> float:
            topics = [f"What do you all make of topic number {number}?" for number in range(threads)]
            own = forum | {"feed": "interest", "activity": 0.5, "topics": topics}
            return measure({"population": {"source": "big_five", "size": 1000}, "forum": own}, scratch).steady_seconds

        print(
            f"The feed `interest` takes {interest(1000) / interest(100):.2f} times as long at 1,000 threads as at 100"
        )
    return verdict(f"ten variants take {ratio:.2f} times as long as ten seeds, of {TARGET}", ratio <= TARGET)


if __name__ == "__main__":
    sys.exit(not main())
