"""The labelling page in real Chromium, on a user's own unlabelled scans. The trainer is left out: see test_live.py."""

import json
import shutil
from urllib.error import HTTPError
from urllib.parse import urlsplit

import downloads
import numpy as np
import pytest
from helpers import fit, rows
from labeller import Labeller, served
from people import HUMAN, command, stored, write_rows
from pypcd4 import PointCloud

from select_lightning.io.live_files import PREDICTED, LiveFiles
from select_lightning.labels.answers.store import AnswerStore

CLASSES = ["ground", '=1+1<img src=x onerror="window.hit=1">', "wall"]
IDLE = "body[aria-busy=false]"


def start_run(folder, classes=CLASSES):
    (folder / "scans").mkdir(parents=True)
    for name in ("007", "008"):
        xyz, part = downloads.cloud(name, 6000)
        PointCloud.from_xyzi_points(np.column_stack([xyz, part])).save(folder / "scans" / f"{name}.pcd")
    (folder / "scans" / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 3 0 1 0 0 0 0 1 0\n")
    dataset = {"class_path": "Custom", "init_args": {"classes": classes, "poses": "poses.txt"}}
    assert fit(folder / "scans", folder / "run", HUMAN, preset=json.dumps({"data": {"dataset": dataset}})) == 0
    return folder / "run"


@pytest.fixture
def run(tmp_path):
    return start_run(tmp_path)


@pytest.fixture
def address(run):
    with served(run, "--no_training") as (address, _):
        yield address


@pytest.fixture
def open_tab(browser):
    """Every tab must end without an error, without having run a user's text, and without having asked another host."""
    pages, problems = [], []

    def opened(address, width=900, height=500):
        pages.append(page := browser.new_page(viewport={"width": width, "height": height}))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith((address.split("?")[0], "data:")) or problems.append(sent))
        page.emulate_media(reduced_motion="reduce")
        page.goto(address)
        page.wait_for_selector(f"{IDLE} #question:has-text('Question')")
        return page

    yield opened
    for page in pages:
        assert page.evaluate("window.hit") is None
        page.close()
    assert not problems


def answers(run):
    store = AnswerStore.of_run(run)
    return [{None if label == -2 else label for label in request.labels.tolist()} for request in store.requests()]


def press(page, *keys):
    """Returns the question that is then on screen."""
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector(IDLE)
    return int(page.get_attribute("#question", "data-request") or 0)


def draw(page, tool, *corners):
    """The corners are shares of the view's width and height. Returns the points that are then selected."""
    page.check(f"#tools [value={tool}]")
    box = page.locator("#overlay").bounding_box()
    for step, (x, y) in enumerate(corners):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        page.mouse.down() if step == 0 else None
    page.mouse.up()
    return int(
        page.wait_for_selector(f"{IDLE} #question:has-text('selected')").inner_text().split()[0].replace(",", "")
    )


def lose_replies(page, route):
    """Until the list that is returned is emptied, calls arrive and their replies do not."""
    losing = [True]

    def handle(call):
        reply = call.fetch()
        call.abort() if losing else call.fulfill(response=reply)

    page.route(f"**/api/{route}", handle)
    return losing


def test_two_tabs_get_different_questions_and_undo_only_their_own(run, address, open_tab):
    one, other = open_tab(address), open_tab(address)
    assert CLASSES[1] in one.inner_text("#classes") and (press(one), press(other)) == (1, 2)
    assert press(one, "Enter") == 1  # there is no guess to confirm
    assert (press(one, "1"), press(other, "3"), press(one, "x"), press(other, "2")) == (3, 4, 5, 6)
    assert answers(run) == [{0}, {2}, {-1}, {1}, {None}, {None}]

    other.click("#review")
    other.click("#answers button:has-text('1: ground')")
    other.wait_for_selector(f"{IDLE} #question:has-text('Answered: ground')")
    assert press(other, "1", "z") == 1 and answers(run)[0] == {0}
    assert press(other, "z", "z", "z") == 2 and "nothing of yours" in other.inner_text("#message")
    assert answers(run)[:4] == [{0}, {None}, {-1}, {None}]
    one.reload()
    one.wait_for_selector(f"{IDLE} #question:has-text('Question')")
    assert press(one, "z") == 3 and answers(run)[2] == {None}


def test_an_answer_given_meanwhile_is_kept_and_enter_never_replaces_one(run, address, open_tab):
    for scan in ("007", "008"):
        LiveFiles(run).save("predicted", scan, np.full(6000, np.array((2, 200), PREDICTED)))
    page, store = open_tab(address), AnswerStore.of_run(run)
    assert "Is this wall?" in page.inner_text("#question")
    assert press(page, "1", "ArrowLeft", "Enter") == 1 and press(page, " ", "Enter") == 3
    store.answer(3, nothing := store.request(3).labels, 0 * nothing, "someone")
    assert press(page, "2") == 3 and "Someone else" in page.inner_text("#message")
    assert answers(run)[:3] == [{0}, {2}, {0}]


def test_a_split_holds_when_a_reply_is_lost_and_the_key_is_repeated(run, address, open_tab):
    page, store = open_tab(address), AnswerStore.of_run(run)
    left = draw(page, "split", (0.01, 0.2), (0.5, 0.2), (0.5, 0.99), (0.01, 0.99))
    assert press(page, "1") == 1 and 0 < left < len(store.request(1).points)
    losing = lose_replies(page, "answer")
    page.keyboard.press("3")
    page.wait_for_selector("#message:has-text('not confirmed')")
    page.keyboard.press("3")
    losing.clear()
    page.wait_for_selector(IDLE)
    assert press(page) == 2 and page.is_hidden("#message")
    assert (store.request(1).labels == 0).sum() == left and answers(run)[:2] == [{0, 2}, {None}]
    assert press(page, "z") == 1 and answers(run)[0] == {0, None}  # it was stored once


def test_a_stall_shows_a_sign_and_then_an_error_and_no_key_is_dropped(run, address, open_tab):
    page, stalled = open_tab(address), []
    page.route("**/api/answer", lambda call: call.continue_() if stalled else stalled.append(call))
    for key in "1z":
        page.keyboard.press(key)
    page.wait_for_selector("#message:has-text('Waiting')")
    page.wait_for_selector("#message:has-text('does not answer')", timeout=15_000)
    page.wait_for_selector(IDLE)
    assert press(page) == 1 and answers(run)[0] == {None} and AnswerStore.of_run(run).version() == "1-0.0"


def test_a_tab_outlives_a_kill_and_another_run_refuses_it(run, open_tab, tmp_path):
    copy = tmp_path / "copy"
    with served(run, "--no_training") as (address, _):
        page, port = open_tab(address), urlsplit(address).port
        assert press(page, "1") == 2
    shutil.copytree(run, copy)
    page.keyboard.press("2")
    page.wait_for_selector("#message:has-text('not confirmed')")
    with served(run, "--no_training", port=port):
        page.wait_for_selector(IDLE)
    with served(copy, "--no_training", port=port):
        assert press(page, "3") == 3 and "not one of this run" in page.inner_text("#message")
    assert answers(run)[:3] == [{0}, {1}, {None}] and answers(copy)[:3] == [{0}, {None}, {None}]


def test_25_long_classes_fit_a_laptop_and_can_be_found_added_and_renamed(open_tab, tmp_path):
    names = [f"a rather long name for the kind of thing with the number {number}" for number in range(25)]
    with served(run := start_run(tmp_path, names), "--no_training") as (address, _):
        page = open_tab(address, 1366, 660)  # what a browser leaves of 768
        hidden_controls = """[...document.querySelectorAll("button, select, input")].filter((control) => {
          const { x, y, width, height } = control.getBoundingClientRect();
          return width && !control.contains(document.elementFromPoint(x + width / 2, y + height - 2));
        }).length"""
        assert page.locator(".give").count() == 25 and page.evaluate(hidden_controls) == 0
        assert press(page, "/", *"ber 24", "Enter") == 2 and answers(run)[0] == {24}
        page.fill("#search", "Zaun")
        page.click("#add")
        page.click(".give:has-text('Zaun'):not(#add)")
        page.once("dialog", lambda dialog: dialog.accept("fence"))
        page.click("[title='Rename Zaun']")
        page.wait_for_selector(f"{IDLE} .give:has-text('fence')")
    assert set(stored(run).values()) == {names[24], "fence"}
    assert command("fit", "--config", run / "config.yaml", "--ckpt_path=last") == 0


def test_volunteered_labels_and_what_is_drawn(run, address, open_tab):
    page = open_tab(address)
    scan, whole = page.input_value("#scan"), [(0.01, 0.2), (0.99, 0.2), (0.7, 0.99), (0.01, 0.99)]
    LiveFiles(run).save("units", scan, np.arange(6000, dtype=np.int32) // 50)
    assert draw(page, "click", (0.5, 0.5)) == 50 and press(page, "2") and len(stored(run)) == 50
    brushed = draw(page, "brush", (0.4, 0.5), (0.6, 0.5))
    lassoed = press(page, "Escape") and draw(page, "lasso", *whole)
    assert 0 < brushed < lassoed and press(page, "3")
    assert list(stored(run).values()).count("wall") == lassoed
    assert press(page, "z") and len(stored(run)) == 50

    def picture():
        page.wait_for_timeout(900)
        return page.locator("#overlay").screenshot()

    pictures = {picture()}
    for change in (
        lambda: page.select_option("#colour", "answers"),
        lambda: page.locator("#classes input").nth(1).click(),
        lambda: page.check("#stack"),
    ):
        change()
        pictures.add(picture())
    assert len(pictures) == 4


def test_without_the_token_nothing_is_read_or_changed(run, address):
    person, stranger = Labeller(address, run), Labeller(address[:-1] + "z", run)
    size = len(person.store.request(1).points)
    answer = {"tab": "a", "action": "a", "request": 1, "seen": [-2] * size, "label": 2, "name": "wall", "skipped": []}
    for caller, route, fields, status in [
        (stranger, "points", {"scan": "007", "block": 0, "count": 9}, 403),
        (stranger, "answer", answer, 403),
        (person, "answer", answer | {"name": "ground"}, 409),
        (person, "answer", answer | {"request": 99}, 400),
        (person, "name_class", {"name": "Wall", "label": 0}, 409),
    ]:
        with pytest.raises(HTTPError) as refusal:
            caller.call(route, **fields)
        assert refusal.value.code == status
    assert urlsplit(address).hostname == "127.0.0.1" and answers(run)[0] == {None}
    assert (run / ".live" / "secret").stat().st_mode & 0o077 == 0
    assert person.call("answer", **answer)["saved"] and answers(run)[0] == {2}


def test_a_formula_stays_text_and_an_unpadded_scan_is_found(run, tmp_path):
    assert command("export", run, "--output", tmp_path / "out") == 0
    table = rows(path := tmp_path / "out" / "requests.csv")
    write_rows(path, [row | {"scan": int(row["scan"]), "label": CLASSES[1]} for row in table])
    assert command("import", run, "--input", path) == command("export", run, "--output", path.parent, "--all") == 0
    assert {row["label"] for row in rows(path)} == {f"'{CLASSES[1]}"}
    assert command("import", run, "--input", path) == 0 and answers(run) == [{1}] * 6
