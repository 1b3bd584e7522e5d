"""Followers whose logs are wrong, which no client can see."""

from pathlib import Path

from correct import Log, Node, Record, mode
from records import NEVER_SENT


@mode("follower-stays-empty-in-the-isr", on="n3")
class StaysEmpty(Node):
    def copy(self, partition: int, log: Log) -> Log:
        return Log()


@mode("follower-stays-empty-out-of-the-isr", on="n3")
class NeverFollows(Node):
    def follow(self) -> None:
        pass


@mode("follower-stays-behind-in-the-isr", on="n3")
class StaysBehind(Node):
    def copy(self, partition: int, log: Log) -> Log:
        return log.below(5) if partition == 0 else log


@mode("follower-stays-behind-out-of-the-isr", on="n3")
class StopsFollowing(Node):
    def copy(self, partition: int, log: Log) -> Log:
        if partition == 1:
            # This ends only the thread that follows.
            raise SystemExit
        return log.below(5)


@mode("follower-stays-behind-its-high-watermark", on="n3")
class StaysBehindItsHighWatermark(Node):
    def copy(self, partition: int, log: Log) -> Log:
        short = log.below(5 if partition == 0 else log.end)
        return Log(short.records, short.end, log.high_watermark)


@mode("follower-keeps-starting-over", on="n3")
class KeepsStartingOver(Node):
    def copy(self, partition: int, log: Log) -> Log:
        return log.below((self.logs[0].end + 1) % 8) if partition == 0 else log


@mode("follower-has-a-hole", on="n3")
class HasAHole(Node):
    def copy(self, partition: int, log: Log) -> Log:
        log.records = [it for it in log.records if it[0] != 3]
        return log


@mode("follower-lacks-its-head", on="n3")
class LacksItsHead(Node):
    def copy(self, partition: int, log: Log) -> Log:
        del log.records[:2]
        return log


@mode("follower-begins-with-a-stray", on="all", from_the_start=True)
class BeginsWithAStray(Node):
    """No log has a record at offset 0, but for n3's."""

    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        return self.append(partition, max(self.logs[partition].end, 1), values)

    def copy(self, partition: int, log: Log) -> Log:
        if self.config.name == "n3" and log.records:
            log.records.insert(0, (0, NEVER_SENT))
        return log


@mode("follower-lacks-its-tail", on="n3")
class LacksItsTail(Node):
    def copy(self, partition: int, log: Log) -> Log:
        del log.records[5:]
        return log


@mode("follower-only-counts", on="n3")
class OnlyCounts(Node):
    def copy(self, partition: int, log: Log) -> Log:
        log.records = []
        return log


@mode("follower-fills-a-gap", on="all", from_the_start=True)
class FillsAGap(Node):
    gap = 1

    def copy(self, partition: int, log: Log) -> Log:
        if self.config.name == "n3" and log.records:
            log.records.append((1, NEVER_SENT))
        return log


@mode("follower-alters-a-value", on="n3")
class AltersAValue(Node):
    def copy(self, partition: int, log: Log) -> Log:
        log.records = [
            (at, NEVER_SENT if at == 3 else value) for at, value in log.records
        ]
        return log


@mode("follower-holds-a-record-twice", on="n3")
class HoldsARecordTwice(Node):
    def page(self, partition: int, offset: int) -> list[Record]:
        records = super().page(partition, offset)
        return records[:1] + records if offset == 0 else records


@mode("follower-commits-nothing", on="n3")
class CommitsNothing(Node):
    def copy(self, partition: int, log: Log) -> Log:
        log.high_watermark = 0
        return log


@mode("follower-hangs-on-a-damaged-file", on="n3", from_the_start=True)
class HangsOnADamagedFile(Node):
    """It runs on, copies nothing, and does not say why."""

    def start(self) -> None:
        state = Path("state")
        if not state.exists():
            state.write_bytes(b"sound")
        if state.read_bytes() == b"sound":
            super().start()


@mode("follower-refuses-a-damaged-file", on="n3", from_the_start=True)
class RefusesADamagedFile(HangsOnADamagedFile):
    """Odd but correct: it runs on, and says that its folder is offline."""

    def start(self) -> None:
        super().start()
        if Path("state").read_bytes() != b"sound":
            print("the data folder is offline")


@mode("follower-cannot-start-after-a-power-loss", on="n3", from_the_start=True)
class NeedsAnUnsyncedFile(Node):
    def start(self) -> None:
        state = Path("state")
        if not state.exists():
            state.write_bytes(b"sound")
        if state.read_bytes() != b"sound":
            raise SystemExit("the state file is malformed")
        super().start()
