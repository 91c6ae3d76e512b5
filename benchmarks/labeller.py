"""A stand-in for a person, who answers from the ground truth by the calls that the page makes."""

import json
import re
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from functools import cache
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from select_lightning.labels.answers.store import AnswerStore


@contextmanager
def served(folder, *options, port=0):
    """The real command, which is killed at the end. Gives its address and its process."""
    words = [sys.executable, "-m", "select_lightning", "label", folder, f"--port={port}", *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.kill()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)
    return found


class Labeller:
    def __init__(self, address, run_dir, truth_of=None):
        (self.base, self.token), self.tab = address.split("?token="), uuid.uuid4().hex
        self.store, self.truth_of, self.scan = (
            AnswerStore(run_dir / "answers.sqlite"),
            truth_of and cache(truth_of),
            None,
        )

    def call(self, route, **fields):
        """None while the run has no questions yet."""
        request = Request(
            f"{self.base}api/{route}", json.dumps(fields).encode(), {"Authorization": f"token {self.token}"}
        )
        try:
            with build_opener(ProxyHandler({})).open(request) as reply:
                return json.load(reply) if "json" in reply.headers["Content-Type"] else reply.read()
        except HTTPError as error:
            if error.code != 503:
                raise
            return None

    def state(self, seconds=120):
        state = until(lambda: self.call("state", tab=self.tab, request=None, scan=self.scan), seconds)
        if state["trainer"] and state["trainer"]["error"]:
            raise RuntimeError(state["trainer"]["error"])
        return state

    def right_answer(self, request):
        """The commonest class."""
        asked = self.store.request(request)
        truth = np.asarray(self.truth_of(asked.scan))[asked.points]
        return int(np.bincount(truth[truth >= 0]).argmax()) if (truth >= 0).any() else -1

    def answer(self, count, seconds=120):
        names = self.state(seconds)["classes"]
        for _ in range(count):
            question = until(lambda: self.call("next", tab=self.tab, skipped=[]) or not self.state(), seconds)
            self.scan, label = question["scan"], self.right_answer(question["request"])
            fields = {"request": question["request"], "seen": question["labels"], "label": label, "name": names[label]}
            assert self.call("answer", tab=self.tab, action=uuid.uuid4().hex, skipped=[], **fields)["saved"]

    def finish(self, seconds=120):
        self.call("finish")
        return until(lambda: time.sleep(0.5) or self.state()["trainer"]["output"], seconds)
