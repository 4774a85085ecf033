// Paints the timeline. What the pointer is on has its own layer, so pointing repaints little.

const COLOURS = {
  S: "#6f7b8f", V: "#2f9560", MTE2: "#3b76c4", MTE3: "#c9741c", RDMA: "#8a56c2",
  MTE1: "#2a8f9e", M: "#2f9560", FIX: "#c9741c",
  launch: "#3f8791", sync_cores: "#3f8791", region: "#e9dfc8", helper: "#e9dfc8",
};
const SPARE_COLOURS = ["#a0527a", "#6b7f2a", "#8a6d4b", "#2a7f9e"];
const STALL = "#e4e8ee", PATH = "#d6204b", INK = "#1c2430", MARKED = "#ffd21f", BOLD = "#0b3fe0", SHADE = "#f6f8fa";
const LATENCY = 0.4, REPLY = 0.17; // how opaque the latency of a transfer is, and its acknowledgement
const FONT = "11px system-ui, sans-serif";
const pen = canvas.getContext("2d"), pointerPen = byId("pointed").getContext("2d");

[...new Set(lanes.map((lane) => lane.pipe))].filter((pipe) => !Object.hasOwn(COLOURS, pipe)).forEach((pipe, i) => {
  COLOURS[pipe] = SPARE_COLOURS[i % SPARE_COLOURS.length];
});

const widths = new Map();
function textWidth(text) {
  if (!widths.has(text)) widths.set(text, pen.measureText(text).width);
  return widths.get(text);
}

function fill(colour, ...box) {
  pen.fillStyle = colour;
  pen.fillRect(...box);
}

const leftOf = (bar) => Math.max(xOf(bar.start), GUTTER);
const rightOf = (bar) => Math.min(xOf(bar.end), view.width);
const isInSpan = (bar) => bar.end >= view.from && bar.start <= untilTime();

// The top and the height of the bars of a track.
function bandOf(row, track) {
  const gap = Math.min(1, row.pitch / 8);
  return [trackTop(row, track) + gap, row.pitch - 2 * gap];
}

const PATH_BAND = [AXIS + 4, ROW - 2];

// Adds the bars that have room for a label to `wide`.
function drawTrack(track, [y, height], colour, wide) {
  // Bars thinner than a pixel are summed, so a column's shade is the share of it that is work.
  const shades = new Map();
  eachBetween(track, view.from, untilTime(), (bar) => {
    const left = leftOf(bar), width = rightOf(bar) - left, stalls = bar.label.kind === "stall";
    if (width < 2) {
      const x = Math.floor(left), share = Math.min(width, x + 1 - left);
      if (!stalls) shades.set(x, (shades.get(x) ?? 0) + share);
      if (!stalls && width > share) shades.set(x + 1, (shades.get(x + 1) ?? 0) + width - share);
      return;
    }
    const painted = width > 4 ? width - 0.6 : width;
    const replies = bar.label.kind === "reply", least = xOf(bar.start) < GUTTER ? 0 : 1.5;
    const solid = bar.parts ? clamp(xOf(bar.end - bar.parts.latency) - left, least, painted) : replies ? 0 : painted;
    fill(stalls ? STALL : colour, left, y, solid, height);
    if (solid < painted) {
      pen.globalAlpha = replies ? REPLY : LATENCY;
      pen.fillRect(left + solid, y, painted - solid, height);
      pen.globalAlpha = 1;
    }
    if (width >= 24 && height >= 11) wide.push({ bar, y, height, solidUntil: stalls || colour === COLOURS.helper ? 0 : left + solid });
  });
  pen.fillStyle = colour;
  for (const [x, share] of shades) {
    pen.globalAlpha = Math.min(1, 0.3 + share);
    pen.fillRect(x, y, 1, height);
  }
  pen.globalAlpha = 1;
}

// Marked bars are wide enough to be seen at any zoom.
function drawMarked(bars, bandFor) {
  let last = null;
  for (const bar of bars ?? []) {
    if (!isInSpan(bar)) continue;
    const left = leftOf(bar), width = rightOf(bar) - left, column = `${bar.track} ${Math.round(left)}`;
    if (width < 2 && column === last) continue;
    last = column;
    const [y, height] = bandFor(bar), sent = bar.parts ? Math.min(xOf(bar.end - bar.parts.latency), view.width) : Infinity;
    fill("#ffeea6", left, y, Math.max(width - 0.6, 2), height);
    fill(MARKED, left, y, Math.max(Math.min(width - 0.6, sent - left), 2), height);
  }
}

function drawRows(rows, wide) {
  for (const row of rows) {
    row.lane.tracks.forEach((track, i) => {
      const band = bandOf(row, i);
      if (band[0] + band[1] > HEAD && band[0] < view.height) drawTrack(track, band, COLOURS[row.lane.pipe], wide);
    });
    drawMarked(view.marked.get(row.lane), (bar) => bandOf(row, bar.track));
  }
  if (!byId("path").checked) return;
  const byLane = new Map(rows.map((row) => [row.lane, row]));
  eachBetween(path, view.from, untilTime(), (step) => {
    const row = byLane.get(step.lane), left = leftOf(step);
    if (row) fill(PATH, left, trackTop(row, step.track + 1) - 2, Math.max(rightOf(step) - left, 0.5), 2);
  });
}

// Each goes to the first place in its bar that no arrow crosses.
function drawLabels(wide) {
  const crossed = new Map();
  for (const { bar, y, height, solidUntil } of wide) {
    const middle = y + height / 2, right = rightOf(bar) - 3, { name, line } = bar.label;
    if (y >= HEAD && yOf(bar) === null) continue;
    if (!crossed.has(y)) crossed.set(y, crossings(middle - 7, middle + 7));
    const isMarked = isMarkedBar(bar), taken = crossed.get(y);
    const placeIn = (x, until, width) => {
      for (const [from, to] of taken) if (from < x + width && to > x) x = to;
      return x + width <= until ? x : null;
    };
    const start = leftOf(bar) + 3, light = isMarked ? 0 : solidUntil;
    const texts = [`${name} :${data.lines[line][0].split(":").pop()}`, name], letters = Math.floor((right - start) / 6.5) - 2;
    if (letters >= 4 && letters < name.length) texts.push(`${name.slice(0, letters)}\u2026`);
    search: for (const text of texts) {
      for (const [from, until, colour] of [[start, Math.min(light - 2, right), "#fff"], [Math.max(start, light + 3), right, "#333d4b"]]) {
        const x = placeIn(from, until, textWidth(text));
        if (x === null) continue;
        pen.fillStyle = colour;
        pen.fillText(text, x, middle + 0.5);
        break search;
      }
    }
  }
}

function drawArrow(context, { x0, y0, x1, y1 }, colour, weight) {
  const angle = Math.atan2(y1 - y0, x1 - x0), head = 4 + 2 * weight;
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: weight });
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.stroke();
  context.beginPath();
  context.arc(x0, y0, 1 + weight * 0.7, 0, 2 * Math.PI);
  context.moveTo(x1, y1);
  for (const side of [-0.45, 0.45]) context.lineTo(x1 - head * Math.cos(angle + side), y1 - head * Math.sin(angle + side));
  context.fill();
}

function drawTags() {
  for (const { ends, text, left, right, y } of arrows.tags) {
    let last = null;
    for (const end of ends) {
      const place = `${Math.round(end.x)} ${end.y}`, [y0, y1] = end.leaves ? [end.y, y + 1] : [y + 1, end.y];
      if (place !== last) drawArrow(pen, { x0: end.x, y0, x1: end.x, y1 }, "#4a5565", 0.8);
      last = place;
    }
    fill("#d5e6e4", left, y + 1, right - left - 1, TAGS - 2);
    pen.fillStyle = INK;
    pen.fillText(text, left + 4, y + TAGS / 2 + 0.5);
  }
}

// A transfer also gets a dotted line back to its issue.
function outline(context, bar, colour, weight) {
  if (yOf(bar) === null) return;
  const [y, height] = bandOf(view.placed.get(bar.lane), bar.track), left = Math.max(xOf(bar.start), -9);
  const width = Math.min(xOf(bar.end), view.width + 9) - left, padX = width < 4 ? 2.5 : 0.5, padY = height < 4 ? 2 : 0.5;
  Object.assign(context, { strokeStyle: colour, lineWidth: weight });
  context.strokeRect(left - padX, y - padY, width + 2 * padX, height + 2 * padY);
  if (!bar.parts) return;
  context.setLineDash([2, 2]);
  context.beginPath();
  context.moveTo(Math.max(xOf(issueOf(bar)), -9), y + height);
  context.lineTo(left, y + height);
  context.stroke();
  context.setLineDash([]);
}

function drawNames(rows) {
  pen.fillStyle = INK;
  for (const row of rows) {
    const { heading, lane } = row, y = row.y + Math.min(ROW, row.height) / 2 + 0.5;
    pen.font = heading ? `bold ${FONT}` : FONT;
    if (heading) pen.fillText(heading, 6, y + 3);
    else if (lane.core === null) pen.fillText(row === view.pinned ? placeOf(lane) : lane.name, 14, y, GUTTER - 18);
    else {
      if (row.opens || row === rows[0]) pen.fillText(`rank ${lane.rank} ${lane.kind || "core"} ${lane.core}`, 14, Math.max(y, HEAD + 8), 104);
      pen.fillText(lane.name, 124, y, GUTTER - 128);
    }
    if (lane && canOpen(lane) && row !== view.pinned) {
      pen.fillText(`${view.opened.has(lane) ? "\u25be" : "\u25b8"} ${lane.tracks.length} at once`, 108, y + TRACK, GUTTER - 112);
    }
  }
  pen.font = FONT;
}

function ticks() {
  const rough = Math.max(110 * pixelTime(), 1), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.max(0, 3 - Math.floor(Math.log10(step) + 1e-9)), found = [];
  for (let i = Math.ceil(view.from / step); i * step <= untilTime(); i++) {
    found.push([Math.round(xOf(i * step)), `${((i * step) / 1000).toFixed(digits)} \u00b5s`]);
  }
  return found;
}

function within(context, left, top, bottom, paint) {
  context.save();
  context.beginPath();
  context.rect(left, top, view.width, bottom - top);
  context.clip();
  paint();
  context.restore();
}

function drawHead(marks, wide) {
  fill("#e8ecf1", 0, 0, view.width, AXIS);
  fill("#cfd6df", 0, HEAD - 1, view.width, 1);
  pen.fillStyle = INK;
  pen.fillText("estimated time", 6, AXIS / 2);
  pen.fillText("critical path", 6, AXIS + 4 + ROW / 2);
  for (const [x, text] of marks) if (x + 3 + textWidth(text) < view.width) pen.fillText(text, x + 3, AXIS / 2);
  drawTrack(path, PATH_BAND, PATH, wide);
  drawMarked(view.marked.get(path), () => PATH_BAND);
}

function drawPinned(wide) {
  const { pinned } = view, top = pinned.y - 5, height = pinned.height + 10;
  fill(BOLD, 0, top, view.width, height);
  fill("#f1f5ff", 0, top + 1, view.width, height - 2);
  drawRows([pinned], wide);
  drawNames([pinned]);
}

function draw() {
  const rows = placeRows(), marks = ticks(), wide = [];
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(pen, { font: FONT, textBaseline: "middle" });
  placeArrows(textWidth);
  fill("#fff", 0, 0, view.width, view.height);
  fill(SHADE, 0, 0, GUTTER, view.height);
  for (const [x] of marks) fill("#eef1f5", x, 0, 1, view.height);
  within(pen, 0, view.top, view.bottom, () => {
    for (const row of rows) if (row.opens && row.lane.core !== null) fill("#e8ecf1", 0, row.y - 4, view.width, 1);
    drawRows(rows.filter((row) => row.lane), wide);
    drawNames(rows);
  });
  drawHead(marks, wide);
  if (view.pinned) drawPinned(wide);
  drawLabels(wide);
  within(pen, GUTTER, HEAD, view.height, () => {
    for (const line of arrows.lines) drawArrow(pen, line, line.bold ? BOLD : "#1c2430a0", line.bold ? 2 : 1);
    if (view.awaited) outline(pen, view.awaited, BOLD, 1);
    if (view.selected) outline(pen, view.selected, BOLD, 2);
  });
  within(pen, GUTTER, view.top, view.bottom, drawTags);
  byId("left-out").replaceChildren(arrows.leftOut ? `Zoom in to see ${counted(arrows.leftOut, "more arrow")}.` : "");
  point(null);
  describeSelection();
}

function drawPointed(found) {
  pointerPen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pointerPen.clearRect(0, 0, view.width, view.height);
  within(pointerPen, GUTTER, HEAD, view.height, () => {
    if (found?.line) drawArrow(pointerPen, found.line, INK, 2);
    for (const bar of found?.bar ? [found.bar] : found?.line ? [found.line.source, found.line.target] : []) {
      outline(pointerPen, bar, INK, 1);
    }
  });
}

function fillLegend() {
  const entry = (text, className, background = "") => {
    const swatch = element("span", `swatch ${className}`);
    swatch.style.background = background;
    byId("legend").append(element("span", "", swatch, text));
  };
  const pipes = Object.keys(COLOURS).filter((pipe) => lanes.some((lane) => lane.pipe === pipe && lane.tracks.length));
  for (const colour of new Set(pipes.map((pipe) => COLOURS[pipe]))) {
    entry(pipes.filter((pipe) => COLOURS[pipe] === colour).join(", "), "", colour);
  }
  entry("moving bytes, then latency", "long", `linear-gradient(90deg, ${COLOURS.MTE3} 50%, ${COLOURS.MTE3}66 50%)`);
  if (labels.some((label) => label.kind === "reply")) entry("acknowledgement", "", `${COLOURS.RDMA}2b`);
  entry("stall", "", STALL);
  entry("critical path", "", PATH);
  entry("marked line", "", MARKED);
  entry("selected", "outlined");
  entry("waited for", "arrow");
  entry("end out of view", "long", "#d5e6e4");
}
