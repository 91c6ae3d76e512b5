"""The labelling page in real Chromium, on a user's own unlabelled scans."""

import json
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import downloads
import numpy as np
import pytest
from helpers import fit, rows
from people import HUMAN, command, served, write_rows
from pypcd4 import PointCloud

from select_lightning.cli.asked import open_project
from select_lightning.labelling.server import LabellingServer, PageApi
from select_lightning.labels.answers.store import AnswerStore

CLASSES = ["ground", '=1+1<img src=x onerror="window.hit=1">', "wall"]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("007", "008"):
        xyz, part = downloads.cloud(name, 6000)
        PointCloud.from_xyzi_points(np.column_stack([xyz, part])).save(tmp_path / "scans" / f"{name}.pcd")
    described = {"data": {"dataset": {"class_path": "Custom", "init_args": {"classes": CLASSES}}}}
    assert fit(tmp_path / "scans", tmp_path / "run", HUMAN, preset=json.dumps(described)) == 0
    return tmp_path / "run"


def answers(run):
    store = AnswerStore.of_run(run)
    return [{None if label == -2 else label for label in own.labels.tolist()} for own in store.requests()]


def opened(browser, address, problems):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request", lambda request: request.url.startswith((address, "data:", "blob:")) or problems.append(request.url)
    )
    page.goto(address)
    page.wait_for_selector("body[aria-busy=false]")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector("body[aria-busy=false]")
    return page.inner_text("#where").split()[3]


def test_labelling_by_keyboard_in_two_tabs_and_across_a_kill(run, browser):
    problems = []
    with served(run) as address:
        page, other = opened(browser, address, problems), opened(browser, address, problems)
        assert (
            CLASSES[1] in page.inner_text("#classes")
            and page.evaluate("document.getElementById('scene').data[0].x.length") > 1000
        )
        assert press(page, "Enter") == "1"  # there is no guess to confirm
        assert press(page, "1", "3", "z") == "2" and answers(run)[:2] == [{0}, {None}]
        assert press(page, "2", "x") == "4"

        box = page.locator("#from-above").bounding_box()
        left = sum(x < 0 for x in page.evaluate("document.getElementById('from-above').data[1].x"))
        for step, (x, y) in enumerate([(0.03, 0.15), (0.5, 0.15), (0.5, 0.97), (0.03, 0.97), (0.03, 0.16)]):
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
            page.mouse.down() if step == 0 else None
        page.mouse.up()
        page.wait_for_selector(f"body[aria-busy=false] #answer:has-text('{left} of')")
        assert press(page, "1") == "4" and press(page, "3") == "5"
        assert (AnswerStore.of_run(run).request(4).labels == 0).sum() == left

        assert press(other, "3") == "1" and "answered elsewhere" in other.inner_text("#message")
        assert press(other, " ", "ArrowRight", "2") == "5"
    assert press(page, "1") == "5" and "not saved" in page.inner_text("#message")
    assert answers(run) == [{0}, {1}, {-1}, {0, 2}, {None}, {1}]

    with served(run, urlsplit(address).port):
        press(page, "1")
        assert "6 of 6" in page.inner_text("#progress") and "Every voxel" in page.inner_text("#message")
        page.reload()
        page.wait_for_selector("body[aria-busy=false]")
        assert press(page, "ArrowLeft", "c", "ArrowLeft") == "4" and page.input_value("#colour") == "intensity"
        assert {"ground", "wall"} <= set(page.inner_text("#answer").strip(".").replace(",", "").split())
    assert answers(run) == [{0}, {1}, {-1}, {0, 2}, {0}, {1}]
    assert page.evaluate("window.hit") is None and not problems


def test_only_the_page_itself_may_read_or_answer(run):
    with LabellingServer(PageApi(open_project(run, None)), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        size = len(AnswerStore.of_run(run).request(1).points)

        def status(path, label=None, **headers):
            connection = HTTPConnection(*server.server_address)
            body = label and json.dumps(
                {"request": 1, "seen": [None] * size, "labels": [label] * size, "classes": CLASSES, "tab": "a"}
            )
            headers = {
                "Content-Type": "application/json",
                **{key.replace("_", "-"): own for key, own in headers.items()},
            }
            connection.request("POST" if body else "GET", path, body, headers)
            return connection.getresponse().status

        for foreign in ({"Host": "other.example"}, {"Origin": "http://127.0.0.1:1"}, {"Sec_Fetch_Site": "same-site"}):
            assert status("/points/1", **foreign) == status("/answer", 1, **foreign) == 403
        assert [status("/answer", 1, Content_Type="text/plain"), status("/answer", 7), status("/state/99")] == [
            403,
            400,
            400,
        ]
        assert server.server_address[0] == "127.0.0.1" and answers(run)[0] == {None}
        assert status("/points/1") == status("/answer", 1) == 200 and answers(run)[0] == {1}
        server.shutdown()


def test_a_formula_stays_text_and_an_unpadded_scan_is_found(run, tmp_path):
    assert command("export", run, "--output", tmp_path / "out") == 0
    table = rows(path := tmp_path / "out" / "requests.csv")
    write_rows(path, [row | {"scan": int(row["scan"]), "label": CLASSES[1]} for row in table])
    assert command("import", run, "--input", path) == command("export", run, "--output", path.parent, "--all") == 0
    assert {row["label"] for row in rows(path)} == {f"'{CLASSES[1]}"}
    assert command("import", run, "--input", path) == 0 and answers(run) == [{1}] * 6
