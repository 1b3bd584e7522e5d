"""A floodmark client program around confluent-kafka. docs/clients.md has the protocol."""

import json
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

Json = Any
CLUSTER: Json = json.loads(sys.stdin.readline())
TOPIC: str = CLUSTER["topic"]
OUTPUT = ThreadPoolExecutor(1)


def is_fatal(error: KafkaException) -> bool:
    """Whether the client is of no more use, so that floodmark must open another."""
    cause = error.args[0]
    return isinstance(cause, KafkaError) and (
        cause.fatal() or cause.code() == KafkaError._FATAL
    )


class Client:
    """One producer and one consumer. Its calls run in order, on a thread of its own."""

    def __init__(self, options: Json) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.options = options
        self.limit: float = options["limit-ms"] / 1000
        self.producer: Any = None
        self.consumer: Any = None
        self.generation: Any = None
        self.in_transaction = False

    def config(self, role: str, own: Json) -> Json:
        eager = {"topic.metadata.refresh.interval.ms": 500, "socket.timeout.ms": 1500}
        brokers = {"bootstrap.servers": ",".join(CLUSTER["brokers"])}
        return brokers | eager | own | self.options[role] | CLUSTER["properties"]

    def answer(self, call: Json) -> None:
        try:
            self.perform(call)
            call["type"] = "ok"
        except KafkaException as error:
            # Say `fail` only of a call that certainly has no effect, now or later.
            call |= {"type": "info", "error": str(error), "fatal": is_fatal(error)}
        except Exception:  # noqa: BLE001 - a thread pool would swallow it
            traceback.print_exc()
            os._exit(1)
        OUTPUT.submit(print, json.dumps(call), flush=True)

    def perform(self, call: Json) -> None:
        f, value = call["f"], call["value"]
        if self.producer is None and f in ("send", "init-txn"):
            self.producer = Producer(self.config("producer", {}))
        if f.endswith("-txn"):
            self.in_transaction = f == "begin-txn"
        match f:
            case "send":
                self.send(value)
            case "poll":
                call["value"] = [["poll", self.poll()]]
            case "assign":
                own = {"group.id": "readers", "auto.offset.reset": "error"}
                self.consumer = Consumer(self.config("consumer", own))
                first = self.options["first-offset"]
                self.consumer.assign([TopicPartition(TOPIC, value[0], first)])
            case "subscribe":
                self.consumer = Consumer(self.config("member", {}))
                self.consumer.subscribe([TOPIC])
            case "commit":
                self.commit(
                    [TopicPartition(TOPIC, int(p), at) for p, at in value[0][1].items()]
                )
            case "init-txn":
                self.producer.init_transactions(self.limit)
            case "begin-txn":
                self.producer.begin_transaction()
            case "commit-txn":
                self.producer.commit_transaction(self.limit)
            case "abort-txn":
                self.producer.abort_transaction(self.limit)
            case "close" if self.consumer is not None:
                self.consumer.close()

    def send(self, steps: Json) -> None:
        reports: dict[int, Any] = {}
        for _, partition, value in steps:
            self.producer.produce(
                TOPIC,
                str(value),
                partition=partition,
                on_delivery=lambda _, message: reports.update(
                    {int(message.value()): message}
                ),
            )
        self.producer.flush(self.limit)
        for step in steps:
            report = reports.get(step[2])
            if report is None or report.error():
                raise KafkaException("timeout" if report is None else report.error())
            step[2] = [report.offset(), step[2]]

    def poll(self) -> Json:
        batches: dict[int, list[Json]] = {}
        for message in self.consumer.consume(1000, 0.05):
            if not message.error():
                record = [message.offset(), int(message.value())]
                batches.setdefault(message.partition(), []).append(record)
        self.generation = self.consumer.consumer_group_metadata()
        return batches

    def commit(self, offsets: list[TopicPartition]) -> None:
        if self.in_transaction:
            self.producer.send_offsets_to_transaction(
                offsets, self.generation, self.limit
            )
        else:
            for done in self.consumer.commit(offsets=offsets, asynchronous=False):
                if done.error:
                    raise KafkaException(done.error)


def main() -> None:
    clients: dict[int, Client] = {}
    for call in map(json.loads, sys.stdin):
        if call["f"] == "open":
            clients[call["process"]] = Client(call["value"])
        client = (
            clients.pop(call["process"])
            if call["f"] == "close"
            else clients[call["process"]]
        )
        client.thread.submit(client.answer, call)


main()
