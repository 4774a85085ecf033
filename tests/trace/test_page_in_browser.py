"""The page of `ascgen trace`, in Chromium. `.ci/browser` runs this file.

The page's script is asked only where things are. What they should say comes from the model's steps.
"""

import itertools
import re

import pytest
from browser_tools import RUNS, chromium, report_of
from cli.calling import ascgen
from support import EXAMPLES
from trace_tools import MARKED_UP_FILE, MARKUP, marked_up_kernel

from ascgen.trace.html import html
from ascgen.trace.steps import StepKind

pytestmark = pytest.mark.optional
both_examples = pytest.mark.parametrize("example", ["layered_moe", "dispatch"])

# Scrolls to a lane, and gives the place in the window of the bar that starts or ends nearest to a time.
PLACE = """([[rank, core, name], field, time, share, span]) => {
  const row = view.rows.find(({ lane }) => lane?.rank === rank && lane.core === core && lane.name === name);
  const bar = largest(row.lane.tracks.flat(), (each) => -Math.abs(each[field] - time));
  const at = bar.start + share * (bar.end - bar.start);
  scroller.scrollTop = row.top - 100;
  moveTo(at - span / 2, span);
  const box = canvas.getBoundingClientRect();
  return new Promise((done) => requestAnimationFrame(() => done([box.x + xOf(at), box.y + yOf(bar)])));
}"""
# The same for the first bar with a name, in a lane with a name or on the critical path.
FIRST = """([lane, name]) => {
  const bars = lane ? lanes.find((each) => each.name === lane).tracks[0] : path;
  const bar = bars.find((each) => each.label.name === name), box = canvas.getBoundingClientRect();
  return [box.x + xOf((bar.start + bar.end) / 2), box.y + (lane ? yOf(bar) : AXIS + ROW / 2)];
}"""
SHOWN = "view.rows.filter((row) => row.lane).map(({ lane }) => [lane.rank, lane.core])"
ORIGIN = "[canvas.getBoundingClientRect().x, canvas.getBoundingClientRect().y]"
IS_IN_VIEW = """() => {
  const bar = view.selected, y = yOf(bar), top = canvas.getBoundingClientRect().y;
  return y !== null && top + y > 0 && top + y < innerHeight && bar.start >= view.from && bar.end <= untilTime();
}"""
# The boxes of the labels of bars in one drawing, and the arrows.
LABELS = """() => {
  const boxes = [], fillText = pen.fillText;
  pen.fillText = (text, x, y) => {
    const isTag = arrows.tags.some((tag) => tag.text === text);
    if (x > GUTTER && y > HEAD && !isTag) boxes.push([x, y - 5, x + pen.measureText(text).width, y + 5]);
  };
  draw();
  pen.fillText = fillText;
  return [boxes, arrows.lines.map(({ x0, y0, x1, y1 }) => [x0, y0, x1, y1])];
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
MTE3, PATH, MARKED = "#c9741c", "#d6204b", "#ffd21f"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    """Opens one of `RUNS`, or the page of a command. It must log nothing, and load nothing else."""
    page, events = browser.new_page(viewport={"width": 1280, "height": 900}), []
    for kind in "pageerror", "console":
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))
    out = tmp_path / "trace.html"

    def open_page(example, *words):
        if example in RUNS:
            out.write_bytes(html(report_of(example)))
        else:
            result = ascgen("trace", example, *words, "-o", out)
            assert result.status == 0, result.err
        page.goto(out.as_uri())
        return page

    yield open_page
    page.close()
    assert events == [out.as_uri()]


@pytest.fixture
def ring(opened):
    return opened(EXAMPLES / "ring.py", "ranks=3", "n=1000")


def choose(page, ranks="", cores=""):
    for field, text in ("#ranks", ranks), ("#cores", cores):
        page.click(field, click_count=3)
        page.keyboard.press("Backspace")
        page.keyboard.type(text)


def place(page, step, field, share, span=20_000):
    """Of the bar whose `field` is that of the step. A stall ends where its step starts."""
    time = getattr(step, field)
    return page.evaluate(PLACE, [list(step.lane.key), field, time, share, span])


def words_for(example, step):
    """What the page has to say of a step: its lane, and its line with the source."""
    (rank, core, name), loc = step.lane.key, step.statement.loc
    lane = f"rank {rank} {name}" if core is None else f"rank {rank} core {core} {name}"
    return lane, f"{loc.file}:{loc.line}  {report_of(example).source(loc)}"


def tells_of(page, part, example, step):
    """Whether the tip or the strip is about this step."""
    head, source = page.locator(f"{part} p").all_inner_texts()[:2]
    lane, line = words_for(example, step)
    return lane in head and source == line


def times_in(text):
    return [1000 * float(each) for each in re.findall(r"([\d.]+) \u00b5s", text)]


def arrows_between_ranks(example):
    arrows = report_of(example).timeline.arrows()
    return [(a, b) for a, b in arrows if a.lane.key.rank != b.lane.key.rank]


def longest_stall_between_ranks(example):
    """The write and the wait."""
    return max(
        arrows_between_ranks(example),
        key=lambda arrow: arrow[1].start - arrow[1].ready[0].end,
    )


@pytest.mark.parametrize("example", ["layered_moe", "layered_moe_hccl"])
def test_the_tail_of_an_arrow_from_an_rdma_lane_names_the_write(opened, example):
    page = opened(example)
    arrows = report_of(example).timeline.arrows()
    tails = {source: None for source, _ in arrows if source.lane.key.core is None}
    assert len(tails) >= 30
    for arrival in tails:
        page.mouse.move(*place(page, arrival, "end", 1))
        assert tells_of(page, "#tip", example, arrival)
        tip = page.inner_text("#tip")
        assert "Other end: " in tip
        assert tip.startswith("acknowledgement") == (arrival.kind is StepKind.SET)


@pytest.mark.parametrize(
    "example, pipe",
    [("layered_moe_hccl", "RDMA"), ("layered_moe", "MTE3"), ("dispatch", "MTE3")],
)
def test_a_transfer_that_others_follow_is_timed_from_issue_to_arrival(
    opened, example, pipe
):
    page, found = opened(example), []
    choose(page)
    for key, bars in report_of(example).timeline.lanes.items():
        if key.name.startswith(pipe):
            steps = bars[0].steps[0].lane.steps if bars else []
            moves = [pair for pair in itertools.pairwise(steps) if pair[0].channel]
            found += [a for a, b in itertools.pairwise(moves) if b[0].start < a[1].end]
    assert len(found) >= 8
    for work, arrival in found[:: len(found) // 8]:
        assert arrival.kind is StepKind.LATENCY
        issue = work.source.start if work.source else work.ready[0].end
        # Near its end, which the next transfer has long begun to overlap.
        span = 2 * (arrival.end - work.start)
        page.mouse.move(*place(page, work, "start", 0.9, span))
        assert tells_of(page, "#tip", example, work)
        whole, parts = page.locator("#tip p").all_inner_texts()[2:4]
        assert whole.startswith("Issue to arrival")
        expected = arrival.end - issue, issue, arrival.end
        assert times_in(whole) == pytest.approx(expected, abs=6)
        assert re.search(r"moving bytes .* \+ latency ", parts)
        assert ("posting" in parts) == (pipe == "RDMA")
        assert sum(times_in(parts)) == pytest.approx(expected[0], abs=12)
        assert times_in(parts)[-1] == pytest.approx(arrival.duration, abs=6)


def test_a_lane_with_many_transfers_at_once_can_be_opened(opened):
    page = opened("layered_moe")
    choose(page, "0")
    row = "view.rows.find((row) => row.lane && canOpen(row.lane))"
    page.evaluate(f"scroller.scrollTop = {row}.top - 50; draw()")
    (x, y), top = page.evaluate(ORIGIN), page.evaluate(f"{row}.y")
    heights = [page.evaluate(f"{row}.pitch")]
    for _ in range(2):
        page.mouse.click(x + 140, y + top + 20)
        heights.append(page.evaluate(f"{row}.pitch"))
    assert heights[0] == heights[2] < heights[1] == 14


@both_examples
def test_with_one_rank_each_arrow_to_another_names_its_other_end(opened, example):
    page = opened(example)
    choose(page, "1")
    expected = {
        (tuple(near.lane.key), far.lane.key.rank)
        for arrow in arrows_between_ranks(example)
        for near, far in (arrow, arrow[::-1])
        if near.lane.key.rank == 1
    }
    tags = """arrows.tags.map(({ text, ends }) => [text, ends.map(
      ({ bar: { lane }, other }) => [[lane.rank, lane.core, lane.name], other.lane.rank])])"""
    found = set()
    for top in range(0, page.evaluate("scroller.scrollHeight"), 200):
        page.evaluate(f"scroller.scrollTop = {top}; draw()")
        for text, ends in page.evaluate(tags):
            found |= {(tuple(lane), rank) for lane, rank in ends if rank != 1}
            ranks = sorted({rank for _, rank in ends})
            named = f"{len(ranks)} ranks" if ranks[2:] else ", ".join(map(str, ranks))
            assert ranks == [1] or text.endswith(named)
    assert found == expected and expected


@both_examples
def test_a_tag_leads_to_the_hidden_end_of_its_arrow(opened, example):
    page, (write, wait) = opened(example), longest_stall_between_ranks(example)
    choose(page, str(wait.lane.key.rank))
    x, y = place(page, wait, "end", 1, span=20)
    tag = page.evaluate(
        "(y) => arrows.tags.find((tag) => tag.y > y).y", y - page.evaluate(ORIGIN)[1]
    )
    page.mouse.move(x + 10, y := page.evaluate(ORIGIN)[1] + tag + 6)
    assert (
        f"From {write.statement.name} {words_for(example, write)[0]}"
        in page.inner_text("#tip")
    )
    page.mouse.click(x + 10, y)
    assert tells_of(page, "#detail", example, write) and page.evaluate(IS_IN_VIEW)
    page.click("#followed")
    assert {rank for rank, _ in page.evaluate(SHOWN)} == {wait.lane.key.rank}


@both_examples
def test_a_wait_leads_to_what_ended_it_and_back(opened, example):
    page, (write, wait) = opened(example), longest_stall_between_ranks(example)
    choose(page, str(wait.lane.key.rank))
    page.mouse.click(*place(page, wait, "end", 0.9, span=4000))
    assert tells_of(page, "#detail", example, wait)
    ended_by = page.locator("#chain button").first
    assert "Ended by" in ended_by.inner_text()
    assert words_for(example, write)[0] in ended_by.inner_text()
    # Both ends are on the screen at once, though one is on a hidden rank.
    ends = "arrows.lines.filter((line) => line.bold).map(({ source: { lane } }) => [lane.rank, lane.core, lane.name])"
    assert list(write.lane.key) in page.evaluate(ends)

    where = "[view.from, view.span, scroller.scrollTop, view.rows.length]"
    at_first = page.evaluate(where)
    ended_by.click()
    assert tells_of(page, "#detail", example, write) and page.evaluate(IS_IN_VIEW)
    page.keyboard.press("b")
    assert tells_of(page, "#detail", example, wait)
    assert page.evaluate(where) == at_first
    for key, step in ("q", write), ("e", wait):
        page.keyboard.press(key)
        assert tells_of(page, "#detail", example, step) and page.evaluate(IS_IN_VIEW)


def test_going_back_from_the_end_walks_the_critical_path(opened):
    page, run = opened("dispatch"), report_of("dispatch").timeline
    last = next(step for step in run.path[::-1] if step.kind is not StepKind.SCALAR)
    page.evaluate("(end) => goTo(path.find((step) => step.end > end - 0.1))", last.end)
    visited = set()
    while page.get_by_role("button", name=re.compile("^Q")).count():
        page.keyboard.press("q")
        assert page.evaluate(IS_IN_VIEW)
        visited.add(page.evaluate("placeOf(view.selected.lane)"))
    assert page.inner_text("#detail").startswith("launch dispatch")
    assert {
        words_for("dispatch", s)[0] for s in run.path if s.end <= last.start
    } <= visited


@both_examples
def test_a_click_on_an_arrow_goes_to_its_farther_end(opened, example):
    page = opened(example)
    choose(page, "0")
    page.evaluate("moveTo(0, data.time / 2)")
    # The longest arrow that has no other near it.
    lines = """arrows.lines.filter((line) => line.x0 > GUTTER && arrows.lines.every(
      (other) => other === line || Math.abs(other.x1 - line.x1) > 6 || Math.abs(other.y1 - line.y1) > 150))"""
    line = f"largest({lines}, (line) => Math.abs(line.y1 - line.y0))"
    x0, y0, x1, y1, tail, head = page.evaluate(
        f"(({{ x0, y0, x1, y1, source, target }}) => [x0, y0, x1, y1, placeOf(source.lane), placeOf(target.lane)])({line})"
    )
    left, top = page.evaluate(ORIGIN)
    page.mouse.click(left + 0.65 * x0 + 0.35 * x1, top + 0.65 * y0 + 0.35 * y1)
    assert head != tail and head in page.inner_text("#detail p")
    page.keyboard.press("b")
    assert tail in page.inner_text("#detail p")


def test_any_ranks_and_cores_can_be_chosen(opened):
    page = opened("layered_moe")

    def cores_shown():
        return {(rank, core) for rank, core in page.evaluate(SHOWN) if core is not None}

    assert cores_shown() == {(rank, 0) for rank in range(16)}
    choose(page, "5", "2")
    assert cores_shown() == {(5, 2)}
    choose(page, "0, 8")
    assert cores_shown() == set(itertools.product((0, 8), range(3)))
    choose(page, "3 14-", "0-1")
    assert cores_shown() == set(itertools.product((3, 14, 15), (0, 1)))
    page.check("#only-path")
    path = {step.lane.key[:2] for step in report_of("layered_moe").timeline.path}
    assert cores_shown() == {(rank, core) for rank, core in path if core is not None}


@pytest.mark.parametrize(
    "text, message",
    [
        ("1,3", "There is no rank 3: the last is 2."),
        ("1,?", "Write ranks as in 0, 4-7."),
    ],
)
def test_a_mistake_in_the_choice_is_named(ring, text, message):
    choose(ring, text)
    assert ring.inner_text("#mistake") == message
    assert {rank for rank, _ in ring.evaluate(SHOWN)} == {1}


@both_examples
def test_the_keys_work_whatever_has_the_focus(opened, example):
    page = opened(example)
    page.select_option("#arrows", "none")  # A would choose "all"
    settings = "[...document.querySelectorAll('#tools input, #tools select')].map((each) => [each.value, each.checked])"
    before = page.evaluate(settings)
    controls = page.locator(
        "#tools :is(button, input, select), tr.line >> visible=true"
    )
    for control in controls.all()[:9]:
        page.click("#fit")
        whole = page.evaluate("view.span")
        control.focus()
        page.keyboard.press("w")
        start, span = page.evaluate("[view.from, view.span]")
        assert span == pytest.approx(whole / 1.5)
        page.keyboard.press("a")
        assert page.evaluate("view.from") < start
        assert page.evaluate(settings) == before


def test_the_keys_work_after_the_mouse_has_used_a_menu(ring):
    ring.click("#arrows")
    for key in "End", "Enter", "w", "a", "a":
        ring.keyboard.press(key)
    assert ring.input_value("#arrows") == "none"
    assert ring.evaluate("[view.from, view.span < data.time]") == [0, True]


@both_examples
def test_a_row_of_a_table_shows_its_bars_with_its_line_and_text(opened, example):
    page = opened(example)
    rows = page.locator("tr.line").all()
    assert len(rows) == 24
    for row in rows:
        _, _, pipe, line, text = row.locator("td").all_inner_texts()
        row.click()
        page.mouse.move(640, 400)  # over other bars
        head, source = page.locator("#detail p").all_inner_texts()[:2]
        assert source == f"{line}  {text}" and f" {pipe}" in head
        assert page.evaluate(IS_IN_VIEW) and page.evaluate(PIXELS, MARKED) > 5
        assert page.locator("tr.chosen").all_inner_texts() == [row.inner_text()]


def test_the_bars_of_a_row_can_be_visited_in_turn(opened):
    page, run = opened("dispatch"), report_of("dispatch").timeline
    loc, pipe, _ = run.path_lines()[0]
    steps = [s for s in run.path if (s.statement.loc, s.lane.key.name) == (loc, pipe)]
    page.click("#path-lines tr.line")
    ends = []
    for _ in steps:
        page.keyboard.press("n")
        assert page.evaluate(IS_IN_VIEW)
        ends.append(page.evaluate("selection.step.end"))
    assert sorted(ends) == pytest.approx([step.end for step in steps], abs=0.1)


def test_the_critical_path_has_the_first_table(ring):
    assert ring.inner_text("main h2") == "Lines on the critical path"


def test_times_have_enough_digits_for_the_zoom(opened):
    page, (_, wait) = opened("layered_moe"), longest_stall_between_ranks("layered_moe")
    choose(page)
    page.mouse.click(*place(page, wait, "end", 0.9, span=4000))
    for _ in range(16):
        page.keyboard.press("w")
        pixel = page.evaluate("view.span") / 1000
        end = times_in(page.inner_text("#detail"))[-1]
        assert end == pytest.approx(wait.start, abs=max(pixel, 0.051))
        texts = [text for _, text in page.evaluate("ticks()")]
        assert len(set(texts)) == len(texts) > 3


@both_examples
def test_no_arrow_crosses_a_label(opened, example):
    page = opened(example)
    choose(page, "0")
    page.select_option("#arrows", "all")
    labels = 0
    for key in "xwwddwaa":
        page.keyboard.press(key)
        boxes, lines = page.evaluate(LABELS)
        labels += len(boxes) * bool(lines)
        for (x0, y0, x1, y1), part in itertools.product(lines, range(101)):
            x, y = x0 + (x1 - x0) * part / 100, y0 + (y1 - y0) * part / 100
            assert not [b for b in boxes if b[0] < x < b[2] and b[1] < y < b[3]]
    assert labels > 40


@both_examples
def test_the_legend_has_each_kind_of_lane_and_mark(opened, example):
    legend = opened(example).inner_text("#legend")
    lanes = report_of(example).timeline.lanes
    kinds = {key.name.split()[0] for key, bars in lanes.items() if bars}
    others = "stall", "latency", "critical path", "marked", "selected", "out of view"
    assert not [each for each in (*kinds, *others) if each not in legend]


def test_arrows_that_are_left_out_are_counted(opened):
    page = opened("layered_moe")
    page.set_viewport_size({"width": 1280, "height": 4000})
    page.wait_for_function("() => view.height > 3000")
    page.select_option("#arrows", "all")
    assert re.fullmatch(
        r"Zoom in to see [\d,]+ more arrows.", page.inner_text("#left-out")
    )
    for _ in range(10):
        page.keyboard.press("w")
    assert not page.inner_text("#left-out")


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
    ring.select_option("#arrows", "none")
    point = ring.evaluate(FIRST, ["MTE3", "copy"])
    ring.mouse.move(*point)
    tip = ring.inner_text("#tip")
    assert "rank 0 core 0 MTE3" in tip and "4 kB to rank 1" in tip
    assert "ring.py:" in tip and "asc.copy(INBOX.at(right)" in tip
    before = ring.evaluate(PIXELS, MTE3)
    assert before and not ring.evaluate(PIXELS, MARKED)
    ring.mouse.click(*point)
    assert ring.evaluate(PIXELS, MARKED) and ring.evaluate(PIXELS, MTE3) < before
    assert "INBOX.at(right)" in ring.inner_text("tr.chosen")
    ring.keyboard.press("Escape")
    assert not ring.evaluate(PIXELS, MARKED) and not ring.locator("tr.chosen").count()


def test_the_critical_path_has_a_lane_that_names_each_core(ring):
    ring.mouse.move(*ring.evaluate(FIRST, [None, "copy"]))
    tip = ring.inner_text("#tip")
    assert "core 0 MTE2" in tip and "asc.copy(row, x" in tip
    underlined = ring.evaluate(PIXELS, PATH)
    ring.uncheck("#path")
    assert 0 < ring.evaluate(PIXELS, PATH) < underlined


def test_arrows_can_be_hidden(ring):
    picture = ring.locator("#canvas").screenshot()
    ring.select_option("#arrows", "none")
    assert ring.locator("#canvas").screenshot() != picture
    assert ring.evaluate("arrows.lines.length + arrows.tags.length") == 0


def test_zooming_and_moving(ring):
    whole = ring.evaluate("view.span")
    ring.click("#zoom-in")
    assert ring.evaluate("view.span") == pytest.approx(whole / 2)
    ring.keyboard.press("d")
    assert ring.evaluate("view.from") == pytest.approx(0.35 * whole)
    ring.mouse.move(600, 300)
    ring.mouse.down()
    ring.mouse.move(800, 300)
    ring.mouse.up()
    assert ring.evaluate("view.from") < 0.3 * whole
    assert ring.evaluate("view.selected") is None
    ring.click("#fit")
    assert ring.evaluate("[view.from, view.span]") == [0, whole]
    ring.mouse.dblclick(*ring.evaluate(FIRST, ["MTE3", "copy"]))
    assert ring.evaluate("view.span") < whole / 2


def test_the_traffic_tells_rdma_apart(opened):
    cell = opened("layered_moe").get_by_title("rank 0 to rank 8:")
    assert "by RDMA" in cell.get_attribute("title")


def test_a_narrow_window_needs_no_scrolling_sideways(ring):
    ring.set_viewport_size({"width": 420, "height": 700})
    ring.wait_for_function("() => view.width < 420")
    ring.click("#stalls tr.line")
    assert ring.evaluate("document.documentElement.scrollWidth") <= 420


def test_user_text_stays_text(opened, tmp_path):
    page = opened(marked_up_kernel(tmp_path))
    point = page.evaluate(FIRST, ["MTE2", "copy"])
    page.mouse.click(*point)
    page.mouse.move(point[0] + 1, point[1])
    for part in "#title", "#tip", "#detail", "#path-lines":
        assert MARKUP in page.text_content(part)
    assert f"{MARKED_UP_FILE}:6" in page.text_content("#detail")
    page.keyboard.press("e")
    assert MARKUP in page.text_content("#chain") and MARKUP in page.title()
    assert page.locator("img, b").count() == 0


def test_a_cube_core_is_shown_with_its_vector_cores_and_leads_to_them(opened):
    page = opened("matmul_all_reduce")
    choose(page, "0", "3")
    owners = "[...new Set(view.rows.filter((row) => row.lane?.core != null).map(({ lane }) => placeOf({ ...lane, name: '' })))]"
    assert page.evaluate(owners) == ["rank 0 cube core 1 ", "rank 0 core 3 "]
    choose(page)
    page.locator("#stalls tr.line", has_text="made.wait()").first.click()
    assert "cube core" in page.inner_text("#chain") and "FIX" in page.inner_text(
        "#chain"
    )
    page.locator("#path-lines tr.line", has_text="cube MTE2").first.click()
    assert page.evaluate("[view.selected.lane.kind, view.selected.lane.name]") == [
        "cube",
        "MTE2",
    ]
