"use strict";
// Text from the data reaches the page only through append, title and fillText: never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

const COLOURS = { S: "#7a8699", V: "#2f9560", MTE2: "#3b76c4", MTE3: "#c9741c", RDMA: "#8a56c2" };
const STALL = "#e4e8ee", OTHER = "#4f8f99", PATH = "#d6204b", INK = "#1c2430", CHOSEN = "#ffd21f";
const colourOf = (lane) => COLOURS[lane.name.split(" ")[0]] ?? OTHER;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function microseconds(ns, digits = ns < 1e3 ? 3 : ns < 1e4 ? 2 : 1) {
  return `${(ns / 1000).toFixed(digits)} \u00b5s`;
}

function bytes(size) {
  const unit = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, factor]) => size >= factor);
  return unit ? `${Number((size / unit[1]).toPrecision(3))} ${unit[0]}` : `${size} B`;
}

const percent = (share) => `${Math.round(100 * share)}%`;

// The timeline

// A bar is its start, end, label, bytes and peer. One of the critical path has its lane in place of a peer.
const BAR = 5, ARROW = 4;
const PATH_LANE = { rank: null, core: null, name: "critical path", bars: data.path };
const GUTTER = 168, AXIS = 22, ROW = 17, HEADING = 20, MOST_ARROWS = 400, FEW = 3;
const canvas = byId("canvas"), scroller = byId("scroller"), pen = canvas.getContext("2d");
const view = { from: 0, span: 1, rows: [], tops: new Map(), line: null, hover: null, width: 0, height: 0 };

const coreKey = (lane) => `${lane.rank} ${lane.core}`;
const onPath = new Set();
for (let i = 0; i < data.path.length; i += BAR) onPath.add(coreKey(data.lanes[data.path[i + 4]]));

const xOf = (time) => GUTTER + ((time - view.from) / view.span) * (view.width - GUTTER);
const timeAt = (x) => view.from + ((x - GUTTER) / (view.width - GUTTER)) * view.span;

// The first of the bars, which are in order of time, that ends after `time`.
function firstAfter(flat, time) {
  let low = 0, high = flat.length / BAR;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (flat[middle * BAR + 1] > time) high = middle;
    else low = middle + 1;
  }
  return low * BAR;
}

function layOut() {
  const show = byId("show").value, rank = byId("rank").value;
  const few = rank === "" && data.ranks > 2 ? 1 : FEW;
  let top = ROW + 4, group = null;
  view.rows = [{ top: 3, lane: PATH_LANE }];
  view.tops.clear();
  data.lanes.forEach((lane, number) => {
    const wanted = { all: true, path: onPath.has(coreKey(lane)), some: lane.core === null || lane.core < few };
    if (!wanted[show] || (rank !== "" && lane.rank !== Number(rank)) || !lane.bars.length) return;
    if (group?.rank !== lane.rank) {
      view.rows.push({ top, heading: `rank ${lane.rank}` });
      top += HEADING;
    } else if (group.core !== lane.core) top += 6;
    view.rows.push({ top, lane, opens: group?.rank !== lane.rank || group.core !== lane.core });
    view.tops.set(number, top);
    group = lane;
    top += ROW;
  });
  const whole = top + AXIS + 8;
  view.height = Math.min(whole, Math.max(280, innerHeight - 250));
  scroller.style.height = `${view.height + 2}px`;
  byId("spacer").style.height = `${whole - view.height}px`;
  canvas.style.height = `${view.height}px`;
  view.width = Math.max(scroller.clientWidth, GUTTER + 40);
  canvas.width = view.width * devicePixelRatio;
  canvas.height = view.height * devicePixelRatio;
  draw();
}

function drawBars(lane, y) {
  const bars = lane.bars, until = view.from + view.span, colour = lane === PATH_LANE ? PATH : colourOf(lane);
  // Bars thinner than a pixel are summed, so a column's shade is the share of it that is work.
  const shade = new Float32Array(Math.ceil(view.width) + 1), chosen = new Set();
  for (let i = firstAfter(bars, view.from); i < bars.length && bars[i] < until; i += BAR) {
    const [name, line, stalls] = data.labels[bars[i + 2]];
    const left = Math.max(xOf(bars[i]), GUTTER), width = Math.min(xOf(bars[i + 1]), view.width) - left;
    if (width < 2) {
      if (!stalls) shade[Math.floor(left)] += width;
      if (line === view.line) chosen.add(Math.floor(left));
      continue;
    }
    pen.fillStyle = line === view.line ? CHOSEN : stalls ? STALL : colour;
    pen.fillRect(left, y + 1, width > 4 ? width - 0.6 : width, ROW - 2);
    if (width < 30) continue;
    const full = `${name} :${data.lines[line][0].split(":").pop()}`;
    const text = [full, name].find((each) => pen.measureText(each).width < width - 6);
    pen.fillStyle = stalls || line === view.line ? "#4a5565" : "#fff";
    if (text) pen.fillText(text, left + 3, y + ROW / 2 + 0.5);
  }
  pen.fillStyle = colour;
  shade.forEach((share, x) => {
    if (!share) return;
    shade[x + 1] += Math.max(share - 1, 0);
    pen.globalAlpha = Math.min(1, 0.2 + share);
    pen.fillRect(x, y + 1, 1, ROW - 2);
  });
  pen.globalAlpha = 1;
  pen.fillStyle = CHOSEN;
  for (const x of chosen) pen.fillRect(x, y + 1, 1, ROW - 2);
}

// Gives what it drew, or would have drawn had they been fewer.
function drawArrows(yOf) {
  const flat = data.arrows, found = [], until = view.from + view.span;
  for (let i = 0; i < flat.length; i += ARROW) {
    if (flat[i + 3] < view.from || flat[i + 1] > until) continue;
    const y0 = yOf(flat[i]), y1 = yOf(flat[i + 2]);
    if (Math.max(y0, y1) > AXIS && Math.min(y0, y1) < view.height) {
      found.push([xOf(flat[i + 1]), y0, xOf(flat[i + 3]), y1]);
    }
  }
  pen.strokeStyle = pen.fillStyle = INK;
  pen.globalAlpha = 0.6;
  for (const [x0, y0, x1, y1] of found.length > MOST_ARROWS ? [] : found) {
    const angle = Math.atan2(y1 - y0, x1 - x0);
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(x1, y1);
    for (const side of [-0.45, 0.45]) pen.lineTo(x1 - 6 * Math.cos(angle + side), y1 - 6 * Math.sin(angle + side));
    pen.fill();
  }
  pen.globalAlpha = 1;
  return found.length;
}

function drawPath(yOf) {
  const flat = data.path, until = view.from + view.span;
  pen.fillStyle = PATH;
  for (let i = firstAfter(flat, view.from); i < flat.length && flat[i] < until; i += BAR) {
    const left = Math.max(xOf(flat[i]), 0), right = Math.min(xOf(flat[i + 1]), view.width);
    pen.fillRect(left, yOf(flat[i + 4]) + ROW / 2 - 3, Math.max(right - left, 0.5), 3);
  }
}

function ticks() {
  const rough = view.span / ((view.width - GUTTER) / 110), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.max(0, 3 - Math.floor(Math.log10(step) + 1e-9)), found = [];
  for (let i = Math.ceil(view.from / step); i * step <= view.from + view.span; i++) {
    found.push([Math.round(xOf(i * step)), microseconds(i * step, digits)]);
  }
  return found;
}

function draw() {
  const shift = AXIS - scroller.scrollTop, marks = ticks();
  const yOf = (lane) => (view.tops.get(lane) ?? NaN) + shift + ROW / 2;
  const rows = view.rows.filter((row) => row.top + shift > 0 && row.top + shift < view.height);
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, view.width, view.height);
  pen.fillStyle = "#eef1f5";
  for (const [x] of marks) pen.fillRect(x, 0, 1, view.height);
  for (const row of rows) if (row.lane) drawBars(row.lane, row.top + shift);
  if (byId("path").checked) drawPath(yOf);
  const arrows = byId("arrows").checked ? drawArrows(yOf) : 0;
  if (view.hover) {
    const { row, start, end } = view.hover, left = Math.max(xOf(start), 0);
    pen.strokeStyle = INK;
    pen.strokeRect(left, row.top + shift + 0.5, Math.min(xOf(end), view.width) - left, ROW - 1);
  }

  pen.fillStyle = "#f6f8fa";
  pen.fillRect(0, 0, GUTTER, view.height);
  pen.fillStyle = INK;
  for (const { top, heading, lane, opens } of rows) {
    const y = top + shift + ROW / 2 + 0.5;
    pen.font = `${heading ? "bold " : ""}11px system-ui, sans-serif`;
    if (heading) pen.fillText(heading, 6, y + 3);
    else pen.fillText(lane.name, lane.core === null ? 14 : 104, y, GUTTER - 18);
    if (opens && lane.core !== null) pen.fillText(`rank ${lane.rank} core ${lane.core}`, 14, y, 86);
  }
  pen.font = "11px system-ui, sans-serif";
  pen.fillStyle = "#e8ecf1";
  pen.fillRect(0, 0, view.width, AXIS);
  pen.fillStyle = INK;
  pen.fillText("estimated time", 6, AXIS / 2);
  for (const [x, text] of marks) pen.fillText(text, x + 3, AXIS / 2);
  byId("arrows").nextSibling.data = arrows > MOST_ARROWS ? " Arrows (zoom in)" : " Arrows";
  Object.assign(canvas.dataset, { from: view.from, span: view.span, arrows, lanes: view.tops.size });
}

function moveTo(from, span) {
  const whole = Math.max(data.time, 1) * 1.005;
  view.span = Math.min(Math.max(span, 1), whole);
  view.from = Math.min(Math.max(from, 0), whole - view.span);
  draw();
}

function zoom(factor, time = view.from + view.span / 2) {
  const span = Math.max(view.span / factor, 1);
  moveTo(time - ((time - view.from) * span) / view.span, span);
}

function barAt(x, y) {
  const top = y - AXIS + scroller.scrollTop, slack = timeAt(x + 2) - timeAt(x);
  const row = view.rows.find((each) => each.lane && each.top <= top && top < each.top + ROW);
  if (!row || x < GUTTER || y < AXIS) return null;
  const bars = row.lane.bars, time = timeAt(x), i = firstAfter(bars, time);
  if (!(bars[i] <= time + slack)) return null;
  const [start, end, label, size, last] = bars.slice(i, i + BAR);
  const [lane, peer] = row.lane === PATH_LANE ? [data.lanes[last], -1] : [row.lane, last];
  const [name, line, stalls] = data.labels[label];
  return { row, lane, start, end, size, peer, name, line, stalls };
}

function describe(bar) {
  if (!bar) {
    const help = "Point at a bar for its source line, and click to mark all bars of that line. " +
      "Drag or press A and D to move; Ctrl and the wheel, or W and S, to zoom; double-click a bar to fill the view.";
    byId("detail").replaceChildren(element("span", "faint", help));
    return;
  }
  const { rank, core, name } = bar.lane, [place, source] = data.lines[bar.line];
  const facts = [
    `rank ${rank}${core === null ? "" : ` core ${core}`} ${name}`,
    `${bar.stalls ? "stalls" : "takes"} an estimated ${microseconds(bar.end - bar.start)} from ${microseconds(bar.start)}`,
  ];
  if (bar.size) facts.push(bytes(bar.size) + (bar.peer < 0 ? "" : ` ${data.loadPipes.includes(name) ? "from" : "to"} rank ${bar.peer}`));
  byId("detail").replaceChildren(
    element("p", "", element("strong", "", bar.name), `: ${facts.join(", ")}`),
    element("p", "", element("code", "", `${place}  ${source}`)),
  );
}

function choose(line) {
  view.line = view.line === line ? null : line;
  for (const row of document.querySelectorAll("tr.line")) {
    row.classList.toggle("chosen", Number(row.dataset.line) === view.line);
  }
  draw();
}

function listen() {
  let drag = null;
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, from: view.from, top: scroller.scrollTop, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag && (drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > 3)) {
      scroller.scrollTop = drag.top - (event.clientY - drag.y);
      moveTo(drag.from - (timeAt(event.clientX) - timeAt(drag.x)), view.span);
      return;
    }
    describe((view.hover = barAt(event.offsetX, event.offsetY)));
    draw();
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved) {
      describe((view.hover = barAt(event.offsetX, event.offsetY)));
      choose(view.hover?.line ?? null);
    }
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.ondblclick = () => {
    const bar = view.hover;
    if (bar) moveTo(bar.start - (bar.end - bar.start) / 4, 1.5 * (bar.end - bar.start));
  };
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 200), timeAt(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) moveTo(timeAt(GUTTER + event.deltaX), view.span);
    else return;
    event.preventDefault();
  }, { passive: false });
  const pan = (share) => moveTo(view.from + share * view.span, view.span);
  const keys = { w: () => zoom(1.5), s: () => zoom(1 / 1.5), a: () => pan(-0.2), d: () => pan(0.2) };
  onkeydown = (event) => {
    if (!event.ctrlKey && !event.metaKey && event.target.tagName !== "SELECT") keys[event.key.toLowerCase()]?.();
  };
  byId("zoom-in").onclick = () => zoom(2);
  byId("zoom-out").onclick = () => zoom(0.5);
  byId("fit").onclick = () => moveTo(0, Infinity);
  scroller.onscroll = draw;
  onresize = byId("tools").onchange = layOut;
}

// The tables. The first `numbers` columns are set to the right.

function fillTable(id, heads, numbers, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell, i) => element(tag, i < numbers ? "number" : "", cell)));
  const body = rows.map((cells) => row("td", cells));
  byId(id).append(row("th", heads), ...body);
  return body;
}

function fillLines(id, heads, entries, second) {
  const cells = entries.map(([line, pipe, time, cores]) => [
    microseconds(time), second(time, cores), pipe, data.lines[line][0], element("code", "", data.lines[line][1]),
  ]);
  fillTable(id, [...heads, "Pipe", "Line", "Source"], 2, cells).forEach((row, i) => {
    const line = entries[i][0];
    Object.assign(row, { className: "line", tabIndex: 0, title: data.lines[line][1] });
    row.dataset.line = line;
    row.onclick = () => {
      choose(line);
      byId("timeline").scrollIntoView({ block: "nearest" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  });
}

function fillBusy() {
  fillTable("busy", ["Average", "Busiest core", "Pipe", ""], 2, Object.entries(data.busy).map(([pipe, shares]) => {
    const mean = shares.reduce((a, b) => a + b) / shares.length, meter = element("span");
    Object.assign(meter.style, { width: percent(mean), background: COLOURS[pipe] });
    return [percent(mean), percent(shares.reduce((a, b) => Math.max(a, b))), pipe, element("span", "meter", meter)];
  }));
}

function fillTraffic() {
  const ranks = [...Array(Math.min(data.ranks, 128)).keys()], dense = ranks.length > 16, cells = new Map();
  for (const [from, to, rdma, size] of data.traffic) {
    const cell = cells.get(`${from} ${to}`) ?? { size: 0, rdma: 0, own: from === to };
    cells.set(`${from} ${to}`, { ...cell, size: cell.size + size, rdma: cell.rdma + (rdma ? size : 0) });
  }
  const most = [...cells.values()].reduce((a, cell) => Math.max(a, cell.own ? 0 : cell.size), 1);
  const cellOf = (from, to) => {
    const { size, rdma, own } = cells.get(`${from} ${to}`) ?? { size: 0 };
    const node = element("td", "", size && !dense ? bytes(size) : "");
    node.title = `rank ${from} to rank ${to}: ${size} bytes${rdma ? `, ${rdma} of them by RDMA` : ""}`;
    const tint = `rgba(${rdma ? "138, 86, 194" : "59, 118, 196"}, ${0.08 + (0.5 * size) / most})`;
    node.style.background = own ? STALL : size ? tint : "#fafbfc";
    return node;
  };
  const table = element("table", dense ? "dense" : "",
    element("tr", "", element("th", "", dense ? "" : "from \\ to"), ...ranks.map((rank) => element("th", "", `${rank}`))),
    ...ranks.map((from) => element("tr", "", element("th", "", `${from}`), ...ranks.map((to) => cellOf(from, to)))));
  const cut = ranks.length < data.ranks ? ` These are the first ${ranks.length} ranks.` : "";
  byId("traffic").append(table, element("p", "faint", `Blue is by link, purple by RDMA, and grey within a rank.${cut}`));
}

function fillMemory([memory, capacity, all]) {
  byId("memories").append(element("h2", "", `${memory} map`));
  const owners = new Map();
  for (const [owner, ...buffer] of all) owners.set(owner, [...(owners.get(owner) ?? []), buffer]);
  for (const [owner, buffers] of owners) {
    const blocks = buffers.map(([name, offset, size, line]) => {
      const block = element("span", "", name);
      block.title = `${name}: ${size} bytes at ${offset}\n${data.lines[line].join("  ")}`;
      Object.assign(block.style, { left: `${(100 * offset) / capacity}%`, width: `${(100 * size) / capacity}%` });
      return block;
    });
    const sizes = buffers.map(([name, , size]) => `${name} ${size} B`).join(", ");
    byId("memories").append(element("div", "memory-row", element("span", "", owner), element("div", "memory-track", ...blocks), element("span", "faint", sizes)));
  }
  const end = all.reduce((a, [, , offset, size]) => Math.max(a, offset + size), 0);
  byId("memories").append(element("p", "faint", `The buffers take ${end} of a core's ${capacity} bytes. A helper's are released when it returns.`));
}

document.title = `${data.title}: estimated timeline`;
for (const id of ["title", "setting", "bound", "caveat"]) byId(id).append(data[id]);
byId("time").append(`Estimated time: ${microseconds(data.time)}.`);
for (const [name, colour] of Object.entries({ ...COLOURS, stall: STALL, "critical path": PATH })) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  byId("legend").append(swatch, name);
}
for (let rank = 0; rank < data.ranks; rank++) byId("rank").append(new Option(`rank ${rank}`, rank));
if (data.lanes.length <= 64) byId("show").value = "all";
fillLines("stalls", ["Estimate, each", "Cores"], data.stalls, (time, cores) => `${cores}`);
fillLines("path-lines", ["Estimate", "Share"], data.pathLines, (time) => percent(time / data.time));
fillBusy();
fillTraffic();
data.memories.forEach(fillMemory);
fillTable("costs", ["Value", "Name", "Origin", "Meaning"], 1, data.costs.map(([name, value, usual, about]) => [
  `${value}`, element("code", "", name), value === usual ? about.origin : "--cost", about.meaning.replaceAll("`", ""),
]));
describe(null);
listen();
layOut();
moveTo(0, Infinity);
