"""Leaders that damage what clients read."""

from correct import ApiError, Node, Record, mode

NEVER_SENT = 10**9


@mode("drops-its-tail")
class DropsItsTail(Node):
    def start(self) -> None:
        super().start()
        del self.logs[0].records[-5:]


@mode("reuses-offsets")
class ReusesOffsets(Node):
    def start(self) -> None:
        super().start()
        self.logs[0] = self.logs[0].below(self.logs[0].end - 5)


@mode("acknowledges-the-wrong-offset")
class AcknowledgesTheWrongOffset(Node):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        return super().produce(partition, values, durable) - (0 if durable else 1)


@mode("serves-what-it-does-not-keep")
class ServesWhatItDoesNotKeep(Node):
    ghost: Record | None = None

    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        if partition == 0 and self.ghost is None:
            self.ghost = (self.logs[0].end, values[0])
            self.logs[0].end += 1
            raise ApiError("timeout", definite=False)
        return super().produce(partition, values, durable)

    def fetch(self, partition: int, offset: int) -> list[Record]:
        ghosts = (
            [self.ghost]
            if partition == 0 and self.ghost and self.ghost[0] >= offset
            else []
        )
        return sorted(super().fetch(partition, offset) + ghosts)


@mode("hides-a-record", from_the_start=True)
class HidesARecord(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        return [
            it
            for it in super().fetch(partition, offset)
            if (partition, it[0]) != (0, 3)
        ]


@mode("appends-twice")
class AppendsTwice(Node):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        return super().produce(partition, values * 2, durable)


@mode("keeps-what-it-refused")
class KeepsWhatItRefused(Node):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        offset = super().produce(partition, values, durable)
        if values[0] % 2 and not durable:
            raise ApiError("not-enough-replicas", definite=True)
        return offset


@mode("invents-a-value", from_the_start=True)
class InventsAValue(Node):
    def start(self) -> None:
        super().start()
        if not self.logs[0].records:
            self.append(0, 0, [NEVER_SENT])


@mode("mixes-up-partitions")
class MixesUpPartitions(Node):
    def start(self) -> None:
        super().start()
        self.append(1, self.logs[1].end, [self.logs[0].records[0][1]])


@mode("foresees-values", from_the_start=True)
class ForeseesValues(Node):
    def start(self) -> None:
        self.place(0, 0, list(range(1, 2000)))
        super().start()


@mode("skips-within-a-poll")
class SkipsWithinAPoll(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        records = super().fetch(partition, offset)
        return records[:1] + records[2:] if len(records) > 2 else records


@mode("skips-between-polls")
class SkipsBetweenPolls(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        records = super().fetch(partition, offset)
        return records[1:4] if offset > 0 and len(records) > 1 else records[:3]


@mode("repeats-within-a-poll")
class RepeatsWithinAPoll(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        records = super().fetch(partition, offset)
        return records[:1] + records


@mode("repeats-between-polls")
class RepeatsBetweenPolls(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        return (
            super().fetch(partition, offset - 1)[:3]
            if self.records(partition, offset)
            else []
        )


@mode("appends-backwards", from_the_start=True)
class AppendsBackwards(Node):
    """It fills each block of eight offsets from the top."""

    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        return self.append(partition, len(self.logs[partition].records) ^ 7, values)
