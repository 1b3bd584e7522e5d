"""Serves floodmark's HTTP API from the Redis server and the sentinel on this node.

A partition is a list, and a record's offset is its index.
"""

import argparse
import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BufferedIOBase
from typing import Any
from urllib.parse import parse_qsl, urlsplit

REDIS, SENTINEL = 6379, 26379
MAX_BODY = 1 << 20
# Redis gives these errors in place of running a command.
REFUSALS = {"READONLY": "not-leader", "LOADING": "loading", "NOREPLICAS": "no-replicas"}

Json = dict[str, Any]


class ApiError(Exception):
    """`definite` promises that the request had no effect, and never will."""

    def __init__(self, status: int, error: str, *, definite: bool) -> None:
        self.status = status
        self.body: Json = {"error": error, "definite": definite}


def read_reply(stream: BufferedIOBase) -> Any:
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError("Redis hung up")
    kind, text = line[:1], line[1:-2].decode()
    if kind == b"-":
        refusal = REFUSALS.get(text.split()[0])
        raise ApiError(503, refusal or text, definite=refusal is not None)
    if kind == b"+":
        return text
    number = int(text)
    if kind == b":":
        return number
    if number < 0:
        return None
    if kind == b"*":
        return [read_reply(stream) for _ in range(number)]
    data = stream.read(number + 2)
    if len(data) < number + 2:
        raise ConnectionError("Redis hung up")
    return data[:-2].decode()


@contextmanager
def connect(port: int) -> Iterator[Callable[..., Any]]:
    """A new connection each time, so that a failure to connect shows that nothing was sent."""
    try:
        link = socket.create_connection(("127.0.0.1", port), timeout=10)
    except OSError as error:
        raise ApiError(503, "redis-down", definite=True) from error
    with link, link.makefile("rb") as stream:

        def command(*words: object) -> Any:
            parts = [str(word).encode() for word in words]
            body = b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
            try:
                link.sendall(b"*%d\r\n%s" % (len(parts), body))
                return read_reply(stream)
            except OSError as error:
                raise ApiError(503, "connection-lost", definite=False) from error

        yield command


class Log:
    def __init__(self, ip: str, names: dict[str, str], acks: str) -> None:
        self.ip, self.names, self.acks = ip, names, acks

    def produce(self, request: Json) -> Json:
        try:
            key = f"log:{int(request.get('partition', 0))}"
            values = [json.dumps(value) for value in request["values"]]
            timeout_ms = max(1, int(request.get("timeout-ms", 5000)))
        except (KeyError, TypeError, ValueError) as error:
            raise ApiError(400, "bad-request", definite=True) from error
        with connect(REDIS) as redis:
            length = redis("RPUSH", key, *values)
            if request.get("acks", self.acks) == "all":
                # The values are in the list now, so no error from here on is definite.
                needed = len(self.names) // 2
                try:
                    copies = redis("WAIT", needed, timeout_ms)
                except ApiError as error:
                    raise ApiError(503, "leadership-lost", definite=False) from error
                if copies < needed:
                    raise ApiError(504, "timeout", definite=False)
        return {"offset": length - len(values)}

    def fetch(self, query: Json) -> Json:
        try:
            key = f"log:{int(query.get('partition', 0))}"
            first, most = int(query.get("offset", 0)), int(query.get("max", 500))
        except ValueError as error:
            raise ApiError(400, "bad-request", definite=True) from error
        if first < 0 or most < 1:
            raise ApiError(400, "bad-request", definite=True)
        with connect(REDIS) as redis:
            # One transaction, so that the role is that of the server that was read.
            redis("MULTI")
            redis("ROLE")
            redis("LRANGE", key, first, first + most - 1)
            role, values = redis("EXEC")
        if role[0] != "master":
            raise ApiError(409, "not-leader", definite=True)
        records = enumerate(map(json.loads, values), first)
        return {"records": [{"offset": at, "value": value} for at, value in records]}

    def metadata(self, _query: Json) -> Json:
        """Who leads, by this node's sentinel. The ISR is the primary and its online replicas."""
        with connect(SENTINEL) as sentinel:
            fields = sentinel("SENTINEL", "MASTER", "log")
        primary = dict(zip(fields[::2], fields[1::2], strict=True))
        with connect(REDIS) as redis:
            lines = redis("INFO", "replication").splitlines()
        online = [
            line.partition("ip=")[2].partition(",")[0]
            for line in lines
            if "state=online" in line
        ]
        members = [primary["ip"], *(online if primary["ip"] == self.ip else [])]
        # During a failover, a sentinel has the new epoch before it has the new address.
        settled = "failover_in_progress" not in primary["flags"]
        partition = {
            "partition": 0,
            "leader": self.names[primary["ip"]] if settled else None,
            "epoch": int(primary["config-epoch"]),
            "isr": [name for ip, name in self.names.items() if ip in members],
        }
        return {"partitions": [partition]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    log: Log

    def do_GET(self) -> None:
        routes = {"/fetch": self.log.fetch, "/metadata": self.log.metadata}
        self.serve(routes, lambda: dict(parse_qsl(urlsplit(self.path).query)))

    def do_POST(self) -> None:
        self.serve({"/produce": self.log.produce}, self.read_body)

    def read_body(self) -> Json:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if 0 <= length <= MAX_BODY:
                return dict(json.loads(self.rfile.read(length)))
        except (TypeError, ValueError):
            pass
        self.close_connection = True
        raise ApiError(400, "bad-request", definite=True)

    def serve(
        self, routes: dict[str, Callable[[Json], Json]], read: Callable[[], Json]
    ) -> None:
        try:
            request, route = read(), routes.get(urlsplit(self.path).path)
            if route is None:
                raise ApiError(404, "not-found", definite=True)
            status, reply = 200, route(request)
        except ApiError as error:
            status, reply = error.status, error.body
        body = json.dumps(reply).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except OSError:  # The client gave up.
            self.close_connection = True

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would bury what Redis says."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self) -> None:
        """Skips the usual look-up of this host's name, since a node can reach no DNS."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ip", required=True)
    parser.add_argument("--port", required=True, type=int)
    parser.add_argument("--acks", required=True, choices=["1", "all"])
    parser.add_argument("--node", required=True, action="append", metavar="NAME=IP")
    options = parser.parse_args()
    names = {ip: name for name, ip in (node.split("=") for node in options.node)}
    Handler.log = Log(options.ip, names, options.acks)
    Server((options.ip, options.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
