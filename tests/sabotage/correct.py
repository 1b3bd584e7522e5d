"""A correct log, as small as can be. n1 always leads, and followers copy all that it has."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

LEADER = "n1"
COPY_PERIOD = 0.2
LAG_LIMIT = 2.0

Json = dict[str, Any]
Record = tuple[int, int]


@dataclass
class Config:
    name: str
    listen: str
    leader: str
    partitions: int
    mode: str
    tally: str
    restarted: bool


@dataclass
class Log:
    records: list[Record] = field(default_factory=list)
    end: int = 0
    high_watermark: int = 0

    def below(self, end: int) -> "Log":
        end = min(end, self.end)
        return Log([it for it in self.records if it[0] < end], end, end)


class ApiError(Exception):
    def __init__(self, error: str, *, definite: bool) -> None:
        self.body: Json = {"error": error, "definite": definite}


class Node:
    """The methods that answer a request run one at a time, under `lock`."""

    # How many offsets each batch leaves unused after it.
    gap = 0

    def __init__(self, config: Config) -> None:
        self.config = config
        self.leads = config.name == LEADER
        self.lock = threading.Lock()
        self.began = time.monotonic()
        self.logs = [Log() for _ in range(config.partitions)]
        self.copied_at: dict[str, float] = {}
        self.journal = Path("journal").open("a+b", buffering=0)  # noqa: SIM115

    def age(self) -> float:
        return time.monotonic() - self.began

    def start(self) -> None:
        """Runs before the node listens."""
        self.journal.seek(0)
        for line in self.journal.read().splitlines():
            # A kill may have torn a line, which was then never acknowledged.
            with suppress(ValueError):
                self.place(*json.loads(line))
        if not self.leads:
            threading.Thread(target=self.follow, daemon=True).start()

    def stop(self) -> None:
        os._exit(0)

    def answer(self, route: str, request: Json) -> Json:
        with self.lock:
            reply = self.route(route, request)
        if route == "/fetch" and not reply["records"]:
            time.sleep(int(request.get("wait-ms", 0)) / 1000)
        return reply

    def route(self, route: str, request: Json) -> Json:
        partition = int(request.get("partition", 0))
        offset = int(request.get("offset", 0))
        if not 0 <= partition < len(self.logs):
            raise ApiError("unknown-partition", definite=True)
        if route == "/metadata":
            state = {"leader": self.leader(), "epoch": 0, "isr": self.isr()}
            return {
                "partitions": [
                    {"partition": it, **state} for it in range(len(self.logs))
                ]
            }
        if route == "/log":
            log = self.logs[partition]
            return {
                "records": as_json(self.page(partition, offset), request),
                "log-start": 0,
                "high-watermark": log.high_watermark,
                "leo": log.end,
                "leader": self.leads,
            }
        if not self.leads:
            raise ApiError("not-leader", definite=True)
        if route == "/produce":
            durable = request.get("acks") == "all"
            return {"offset": self.produce(partition, request["values"], durable)}
        if route == "/fetch":
            return {"records": as_json(self.fetch(partition, offset), request)}
        if route == "/copy":
            self.copied_at[request["name"]] = time.monotonic()
            return {"logs": [[list(log.records), log.end] for log in self.logs]}
        raise ApiError("not-found", definite=True)

    def leader(self) -> str | None:
        return LEADER

    def isr(self) -> list[str]:
        since = time.monotonic() - LAG_LIMIT
        return [LEADER, *(name for name, at in self.copied_at.items() if at > since)]

    def produce(self, partition: int, values: list[int], durable: bool) -> int:
        return self.append(partition, self.logs[partition].end, values)

    def append(self, partition: int, offset: int, values: list[int]) -> int:
        self.journal.write(b"\n" + json.dumps([partition, offset, values]).encode())
        self.place(partition, offset, values)
        return offset

    def place(self, partition: int, offset: int, values: list[int]) -> None:
        log = self.logs[partition]
        log.records.extend(enumerate(values, offset))
        log.end = log.high_watermark = max(log.end, offset + len(values) + self.gap)

    def records(self, partition: int, offset: int) -> list[Record]:
        return sorted(it for it in self.logs[partition].records if it[0] >= offset)

    def fetch(self, partition: int, offset: int) -> list[Record]:
        """What consumers get."""
        return self.records(partition, offset)

    def page(self, partition: int, offset: int) -> list[Record]:
        """What `/log` shows."""
        return self.records(partition, offset)

    def follow(self) -> None:
        leader = HTTPConnection(self.config.leader, timeout=LAG_LIMIT)
        query = f"name={self.config.name}&restarted={self.config.restarted}"
        while True:
            try:
                leader.request("GET", f"/copy?{query}")
                logs = json.load(leader.getresponse()).get("logs", [])
            except (OSError, HTTPException, ValueError):
                leader.close()
                logs = []
            with self.lock:
                for partition, (records, end) in enumerate(logs):
                    log = Log([(at, value) for at, value in records], end, end)
                    self.logs[partition] = self.copy(partition, log)
            time.sleep(COPY_PERIOD)

    def copy(self, partition: int, log: Log) -> Log:
        """What a follower makes of the leader's log."""
        return log


def as_json(records: list[Record], request: Json) -> list[Json]:
    most = int(request.get("max", 500))
    return [{"offset": offset, "value": value} for offset, value in records[:most]]


@dataclass
class Mode:
    kind: type[Node]
    nodes: str
    from_the_start: bool


MODES = {"correct": Mode(Node, "", False)}


def mode(
    name: str, *, on: str = LEADER, from_the_start: bool = False
) -> Callable[[type[Node]], type[Node]]:
    """With `--set mode=NAME`, the nodes `on` (or `all`) run this class once they have restarted."""

    def register(kind: type[Node]) -> type[Node]:
        MODES[name] = Mode(kind, on, from_the_start)
        return kind

    return register


def make_node(config: Config) -> Node:
    chosen = MODES[config.mode]
    applies = chosen.nodes in ("all", config.name) and (
        chosen.from_the_start or config.restarted
    )
    return chosen.kind(config) if applies else Node(config)
