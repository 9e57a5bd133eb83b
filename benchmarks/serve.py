"""`serve` under load: one client, many clients, and many while a new version is exported.

    python -m benchmarks.serve --model_dir=RUN --input=FILE

Each client sends a sentence, waits for the answer and sends the next. No two clients share a
sentence, and each answer is checked against one that was fetched beforehand. The run is copied,
and so left as it is. Then one client goes on beside each of the heaviest requests that the limits
allow, with 1,000 idle connections open, and the last of those is ended by SIGTERM.
Exits with 1 after any error or wrong answer.
"""

import argparse
import collections
import contextlib
import http.client
import itertools
import json
import re
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfm_paper.text.reading import read_lines

PREDICT = "/v1/models/translator:predict"
HEAVIEST = {
    "104 texts of 10,000 characters": [("A dog runs on the beach. " * 400)] * 104,
    "1,024 texts of 250 rare letters": ["𠮷" * 250] * 1_024,  # Each letter takes four pieces.
    "26 texts of 10,000 rare letters": ["𠮷" * 10_000] * 26,
}
DRAIN_SECONDS = 5


class Client:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def ask(self, path: str, body: Any = None) -> bytes:
        self.connection.request("POST" if body else "GET", path, body and json.dumps(body).encode())
        response = self.connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise http.client.HTTPException(content)
        return content

    def translate(self, texts: list[str]) -> list[str]:
        return json.loads(self.ask(PREDICT, {"inputs": texts}))["outputs"]["translation"]


def metric(port: int, name: str) -> float:
    """Returns one of the server's metrics. Those of its process exist on Linux alone."""
    found = re.search(rf"^{name} (.+)$", Client(port).ask("/metrics").decode(), re.MULTILINE)
    return float(found[1]) if found else float("nan")


@contextlib.contextmanager
def server(*flags: str) -> Iterator[tuple[int, subprocess.Popen[str]]]:
    """Runs `serve`, and yields its port and its process."""
    argv, start = [sys.executable, "-m", "trainers.serve", "--port=0", *flags], time.perf_counter()
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr or ():
                if ready := re.search(r"at http://.*:(\d+)", line):
                    print(f"Ready after {time.perf_counter() - start:.1f} s.\n")
                    yield int(ready[1]), process
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("The server did not start.")
        finally:
            process.terminate()


def load(
    name: str, port: int, expected: dict[str, str], clients: int, meanwhile: Callable[[], object]
) -> bool:
    """Keeps `clients` busy until `meanwhile` returns. Prints a row, and returns if all was well."""
    stop, memory = threading.Event(), []

    def keep_asking(own: list[str]) -> list[tuple[str, float]]:
        client, outcomes = Client(port), []
        for text in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(own)):
            start = time.perf_counter()
            try:
                outcome = "right" if client.translate([text]) == [expected[text]] else "wrong"
            except (OSError, http.client.HTTPException):
                outcome, client = "error", Client(port)
            outcomes.append((outcome, 1000 * (time.perf_counter() - start)))
        return outcomes

    def watch_memory() -> None:
        while not stop.wait(1):
            memory.append(metric(port, "process_resident_memory_bytes") / 2**20)

    start = time.perf_counter()
    with ThreadPoolExecutor(clients + 1) as pool:
        watching = pool.submit(watch_memory)
        asking = [pool.submit(keep_asking, list(expected)[i::clients]) for i in range(clients)]
        try:
            meanwhile()
        finally:
            stop.set()
    seconds = time.perf_counter() - start
    watching.result()
    outcomes, latencies = zip(*(row for each in asking for row in each.result()), strict=True)
    counts, percentiles = (
        collections.Counter(outcomes),
        statistics.quantiles(latencies, n=100, method="inclusive"),
    )
    cells = [
        f"{name}, {seconds:.0f} s",
        f"{len(outcomes) / seconds:.1f}",
        *(f"{ms:,.0f} ms" for ms in (percentiles[49], percentiles[98], max(latencies))),
        f"{counts['error']} and {counts['wrong']} of {len(outcomes):,}",
        ", ".join(f"{memory[(len(memory) - 1) * third // 3]:.0f}" for third in (1, 2, 3)) + " MB",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return counts["right"] == len(outcomes)


def crowded(
    port: int, process: subprocess.Popen[str], expected: dict[str, str], seconds: float
) -> list[bool]:
    """Prints a row for one client beside each heavy request, and then stops the server."""
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2_048, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(1_000)]
    passed, heavy = [], Client(port)
    for name, texts in HEAVIEST.items():
        heavy.connection.close()  # The server drops the rest of the one before.
        body = json.dumps({"inputs": texts}, ensure_ascii=False).encode()
        heavy.connection.request("POST", PREDICT, body)
        passed.append(
            load(f"1 client beside {name}", port, expected, 1, lambda: time.sleep(seconds))
        )
        if not metric(port, "tfm_queue_texts"):
            print("That request was no longer under way at the end. Lower --seconds.")
    start = time.perf_counter()
    process.terminate()
    status, took = process.wait(), time.perf_counter() - start
    print(f"\nSIGTERM with --drain_seconds={DRAIN_SECONDS}: status {status} after {took:.1f} s.")
    for connection in idle:
        connection.close()
    return [*passed, status == 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_dir", required=True, help="a trained run")
    parser.add_argument("--input", required=True, help="source text, a sentence a line")
    parser.add_argument("--engine", default="tensorflow", choices=("tensorflow", "ctranslate2"))
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60, help="one client gets a third")
    args = parser.parse_args()
    texts = list(dict.fromkeys(itertools.islice(filter(None, read_lines(args.input)), 256)))

    with tempfile.TemporaryDirectory() as folder:
        unneeded = shutil.ignore_patterns("data", "logs")
        run = shutil.copytree(args.model_dir, f"{folder}/run", ignore=unneeded)
        form = "saved_model" if args.engine == "tensorflow" else args.engine
        export = [sys.executable, "-m", "trainers.export", f"--model_dir={run}", f"--format={form}"]
        # The answers can be compared only if both versions come from the same weights and code.
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)

        flags = f"--model_dir={run}", f"--engine={args.engine}", f"--drain_seconds={DRAIN_SECONDS}"
        with server(*flags) as (port, process):

            def renew() -> None:
                version, deadline = metric(port, "tfm_model_version"), time.monotonic() + 600
                subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
                while metric(port, "tfm_model_version") == version:
                    if time.monotonic() > deadline:
                        sys.exit("The server did not take up the new version.")
                    time.sleep(0.5)
                time.sleep(5)

            expected = dict(zip(texts, Client(port).translate(texts), strict=True))
            print(
                "| Load | Requests a second | Median | 99th percentile | Slowest "
                "| Errors and wrong answers | Memory after each third |\n" + "|---" * 7 + "|"
            )
            many = f"{args.clients} clients"
            passed = [
                load("1 client", port, expected, 1, lambda: time.sleep(args.seconds / 3)),
                load(many, port, expected, args.clients, lambda: time.sleep(args.seconds)),
                load(f"{many} and a new version", port, expected, args.clients, renew),
            ]
            passed += crowded(port, process, expected, args.seconds / 3)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
