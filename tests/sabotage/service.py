"""A service that copies each input to an output, with the flaws that its arguments name.

With none it is a correct at-least-once service. `transactional` makes it a correct exactly-once
one, and `postgres` has it write to a table through `psql`.
"""

import faulthandler
import json
import os
import signal
import subprocess
import sys
import time
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

FLAWS = set(sys.argv[1:])
TIMEOUT_S = 20


def hang(_error: KafkaError) -> None:
    print("lost the brokers, and gave up", flush=True)
    while True:
        time.sleep(1)


def consumer_config(brokers: str) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap.servers": brokers,
        "group.id": "service",
        "auto.offset.reset": "latest" if "starts-at-latest" in FLAWS else "earliest",
        "enable.auto.commit": False,
        "session.timeout.ms": 3000,
        "heartbeat.interval.ms": 500,
        "max.poll.interval.ms": 25_000,
    }
    if "never-reconnects" in FLAWS:
        config["error_cb"] = hang
    return config


def producer_config(brokers: str) -> dict[str, Any]:
    config: dict[str, Any] = {"bootstrap.servers": brokers, "delivery.timeout.ms": 4000}
    if "acks-1" in FLAWS:
        config["acks"] = 1
    else:
        config["enable.idempotence"] = True
    if "transactional" in FLAWS:
        config["transactional.id"] = os.environ["NAME"]
        config["transaction.timeout.ms"] = 10_000
    return config


def outputs_of(order: Message) -> list[bytes]:
    number = json.loads(order.value() or b"")["id"]
    if "filters" in FLAWS and number % 5 == 0:
        return []
    if "invents" in FLAWS and number % 50 == 0:
        return [json.dumps({"id": each}).encode() for each in (number, -number)]
    name = "order" if "renames-the-id" in FLAWS else "id"
    return [json.dumps({name: number}).encode()]


def check_delivery(error: KafkaError | None, _output: Message) -> None:
    if error is not None and "ignores-failed-deliveries" not in FLAWS:
        print(f"an output was not delivered: {error}", flush=True)
        os._exit(1)


def produce(producer: Producer, orders: list[Message]) -> None:
    for order in reversed(orders) if "reverses" in FLAWS else orders:
        for output in outputs_of(order):
            producer.produce("outputs", output, order.key(), on_delivery=check_delivery)
    producer.flush()


def insert(orders: list[Message]) -> None:
    rows = ", ".join(f"({json.loads(order.value() or b'')['id']})" for order in orders)
    statement = f"INSERT INTO outputs VALUES {rows} ON CONFLICT DO NOTHING"
    subprocess.run(["psql", "-qc", statement], check=True)


def transact(consumer: Consumer, producer: Producer, orders: list[Message]) -> None:
    producer.begin_transaction()
    produce(producer, orders)
    offsets = consumer.position(consumer.assignment())
    # librdkafka can block here forever, whatever the timeout: see its issues 5456 and 5511.
    faulthandler.dump_traceback_later(TIMEOUT_S, exit=True)
    producer.send_offsets_to_transaction(
        offsets, consumer.consumer_group_metadata(), TIMEOUT_S
    )
    faulthandler.cancel_dump_traceback_later()
    producer.commit_transaction(TIMEOUT_S)


def commit(consumer: Consumer) -> None:
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as error:
        print(f"a commit failed: {error}", flush=True)


def process(consumer: Consumer, producer: Producer, orders: list[Message]) -> None:
    if "transactional" in FLAWS:
        transact(consumer, producer, orders)
        return
    if "commits-first" in FLAWS:
        commit(consumer)
    if "postgres" in FLAWS:
        insert(orders)
    else:
        produce(producer, orders)
    if "commits-first" not in FLAWS:
        commit(consumer)


def main() -> None:
    print(f"starting with {os.environ.get('PASSWORD')}", flush=True)
    if "exits-at-once" in FLAWS:
        sys.exit("no licence")
    if "ignores-sigterm" in FLAWS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen(["sleep", "86399"], start_new_session=True)
    brokers = "localhost:9092" if "dials-localhost" in FLAWS else os.environ["BROKERS"]
    consumer = Consumer(consumer_config(brokers))
    producer = Producer(producer_config(brokers))
    if "transactional" in FLAWS:
        producer.init_transactions(TIMEOUT_S)
    consumer.subscribe(["inputs"])
    wait_s = 1 if "reverses" in FLAWS else 0.05
    while True:
        if "prints-without-end" in FLAWS:
            print(("noise " * 200 + "\n") * 1000)
        orders = [
            order for order in consumer.consume(500, wait_s) if order.error() is None
        ]
        if orders:
            process(consumer, producer, orders)
        while orders and "writes-without-end" in FLAWS:
            produce(producer, orders[:1] * 10_000)


if __name__ == "__main__":
    main()
