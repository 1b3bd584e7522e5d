"""A client program with a flaw, which `--set client.flaw=NAME` picks.

It stands between floodmark and the sound client of `examples/python-client`, and
changes the calls on their way in or the completions on their way out.
"""

import json
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
SOUND = Path(__file__).resolve().parents[2] / "examples/python-client/client.py"
FLAWS: dict[str, type["Sound"]] = {}


def flaw(name: str) -> Callable[[type["Sound"]], type["Sound"]]:
    return lambda kind: FLAWS.setdefault(name, kind)


def error(call: Json, outcome: str, text: str, fatal: bool = False) -> Json:
    return call | {"type": outcome, "error": text, "fatal": fatal}


def batches(done: Json) -> Json:
    """What a completion has of each partition. It is empty unless a poll succeeded."""
    is_served = done["f"] == "poll" and done["type"] == "ok"
    return done["value"][0][1] if is_served else {}


@flaw("none")
class Sound:
    def __init__(self, cluster: Json) -> None:
        # How many calls of each name each process has made.
        self.calls: Counter[tuple[int, str]] = Counter()

    def is_after(self, call: Json, name: str, count: int) -> bool:
        """Whether the call has this name, and its process has made so many before."""
        return call["f"] == name and self.calls[call["process"], name] > count

    def intercept(self, call: Json) -> Json | None:
        """A completion, if the sound client is not to get the call."""
        return None

    def passed_on(self, call: Json) -> Json:
        return call

    def completed(self, done: Json) -> Json:
        return done


@flaw("consumer-goes-silent")
class GoesSilent(Sound):
    """After its first records, a consumer's polls succeed and return nothing."""

    served: frozenset[int] = frozenset()

    def completed(self, done: Json) -> Json:
        if done["process"] in self.served:
            batches(done).clear()
        elif batches(done):
            self.served |= {done["process"]}
        return done


@flaw("reads-one-partition")
class ReadsOnePartition(Sound):
    def completed(self, done: Json) -> Json:
        for partition in set(batches(done)) - {"0"}:
            del batches(done)[partition]
        return done


@flaw("fails-every-poll")
class FailsEveryPoll(Sound):
    def intercept(self, call: Json) -> Json | None:
        return error(call, "fail", "ConsumerDied") if call["f"] == "poll" else None


@flaw("one-producer-wedges")
class OneProducerWedges(Sound):
    """The first producer to make a second send never sends again. The others do."""

    fatal = False
    wedged: int | None = None

    def intercept(self, call: Json) -> Json | None:
        if self.wedged is None and self.is_after(call, "send", 1):
            self.wedged = call["process"]
        if call["f"] == "send" and call["process"] == self.wedged:
            return error(call, "fail", "OutOfOrderSequenceNumber", self.fatal)
        return None


@flaw("one-producer-fails-and-says-so")
class SaysThatItFailed(OneProducerWedges):
    """Odd but correct: it asks to be replaced, and its successor works."""

    fatal = True


@flaw("every-producer-fails-and-says-so")
class NoSuccessorWorks(Sound):
    """It fails only once it has worked, though its first sends may well time out."""

    acknowledged = 0

    def intercept(self, call: Json) -> Json | None:
        if call["f"] == "send" and self.acknowledged >= 4:
            return error(call, "fail", "ProducerFenced", fatal=True)
        return None

    def completed(self, done: Json) -> Json:
        self.acknowledged += done["f"] == "send" and done["type"] == "ok"
        return done


@flaw("leaves-nearly-every-send-in-doubt")
class LeavesSendsInDoubt(Sound):
    sends = 0

    def intercept(self, call: Json) -> Json | None:
        self.sends += call["f"] == "send"
        if call["f"] == "send" and self.sends % 100:
            return error(call, "info", "timeout")
        return None


@flaw("gives-no-offsets")
class GivesNoOffsets(Sound):
    """Odd but correct: each send is acknowledged, at offset -1."""

    def completed(self, done: Json) -> Json:
        if done["f"] == "send" and done["type"] == "ok":
            for step in done["value"]:
                step[2][0] = -1
        return done


@flaw("acknowledges-what-it-never-sent")
class AcknowledgesUnsent(GivesNoOffsets):
    def intercept(self, call: Json) -> Json | None:
        if call["f"] == "send" and call["value"][0][2] % 10 == 0:
            return call | {"type": "ok"}
        return None


@flaw("sends-twice")
class SendsTwice(Sound):
    def passed_on(self, call: Json) -> Json:
        return call | {"value": call["value"] * 2} if call["f"] == "send" else call

    def completed(self, done: Json) -> Json:
        if done["f"] == "send":
            del done["value"][len(done["value"]) // 2 :]
        return done


@flaw("reorders-a-batch")
class ReordersABatch(Sound):
    def passed_on(self, call: Json) -> Json:
        return call | {"value": call["value"][::-1]} if call["f"] == "send" else call

    def completed(self, done: Json) -> Json:
        return self.passed_on(done)


@flaw("says-fail-of-what-it-sent")
class DeniesASend(Sound):
    def completed(self, done: Json) -> Json:
        if done["f"] == "send" and done["type"] == "ok":
            _, partition, (_, value) = done["value"][0]
            if value % 10 == 0:
                denied = done | {"value": [["send", partition, value]]}
                return error(denied, "fail", "NotLeader")
        return done


@flaw("commits-in-place-of-aborting")
class NeverAborts(Sound):
    aborting: frozenset[int] = frozenset()

    def passed_on(self, call: Json) -> Json:
        if call["f"] != "abort-txn":
            return call
        self.aborting |= {call["process"]}
        return call | {"f": "commit-txn"}

    def completed(self, done: Json) -> Json:
        if done["process"] not in self.aborting:
            return done
        self.aborting -= {done["process"]}
        return done | {"f": "abort-txn"}


@flaw("prints-its-secrets")
class PrintsItsSecrets(Sound):
    """It prints its first line on both its outputs, and quotes it in an error."""

    def __init__(self, cluster: Json) -> None:
        super().__init__(cluster)
        self.first_line = json.dumps(cluster["properties"])
        print(self.first_line, cluster, file=sys.stderr, flush=True)

    def intercept(self, call: Json) -> Json | None:
        if self.is_after(call, "send", 1):
            return {"properties": self.first_line}
        return error(call, "fail", self.first_line) if call["f"] == "send" else None


def main() -> None:
    cluster = json.loads(sys.stdin.readline())
    client = FLAWS[cluster["properties"].pop("flaw")](cluster)
    sound = subprocess.Popen(
        [sys.executable, SOUND],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    calls, completions = sound.stdin, sound.stdout
    assert calls is not None and completions is not None

    def pass_completions_on() -> None:
        for done in map(json.loads, completions):
            completion = done.get("completion") or client.completed(done)
            print(json.dumps(completion), flush=True)

    threading.Thread(target=pass_completions_on, daemon=True).start()
    print(json.dumps(cluster), file=calls, flush=True)
    for call in map(json.loads, sys.stdin):
        client.calls[call["process"], call["f"]] += 1
        if completion := client.intercept(call):
            # The sound client echoes a call that it does not know, and keeps the order.
            passed = call | {"f": "echo", "completion": completion}
        else:
            passed = client.passed_on(call)
        print(json.dumps(passed), file=calls, flush=True)


main()
