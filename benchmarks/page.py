"""How long the labelling page takes from a key to the next voxel on screen, in headless Chromium."""

import argparse
import shutil
import tempfile
import threading
from pathlib import Path
from statistics import median

from measure import command, link_scans
from playwright.sync_api import sync_playwright

from select_lightning.cli.asked import open_project
from select_lightning.datasets.simulator import simulate
from select_lightning.labelling.server import LabellingServer, PageApi

# Two frames after the page is ready, so that the first of them has been drawn.
TIMED_KEY = """async () => {
  const started = performance.now(), frame = () => new Promise(requestAnimationFrame);
  document.dispatchEvent(new KeyboardEvent("keydown", { key: "1", code: "Digit1" }));
  while (document.body.ariaBusy === "true") await new Promise((done) => setTimeout(done, 2));
  await frame();
  await frame();
  return performance.now() - started;
}"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, help="a SemanticKITTI download; simulated scans without one")
    parser.add_argument("--keys", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch = Path(name)
        if options.root is None:
            simulate(scratch / "few", frames=1, column_step=1)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        for scans, per_scan in ((50, 1), (1000, 5)):
            root, run = (
                link_scans(options.root or scratch / "few", scratch / f"{scans}", scans),
                scratch / f"run{scans}",
            )
            pool = (
                f"--data.root={root}",
                "--data.train_split=[0]",
                "--data.val_split=[]",
                f"--query.per_scan={per_scan}",
            )
            command("fit", "--config=kitti.yaml", *pool, "--query.oracle=human", f"--run_dir={run}")
            with LabellingServer(PageApi(open_project(run, None)), 0) as server:
                threading.Thread(target=server.serve_forever, daemon=True).start()
                page = browser.new_page(viewport={"width": 1366, "height": 768})
                page.goto(server.address)
                times = []
                for _ in range(options.keys):
                    page.wait_for_selector("body[aria-busy=false]")
                    page.wait_for_timeout(300)  # a quick person's look
                    times.append(page.evaluate(TIMED_KEY))
                page.close()
                server.shutdown()
            print(
                f"{scans * per_scan:,} requests: median {median(times):.0f} ms, slowest {max(times):.0f} ms", flush=True
            )


if __name__ == "__main__":
    main()
