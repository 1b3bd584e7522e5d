"""Nodes that run, and do not serve."""

import os
import threading
from pathlib import Path

from correct import ApiError, Json, Node, Record, mode


def hang() -> None:
    threading.Event().wait()


@mode("refuses-sends")
class RefusesSends(Node):
    has_complained = False

    def refuses(self, partition: int, durable: bool) -> bool:
        return True

    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        if not self.refuses(partition, durable):
            return super().produce(partition, values, durable)
        if not self.has_complained:
            print("the log is <read-only> & stays so")
        self.has_complained = True
        raise ApiError("read-only", definite=True)


mode("never-works", from_the_start=True)(RefusesSends)


@mode("refuses-one-partition")
class RefusesOnePartition(RefusesSends):
    def refuses(self, partition: int, durable: bool) -> bool:
        return partition == 1


@mode("takes-only-probes")
class TakesOnlyProbes(RefusesSends):
    def refuses(self, partition: int, durable: bool) -> bool:
        return not durable


@mode("takes-only-probes-on-one-partition")
class TakesOnlyProbesOnOnePartition(RefusesSends):
    def refuses(self, partition: int, durable: bool) -> bool:
        return partition == 1 and not durable


@mode("takes-no-probes")
class TakesNoProbes(RefusesSends):
    def refuses(self, partition: int, durable: bool) -> bool:
        return durable


@mode("wedges-one-cluster-in-six", from_the_start=True)
class WedgesOneClusterInSix(RefusesSends):
    """It refuses sends from the first restart of any node."""

    def start(self) -> None:
        number = Path("../number")
        if not number.exists():
            with Path(self.config.tally).open("ab", buffering=0) as tally:
                tally.write(b".")
                number.write_text(str(tally.tell()))
        self.is_doomed = int(number.read_text()) % 6 == 0
        self.saw_restart = self.config.restarted
        super().start()

    def route(self, route: str, request: Json) -> Json:
        self.saw_restart |= request.get("restarted") == "True"
        return super().route(route, request)

    def refuses(self, partition: int, durable: bool) -> bool:
        return self.is_doomed and self.saw_restart


@mode("is-starved")
class IsStarved(RefusesSends):
    """It waits for a process that gets a sliver of one core. Both yield to all other work."""

    def start(self) -> None:
        core = min(os.sched_getaffinity(0))
        for policy in (os.SCHED_OTHER, os.SCHED_IDLE):
            if os.fork() == 0:
                os.sched_setaffinity(0, [core])
                os.nice(15)
                os.sched_setscheduler(0, policy, os.sched_param(0))
                while True:
                    pass
        super().start()


@mode("appends-and-never-acknowledges")
class AppendsAndNeverAcknowledges(Node):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        super().produce(partition, values, durable)
        raise ApiError("timeout", definite=False)


@mode("elects-nobody", on="all")
class ElectsNobody(Node):
    def leader(self) -> str | None:
        return None


@mode("deadlocks")
class Deadlocks(Node):
    def start(self) -> None:
        super().start()
        self.lock.acquire()


@mode("serves-nothing-newer")
class ServesNothingNewer(Node):
    def start(self) -> None:
        super().start()
        self.ends = [log.end for log in self.logs]

    def fetch(self, partition: int, offset: int) -> list[Record]:
        return [
            it
            for it in super().fetch(partition, offset)
            if it[0] < self.ends[partition]
        ]


@mode("serves-one-page-for-ever")
class ServesOnePageForEver(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        return super().fetch(partition, 0)[:3]


@mode("fails-every-fetch")
class FailsEveryFetch(Node):
    def fetch(self, partition: int, offset: int) -> list[Record]:
        raise ApiError("corrupt-index", definite=True)


@mode("answers-with-garbage")
class AnswersWithGarbage(Node):
    def route(self, route: str, request: Json) -> Json:
        reply = super().route(route, request)
        return {"records": "<html>"} if route == "/fetch" else reply


@mode("one-node-answers-errors", on="n3")
class AnswersErrors(Node):
    def route(self, route: str, request: Json) -> Json:
        raise ApiError("internal", definite=False)


@mode("one-node-never-listens", on="n3")
class NeverListens(Node):
    def start(self) -> None:
        print("waiting for a lock")
        hang()


@mode("no-log-is-the-leaders")
class DeniesThatItLeads(Node):
    def route(self, route: str, request: Json) -> Json:
        reply = super().route(route, request)
        return {**reply, "leader": False} if route == "/log" else reply
