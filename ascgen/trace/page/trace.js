// The data that html.py wrote, as lanes, bars, arrows and the critical path. Times are in nanoseconds.

const data = JSON.parse(byId("data").textContent);
const ns = (ticks) => ticks / data.ticks;

// A kind is "work", "stall", "reply" or "mark". A mark takes no time: it is a set, or a wait that does not stall.
const labels = data.labels.map(([name, line, kind, size, peer]) => ({ name, line, kind, size, peer }));
const allBars = [];

// Bars that overlap are on different tracks of their lane. Each track is in order of time.
// The kind is "cube" or empty, and each kind numbers its own cores.
function readLane({ rank, kind, core, name, bars: flat }, number) {
  const noun = kind ? `${kind} core` : "core", owner = `${rank} ${kind}${core}`;
  const lane = { number, rank, kind, noun, core, name, pipe: name.split(" ")[0], owner, tracks: [], arrows: [] };
  for (let i = 0, start = 0; i < flat.length; ) {
    start += flat[i++];
    const end = start + flat[i++], label = labels[flat[i++]], track = flat[i++], cause = flat[i++];
    const parts = label.size ? { posting: ns(flat[i++]), queued: ns(flat[i++]), latency: ns(flat[i++]) } : null;
    const bar = { lane, track, start: ns(start), end: ns(end), label, parts, cause };
    allBars.push(bar);
    lane.tracks[track] ??= [];
    if (label.kind !== "mark") lane.tracks[track].push(bar);
  }
  return lane;
}

const lanes = data.lanes.map(readLane);
allBars.forEach((bar, i) => (bar.cause = bar.cause ? allBars[i + bar.cause] : null));

for (let i = 0, flat = data.arrows; i < flat.length; i += 4) {
  const source = allBars[flat[i]], target = allBars[flat[i + 2]], far = source.lane.owner !== target.lane.owner;
  const arrow = { source, leaves: ns(flat[i + 1]), target, arrives: ns(flat[i + 3]), far };
  for (const lane of new Set([source.lane, target.lane])) {
    lane.arrows.push(arrow);
    lane.hasFarArrows ||= far;
  }
}

// A step of the path is like a bar. It lies in the bar `whole`, which may also hold other lines.
const path = [];
for (let i = 0, flat = data.path; i < flat.length; i += 3) {
  const whole = allBars[flat[i + 2]], { lane, track } = whole;
  path.push({ lane, track, start: path.at(-1)?.end ?? 0, end: ns(flat[i]), label: labels[flat[i + 1]], whole });
}
const barsOnPath = new Set(path.map((step) => step.whole));
const ownersOnPath = new Set(path.map((step) => step.lane.owner));
const coreCount = lanes.reduce((count, lane) => Math.max(count, (lane.core ?? 0) + 1), 1);

const lengthOf = (bar) => bar.end - bar.start;
const wholeOf = (bar) => bar.whole ?? bar;
const issueOf = (transfer) => transfer.start - transfer.parts.queued - transfer.parts.posting;
const arrowsOf = (bar) => bar.lane.arrows.filter((arrow) => arrow.source === bar || arrow.target === bar);

// The bar that tells most about a step of the path, and still has the step's line.
const standIn = (bar) => (bar.whole?.label.line === bar.label.line ? bar.whole : bar);

// One step back along a chain: what a wait waited for, or what work had to wait for last.
function before(bar) {
  const whole = wholeOf(bar), awaited = arrowsOf(whole).find((arrow) => arrow.target === whole);
  return (whole.label.kind === "mark" && awaited?.source) || whole.cause;
}

function nextInLane(bar) {
  const later = bar.lane.tracks.flatMap((track) => track.slice(firstUntil(track, bar.end)).slice(0, 3));
  return later.filter((each) => each !== bar && each.start >= bar.end).sort((a, b) => a.start - b.start).slice(0, 1);
}

// One step on: all that waited for the bar, or else the next in its lane. The critical path is first, then the stalls.
function after(bar) {
  const whole = wholeOf(bar), arrows = arrowsOf(whole).filter((arrow) => arrow.source === whole);
  const found = new Set([...arrows.map((arrow) => arrow.target), ...allBars.filter((each) => each.cause === whole)]);
  const weight = (each) => (barsOnPath.has(each) ? 2 : 0) + (each.label.kind === "stall" ? 1 : 0);
  return found.size ? [...found].sort((a, b) => weight(b) - weight(a)) : nextInLane(whole);
}

// The index of the first of the bars of a track that ends at `time` or later.
function firstUntil(track, time) {
  let low = 0, high = track.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (track[middle].end >= time) high = middle;
    else low = middle + 1;
  }
  return low;
}

function eachBetween(track, from, until, visit) {
  for (let i = firstUntil(track, from); i < track.length && track[i].start <= until; i++) visit(track[i]);
}
