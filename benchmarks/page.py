"""The labelling page on real scans: how fast it is, what its answers score, and whether its interval holds."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import numpy as np
from few_answers import AERIAL, scores_of, tasks
from labeller import Labeller, served, until
from measure import command
from playwright.sync_api import sync_playwright

from select_lightning import SegmentationModule
from select_lightning.cli.experiment import Experiment
from select_lightning.datasets import Custom, SemanticKITTI
from select_lightning.io.live_files import LiveFiles
from select_lightning.training.inference import predicting

# Without a GPU, drawing would take both cores. It is timed by itself.
TIME_DRAWING_AND_STOP = """async () => {
  const { renderer } = (await import("./label.js")).viewer, draw = renderer.draw.bind(renderer);
  return new Promise(async (done) => {
    renderer.draw = (...parts) => {
      const started = performance.now(), { gl } = renderer;
      draw(...parts);
      gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
      renderer.draw = () => {};
      done(performance.now() - started);
    };
    (await import("./label.js")).viewer.redraw();
  });
}"""
TIMED_CLICK = """async (label) => {
  const started = performance.now();
  (document.querySelectorAll(".give")[label] ?? document.querySelectorAll("#actions button")[1]).click();
  while (document.body.ariaBusy === "true" || !document.getElementById("question").dataset.request)
    await new Promise((done) => setTimeout(done, 1));
  return performance.now() - started;
}"""


def speed(options, scratch):
    """On ten scans, with nothing cached, and an answer each second."""
    reader, os.environ["SELECT_LIGHTNING_CACHE"] = SemanticKITTI().open(Path(options.kitti)), str(scratch / "cache")
    names = [reader.index([f"{sequence:02d}"], "")[0] for sequence in range(10)]
    (scans := scratch / "scans").mkdir()
    for number, name in enumerate(names):
        shutil.copy(reader.path(name), scans / f"{number}.bin")
    run, started = scratch / "run", time.perf_counter()
    with (
        served(scans, f"--run_dir={run}", "--classes", *reader.dataset.classes) as (address, _),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        (page := browser.new_page(viewport={"width": 1366, "height": 768})).goto(address)
        page.wait_for_selector("#question:has-text('Question')", timeout=120_000)
        print(f"The first question after {time.perf_counter() - started:.1f} s")
        print(f"A frame without a GPU takes {page.evaluate(TIME_DRAWING_AND_STOP):.0f} ms")
        person, live, keys, lags = (
            Labeller(address, run, lambda scan: reader.truth(names[int(scan)])),
            LiveFiles(run),
            [],
            [],
        )
        for number in range(1, 101):
            request = int(page.get_attribute("#question", "data-request"))
            keys.append(page.evaluate(TIMED_CLICK, person.right_answer(request)))
            if number % 10 == 0:  # the trainer rests only once it has learnt all, and predicted every scan
                started = time.perf_counter()
                time.sleep(1)
                until(lambda: live.activity().doing == "Up to date")
                lags.append(time.perf_counter() - started)
            time.sleep(1)
    print(f"From an answer to the next question: median {median(keys):.0f} ms, slowest {max(keys):.0f} ms")
    print(f"Until all ten predictions reflect an answer: median {median(lags):.1f} s, slowest {max(lags):.1f} s")


def begun(words, run, seed):
    """A run that waits for its first answers, and its data."""
    command("fit", *words, "--config=label.yaml", f"--seed_everything={seed}", f"--run_dir={run}")
    (data := Experiment("fit", words).datamodule).setup("fit")
    return data


def score(options, scratch):
    """As few_answers.py scores fit."""
    for name, words, splits in (task for task in tasks(options) if "1200" not in task[0]):
        for seed in options.seeds:
            data = begun(words, run := scratch / f"{name}-{seed}", seed)
            with served(run) as (address, _):
                (person := Labeller(address, run, data.reader.truth)).answer(int(name.split("-")[1]))
                person.finish(1200)
            with predicting(SegmentationModule.load_from_checkpoint(run / "checkpoints/last.ckpt")) as predictor:
                print(
                    f"{name} by the page, seed {seed}: {np.round(scores_of(predictor.predict, data, splits), 1)}",
                    flush=True,
                )


def interval(options, scratch):
    """Each run labels one training scan, with 100 to 175 answers."""
    kinds, held = [words for name, words, _ in tasks(options) if "1200" not in name], 0
    for seed in range(20):
        (data := Experiment("fit", kinds[seed % len(kinds)]).datamodule).setup("fit")
        scan = data.train_scans[5 * (seed // len(kinds)) % len(data.train_scans)]
        (scans := scratch / f"scans{seed}").mkdir()
        shutil.copy(data.reader.path(scan), scans)
        run, truth = scratch / f"run{seed}", data.reader.truth(scan).numpy()
        with served(scans, f"--run_dir={run}", f"--seed_everything={seed}", "--classes", *data.classes) as (address, _):
            (person := Labeller(address, run, lambda name, truth=truth: truth)).answer(100 + 25 * (seed // 2 % 4))
            time.sleep(1)
            until(lambda person=person: person.state()["trainer"]["doing"] == "Up to date")
            estimate, predicted = person.state()["accuracy"][-1], LiveFiles(run).load("predicted", person.scan)["label"]
        accuracy = (predicted == truth)[truth >= 0].mean()
        held += estimate["low"] <= accuracy <= estimate["high"]
        print(f"{scan}: {accuracy:.1%}, {json.dumps(estimate)}; held in {held} of {seed + 1}", flush=True)


def large(options, scratch):
    """Opens, labels and finishes one folder of classified aerial tiles. Memory is that of both processes, on Linux."""
    os.environ["SELECT_LIGHTNING_CACHE"], peak = str(scratch / "cache"), [0.0]
    reader = Custom(AERIAL, "classification", ignore=[9, 65]).open(options.tiles)
    truth = {scan: reader.truth(scan).numpy().astype(np.int8) for scan in reader.index(["*"], "")}

    def watch(server):
        while server.poll() is None:
            sizes = subprocess.run(
                ["ps", "-o", "rss=", "-p", str(server.pid), "--ppid", str(server.pid)], capture_output=True
            )
            peak[0] = max(peak[0], sum(map(int, sizes.stdout.split())) * 1024 / 1e9)
            time.sleep(0.1)

    def tell(step):
        print(f"{step} after {time.perf_counter() - started:.0f} s, with a peak of {peak[0]:.1f} GB", flush=True)

    run, started = scratch / "run", time.perf_counter()
    with served(options.tiles, f"--run_dir={run}", "--classes", *AERIAL) as (address, server):
        threading.Thread(target=watch, args=[server], daemon=True).start()
        (person := Labeller(address, run, truth.get)).answer(1, seconds=3600)
        tell("The first answer")
        person.answer(49, seconds=3600)
        tell("50 answers")
        person.finish(3600)
        tell("Finished")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "score", "interval", "large"])
    parser.add_argument("--tiles", type=Path, help="for large: a folder of LAZ tiles")
    parser.add_argument("--kitti", help="a SemanticKITTI download")
    parser.add_argument("--aerial", help="a folder with train/, near/ and far/")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "score": score, "interval": interval, "large": large}[options.measure](options, Path(scratch))


if __name__ == "__main__":
    main()
