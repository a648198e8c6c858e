"""The time, in Unix milliseconds."""

import time

_latest_stamp = 0


class Clock:
    """The system's clock. The conformance suite replaces it with one that it can set."""

    def now(self) -> int:
        return time.time_ns() // 10**6

    def stamp(self) -> int:
        """A creation time later than the last, so that puts within a millisecond keep their order."""
        global _latest_stamp
        # No lock: puts that race have no order to keep.
        _latest_stamp = max(self.now(), _latest_stamp + 1)
        return _latest_stamp
