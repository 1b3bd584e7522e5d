"""Nodes that end when they should not, or not as they should."""

import os
import resource
import signal
from pathlib import Path

from correct import Json, Node, mode


def abort() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()


@mode("crashes", on="all")
class Crashes(Node):
    def start(self) -> None:
        print("panic: the index is corrupt")
        os._exit(1)


@mode("exits-to-be-restarted", on="n3")
class ExitsToBeRestarted(Node):
    def start(self) -> None:
        if not Path("exited").exists():
            Path("exited").touch()
            print("exiting, to be started again")
            os._exit(75)
        super().start()


@mode("follower-exits-quietly", on="n3")
class ExitsQuietly(Node):
    def route(self, route: str, request: Json) -> Json:
        if route == "/log":
            os._exit(0)
        return super().route(route, request)


@mode("aborts-on-a-probe")
class AbortsOnAProbe(Node):
    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        if durable:
            abort()
        return super().produce(partition, values, durable)


@mode("panics-on-sigterm", on="n2", from_the_start=True)
class PanicsOnSigterm(Node):
    def stop(self) -> None:
        print("panic: a lock is poisoned")
        os._exit(101)


@mode("aborts-on-sigterm", on="n2", from_the_start=True)
class AbortsOnSigterm(Node):
    def stop(self) -> None:
        abort()


@mode("ignores-sigterm", on="n2", from_the_start=True)
class IgnoresSigterm(Node):
    def start(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        super().start()
