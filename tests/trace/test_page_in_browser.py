"""The page of `ascgen trace`, in Chromium. `.ci/browser` runs this file."""

import os
import shutil

import pytest
from cli.calling import ascgen
from support import EXAMPLES
from trace_tools import MARKED_UP_FILE, MARKUP, marked_up_kernel

pytestmark = pytest.mark.optional
sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright

# The middle of a lane's longest bar that has a name, in the window.
PLACE = """([name, label]) => {
  const row = view.rows.find((each) => each.lane?.name === name), bars = row.lane.bars;
  const starts = [...bars.keys()].filter((i) => i % BAR === 0 && data.labels[bars[i + 2]][0] === label);
  const [i] = starts.sort((a, b) => bars[b + 1] - bars[b] - (bars[a + 1] - bars[a]));
  const box = canvas.getBoundingClientRect();
  return [box.x + xOf((bars[i] + bars[i + 1]) / 2), box.y + AXIS + row.top + ROW / 2];
}"""
PIXELS = """(colour) => {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const wanted = parseInt(colour.slice(1), 16);
  let count = 0;
  for (let i = 0; i < data.length; i += 4) count += (data[i] << 16 | data[i + 1] << 8 | data[i + 2]) === wanted;
  return count;
}"""
MTE3, RDMA, PATH, CHOSEN = "#c9741c", "#8a56c2", "#d6204b", "#ffd21f"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        pytest.skip("needs chromium, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def traced(browser, tmp_path):
    """Opens the page of a run. It must log nothing, and load nothing else."""
    page, events = browser.new_page(viewport={"width": 1280, "height": 900}), []
    for kind in "pageerror", "console":
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))
    out = tmp_path / "trace.html"

    def open_page(*words):
        result = ascgen("trace", *words, "-o", out)
        assert result.status == 0, result.err
        page.goto(out.as_uri())
        return page

    yield open_page
    page.close()
    assert events == [out.as_uri()]


@pytest.fixture
def ring(traced):
    return traced(EXAMPLES / "ring.py", "ranks=3", "n=1000")


def shown(page, name):
    return float(page.get_attribute("#canvas", f"data-{name}"))


def test_the_tables_sum_up_the_run(ring):
    assert ring.inner_text("#time").startswith("Estimated time: ")
    assert ring.locator("#busy tr").count() == 5
    assert "asc.sync(asc.MTE3, asc.S)" in ring.inner_text("#stalls")
    for rank in range(3):
        title = f"rank {rank} to rank {(rank + 1) % 3}: 4000 bytes"
        assert ring.get_by_title(title).inner_text() == "4 kB"
    assert ring.locator(".memory-track span").all_inner_texts() == ["row"]
    assert "link_ns" in ring.inner_text("#costs")


def test_a_bar_shows_its_line_and_a_click_marks_it(ring):
    place = ring.evaluate(PLACE, ["MTE3", "copy"])
    ring.mouse.move(*place)
    detail = ring.inner_text("#detail")
    assert "rank 0 core 0 MTE3" in detail and "4 kB to rank 1" in detail
    assert "ring.py:" in detail and "asc.copy(INBOX.at(right)" in detail
    before = ring.evaluate(PIXELS, MTE3)
    assert before and not ring.evaluate(PIXELS, CHOSEN)
    ring.mouse.click(*place)
    assert ring.evaluate(PIXELS, CHOSEN) and ring.evaluate(PIXELS, MTE3) < before
    assert "INBOX.at(right)" in ring.inner_text("tr.chosen")


def test_the_critical_path_has_a_lane_that_names_each_core(ring):
    ring.mouse.move(*ring.evaluate(PLACE, ["critical path", "signal"]))
    detail = ring.inner_text("#detail")
    assert "core 0 S" in detail and "asc.signal(" in detail
    underlined = ring.evaluate(PIXELS, PATH)
    ring.uncheck("#path")
    assert 0 < ring.evaluate(PIXELS, PATH) < underlined


def test_arrows_can_be_hidden(ring):
    picture = ring.locator("#canvas").screenshot()
    assert shown(ring, "arrows") > 0
    ring.uncheck("#arrows")
    assert ring.locator("#canvas").screenshot() != picture


def test_zooming_and_moving(ring):
    whole = shown(ring, "span")
    ring.click("#zoom-in")
    assert shown(ring, "span") == pytest.approx(whole / 2)
    ring.keyboard.press("d")
    assert shown(ring, "from") == pytest.approx(0.35 * whole)
    ring.mouse.move(600, 300)
    ring.mouse.down()
    ring.mouse.move(800, 300)
    ring.mouse.up()
    assert shown(ring, "from") < 0.3 * whole
    ring.click("#fit")
    assert (shown(ring, "from"), shown(ring, "span")) == (0, whole)
    ring.mouse.dblclick(*ring.evaluate(PLACE, ["MTE3", "copy"]))
    assert shown(ring, "span") < whole / 2


def test_many_ranks_can_be_narrowed_down(traced):
    page = traced(EXAMPLES / "layered_moe.py", "cores=3", "--case", "there_and_back")
    few = shown(page, "lanes")
    assert page.evaluate(PIXELS, RDMA)
    assert "by RDMA" in page.get_by_title("rank 0 to rank 8:").get_attribute("title")
    page.select_option("#show", "all")
    every = shown(page, "lanes")
    page.select_option("#rank", "15")
    assert 0 < shown(page, "lanes") < few < every


def test_a_narrow_window_needs_no_scrolling_sideways(ring):
    ring.set_viewport_size({"width": 420, "height": 700})
    ring.wait_for_function("() => view.width < 420")
    assert ring.evaluate("document.documentElement.scrollWidth") <= 420


def test_user_text_stays_text(traced, tmp_path):
    page = traced(marked_up_kernel(tmp_path))
    page.mouse.move(*page.evaluate(PLACE, ["MTE2", "copy"]))
    for part in "#title", "#detail", "#path-lines":
        assert MARKUP in page.text_content(part)
    assert f"{MARKED_UP_FILE}:6" in page.text_content("#detail")
    assert MARKUP in page.title()
    assert page.locator("img, b").count() == 0
