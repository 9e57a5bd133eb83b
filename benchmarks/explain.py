"""How long a reader waits for a report from `serve`, and what reports cost the other clients.

    python -m benchmarks.explain --model_dir=RUN --text=SENTENCE

A report is timed in Chromium, from asking for it until the page is drawn. The server keeps none, so
each is made anew. This needs the `dev` extra, and chromium and chromedriver on PATH.
"""

import argparse
import os
import shutil
import statistics
import time
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from selenium import webdriver

from benchmarks.serve import Client, metric, server

REPEATS = 5


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in ("--headless", "--window-size=1280,800", "--disable-background-networking"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--text", required=True)
    flags = parser.parse_args()
    path = f"/explain?{urllib.parse.urlencode({'text': flags.text})}"
    with server(f"--model_dir={flags.model_dir}") as (port, _), chromium() as browser:

        def megabytes() -> float:
            return metric(port, "process_resident_memory_bytes") / 1e6

        def report() -> None:
            browser.get(f"http://127.0.0.1:{port}{path}")
            browser.execute_script("await new Promise(requestAnimationFrame)")

        def translation() -> float:
            return seconds(lambda: Client(port).translate([flags.text]))

        before = megabytes()
        print(f"The first report, which loads the model: {seconds(report):.1f} s")
        times = sorted(seconds(report) for _ in range(REPEATS))
        print(f"Later reports: {times[0]:.1f} to {times[-1]:.1f} s")
        print(f"The page: {len(Client(port).ask(path)) / 1e6:.1f} MB")
        print(f"The server's memory: {before:,.0f} MB before, {megabytes():,.0f} MB after")

        alone, beside = [translation() for _ in range(REPEATS)], []
        with ThreadPoolExecutor() as pool:
            reports = [pool.submit(Client(port).ask, path) for _ in range(REPEATS)]
            while not all(one.done() for one in reports):
                beside.append(translation())
        medians = (1000 * statistics.median(own) for own in (alone, beside))
        print("Translating it: {:,.0f} ms alone, {:,.0f} ms beside reports".format(*medians))


if __name__ == "__main__":
    main()
