"""A client program for the log, which stands in for one with a protocol of its own."""

import json
import sys
from http.client import HTTPConnection, HTTPException
from typing import Any

Json = dict[str, Any]


def ask(leader: str, route: str, body: Json | None = None) -> Json:
    connection = HTTPConnection(leader, timeout=1)
    if body:
        connection.request("POST", route, json.dumps(body))
    else:
        connection.request("GET", route)
    reply: Json = json.load(connection.getresponse())
    connection.close()
    return reply


def answer(leader: str, state: Json, call: Json) -> Json:
    if call["f"] == "assign":
        state.update(partition=call["value"][0], offset=0)
    elif call["f"] == "send":
        partition, values = call["value"][0][1], [step[2] for step in call["value"]]
        reply = ask(leader, "/produce", {"partition": partition, "values": values})
        placed = enumerate(values, reply["offset"])
        return {"value": [["send", partition, record] for record in placed]}
    elif call["f"] == "poll":
        route = "/fetch?partition={partition}&offset={offset}".format(**state)
        records = [[it["offset"], it["value"]] for it in ask(leader, route)["records"]]
        state["offset"] = records[-1][0] + 1 if records else state["offset"]
        return {"value": [["poll", {state["partition"]: records}]]}
    return {}


def main() -> None:
    leader = json.loads(sys.stdin.readline())["brokers"][0]
    states: dict[int, Json] = {}
    for call in map(json.loads, sys.stdin):
        try:
            state = states.setdefault(call["process"], {})
            done = {"type": "ok", "node": leader, **answer(leader, state, call)}
        except (OSError, HTTPException, ValueError, KeyError) as error:
            done = {"type": "info" if call["f"] == "send" else "fail"}
            done["error"] = repr(error)
        print(json.dumps({**call, **done}), flush=True)


main()
