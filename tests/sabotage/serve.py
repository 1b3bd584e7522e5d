"""Runs one node behind floodmark's HTTP API."""

import argparse
import json
import signal
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

import crashes  # noqa: F401
import followers  # noqa: F401
import odd  # noqa: F401
import outages  # noqa: F401
import records  # noqa: F401
from correct import MODES, ApiError, Config, Json, Node, make_node


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    node: Node


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: Server

    def do_GET(self) -> None:
        self.reply(dict(parse_qsl(urlsplit(self.path).query)))

    def do_POST(self) -> None:
        with suppress(ValueError):
            return self.reply(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
        self.send(400, ApiError("bad-request", definite=True).body)

    def reply(self, request: Json) -> None:
        try:
            self.send(200, self.server.node.answer(urlsplit(self.path).path, request))
        except ApiError as error:
            self.send(503, error.body)

    def send(self, status: int, reply: Json) -> None:
        body = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def finish(self) -> None:
        with suppress(ConnectionError):
            super().finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--name", "--listen", "--leader", "--tally"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--partitions", type=int, required=True)
    parser.add_argument("--mode", choices=MODES, required=True)
    # Beside the data folder, so that it outlasts a wipe.
    mark = Path("../has-run")
    config = Config(**vars(parser.parse_args()), restarted=mark.exists())
    mark.touch()

    node = make_node(config)
    signal.signal(signal.SIGTERM, lambda *_: node.stop())
    node.start()
    ip, port = config.listen.rsplit(":", 1)
    with Server((ip, int(port)), Handler) as server:
        server.node = node
        print(f"listening on {ip}:{server.server_address[1]}")
        print(f"{config.name} is up{' again' if config.restarted else ''}")
        server.serve_forever()


if __name__ == "__main__":
    main()
