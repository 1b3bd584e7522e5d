"""Nodes that are odd, and correct."""

import os
import signal
import time
from collections import Counter

from correct import ApiError, Json, Log, Node, Record, mode
from records import NEVER_SENT


@mode("ends-in-an-unused-offset", from_the_start=True)
class EndsInAnUnusedOffset(Node):
    gap = 1


@mode("leaves-wide-gaps", from_the_start=True)
class LeavesWideGaps(Node):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        return self.append(partition, self.logs[partition].end + 2**32, values)


@mode("starts-slowly", on="all")
class StartsSlowly(Node):
    def start(self) -> None:
        time.sleep(6)
        super().start()


@mode("listens-before-it-serves", on="all")
class ListensBeforeItServes(Node):
    def route(self, route: str, request: Json) -> Json:
        if self.age() < 7:
            raise ApiError("loading", definite=True)
        return super().route(route, request)


@mode("reads-lag-after-a-restart")
class ReadsLag(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        return super().fetch(partition, offset) if self.age() > 7 else []


@mode("follower-catches-up-slowly", on="n3")
class CatchesUpSlowly(Node):
    """It takes longer than the shortest wait for progress."""

    def copy(self, partition: int, log: Log) -> Log:
        return log.below(int(self.age() / 2)) if self.age() < 18 else log


@mode("follower-commits-with-the-next-write", on="n3")
class CommitsWithTheNextWrite(Node):
    def copy(self, partition: int, log: Log) -> Log:
        log.high_watermark = max(log.end - 1, 0)
        return log


@mode("follower-has-an-uncommitted-tail", on="n3")
class HasAnUncommittedTail(Node):
    def copy(self, partition: int, log: Log) -> Log:
        return Log([*log.records, (log.end, NEVER_SENT)], log.end + 1, log.end)


@mode("exits-143", on="all", from_the_start=True)
class Exits143(Node):
    def stop(self) -> None:
        os._exit(143)


@mode("dies-of-sigterm", on="all", from_the_start=True)
class DiesOfSigterm(Node):
    def start(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        super().start()


@mode("stops-slowly", on="all", from_the_start=True)
class StopsSlowly(Node):
    def stop(self) -> None:
        time.sleep(2)
        super().stop()


class Fitful(Node):
    def start(self) -> None:
        self.turns: Counter[object] = Counter()
        super().start()

    def turn(self, of: object) -> int:
        """0, 1 and 2, round and round."""
        self.turns[of] += 1
        return self.turns[of] % 3


@mode("answers-most-polls-with-nothing", from_the_start=True)
class EmptyPolls(Fitful):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        return [] if self.turn(partition) else super().fetch(partition, offset)


@mode("refuses-most-sends")
class RefusesMostSends(Fitful):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        if self.turn(partition):
            raise ApiError("busy", definite=True)
        return super().produce(partition, values, durable)


@mode("leaves-most-sends-in-doubt", from_the_start=True)
class LeavesSendsInDoubt(Fitful):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        turn = self.turn(partition)
        if turn == 0:
            return super().produce(partition, values, durable)
        if turn == 1:
            super().produce(partition, values, durable)
        raise ApiError("timeout", definite=False)


@mode("follower-is-often-too-busy-for-its-log", on="n3")
class OftenTooBusy(Fitful):
    def page(self, partition: int, offset: int) -> list[Record]:
        if self.turn(partition) == 0:
            raise ApiError("busy", definite=True)
        return super().page(partition, offset)


@mode("serves-three-records-at-a-time", on="all", from_the_start=True)
class SmallPages(Node):
    def records(self, partition: int, offset: int) -> list[Record]:
        return super().records(partition, offset)[:3]


@mode("prints-alarming-things", on="all", from_the_start=True)
class PrintsAlarmingThings(Node):
    def stop(self) -> None:
        os.write(2, b"FATAL panic: \xff\xfe\x00\x1b[31m" + b"x" * 10**6)
        super().stop()
