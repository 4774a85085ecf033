// Where things are: the span of time in view, and the rows of the lanes. Lengths are in CSS pixels.

const GUTTER = 190, AXIS = 22, ROW = 17, HEADING = 20, TAGS = 13;
const TRACK = 14, FOLDED = 5 * TRACK; // A lane with more tracks has thinner ones, until it is opened.
const HEAD = AXIS + ROW + 6; // The axis and the critical path do not scroll.
const NARROWEST = 10; // nanoseconds in view
const canvas = byId("canvas"), scroller = byId("scroller");

const view = {
  from: 0, span: 1, width: 0, height: 0,
  rows: [], // all that can be scrolled to
  placed: new Map(), // the row of each lane that is on the screen, with its y
  pinned: null, // the row that lies over the others, for the other end of the selected bar
  top: 0, bottom: 0, // of what the pinned row leaves free
  opened: new Set(), // lanes
  selected: null, awaited: null, // a bar, and the one before it in its chain
  marked: new Map(), // the bars of each lane that are marked
};

const untilTime = () => view.from + view.span;
const pixelTime = () => view.span / (view.width - GUTTER);
const xOf = (time) => GUTTER + (time - view.from) / pixelTime();
const timeAt = (x) => view.from + (x - GUTTER) * pixelTime();

// Times that are a pixel apart get different texts.
const decimals = () => clamp(Math.ceil(3 - Math.log10(pixelTime())), 0, 4);

const canOpen = (lane) => lane.tracks.length * TRACK > FOLDED;

function rowOf(lane) {
  const count = lane.tracks.length;
  const pitch = count === 1 ? ROW : canOpen(lane) && !view.opened.has(lane) ? FOLDED / count : TRACK;
  return { lane, pitch, height: count * pitch + (lane.hasFarArrows ? TAGS : 0) };
}

function layOut() {
  let top = 0, last = null;
  view.rows = [];
  for (const lane of lanes) {
    if (!lane.tracks.length || !isShown(lane)) continue;
    if (last?.rank !== lane.rank) {
      view.rows.push({ top, height: HEADING, heading: `rank ${lane.rank}` });
      top += HEADING;
    } else if (last.owner !== lane.owner) top += 8;
    view.rows.push({ ...rowOf(lane), top, opens: last?.owner !== lane.owner });
    top += view.rows.at(-1).height;
    last = lane;
  }
  const whole = HEAD + top + 8, around = byId("timeline").offsetHeight - scroller.offsetHeight;
  const room = innerHeight - around - byId("timeline").offsetTop - 12;
  view.height = clamp(whole, 160, Math.max(room, 320));
  scroller.style.height = `${view.height + 2}px`;
  byId("spacer").style.height = `${Math.max(whole - view.height, 0)}px`;
  byId("layers").style.height = `${view.height}px`;
  view.width = Math.max(scroller.clientWidth, GUTTER + 40);
  for (const layer of byId("layers").children) {
    layer.width = view.width * devicePixelRatio;
    layer.height = view.height * devicePixelRatio;
  }
}

const trackTop = (row, track) => row.y + track * row.pitch;

// The middle of a bar's track, or null if that is not on the screen.
function yOf(bar) {
  const row = view.placed.get(bar.lane);
  if (!row) return null;
  const y = trackTop(row, bar.track + 0.5);
  return row === view.pinned || (y > view.top && y < view.bottom) ? y : null;
}

// Finds the rows on the screen, and gives those that scroll.
function placeRows() {
  const shift = HEAD - scroller.scrollTop;
  const rows = view.rows.filter((row) => row.top + row.height + shift > HEAD && row.top + shift < view.height);
  for (const row of rows) row.y = row.top + shift;
  view.placed = new Map(rows.filter((row) => row.lane).map((row) => [row.lane, row]));
  Object.assign(view, { pinned: null, top: HEAD, bottom: view.height });
  const { selected, awaited } = view, y = selected && yOf(selected);
  if (y && awaited && awaited.lane !== selected.lane && yOf(awaited) === null) pin(awaited.lane, y, awaited.lane.number < selected.lane.number);
  return rows;
}

// At the edge beyond which the lane lies, or else at the edge where it does not cover `y`.
function pin(lane, y, isAbove) {
  const count = lane.tracks.length, pitch = Math.min(rowOf(lane).pitch, FOLDED / count), height = count * pitch + 10;
  const fitsAbove = y - ROW / 2 > HEAD + height, fitsBelow = y + ROW / 2 < view.height - height;
  if (!fitsAbove && !fitsBelow) return;
  const above = fitsAbove && (isAbove || !fitsBelow), edge = above ? HEAD : view.height - height;
  view.pinned = { lane, pitch, y: edge + 5, height: height - 10, opens: true };
  view.placed.set(lane, view.pinned);
  if (above) view.top = edge + height;
  else view.bottom = edge;
}

function setSpan(from, span) {
  const whole = Math.max(data.time, NARROWEST) * 1.005;
  view.span = clamp(span, NARROWEST, whole);
  view.from = clamp(from, 0, whole - view.span);
}

function moveTo(from, span) {
  setSpan(from, span);
  draw();
}

function zoom(factor, time) {
  const span = Math.max(view.span / factor, NARROWEST);
  moveTo(time - ((time - view.from) * span) / view.span, span);
}

const pan = (share) => moveTo(view.from + share * view.span, view.span);

function spanAround(start, end) {
  const span = Math.max(1.5 * (end - start), NARROWEST);
  setSpan((start + end - span) / 2, span);
}

function rowAt(y) {
  if (y < HEAD) return null;
  if (y < view.top || y >= view.bottom) return view.pinned;
  return [...view.placed.values()].find((row) => row.y <= y && y < row.y + row.height);
}

function barAt(x, y) {
  const row = rowAt(y), time = timeAt(x);
  const track = y >= AXIS && y < HEAD ? path : row?.lane.tracks[Math.floor((y - row.y) / row.pitch)];
  if (!track) return null;
  const i = firstUntil(track, time), gap = (bar) => Math.max(bar.start - time, time - bar.end);
  const near = track.slice(Math.max(i - 1, 0), i + 1).filter((bar) => gap(bar) <= 3 * pixelTime());
  return near.length ? largest(near, (bar) => -gap(bar)) : null;
}
