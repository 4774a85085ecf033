// The arrows in view. One with both ends on the screen is a line. One with its other end
// on another core, hidden or scrolled away, leads to a tag that names that end.

const MOST_LINES = 400, END_REACH = 4;
const arrows = { lines: [], tags: [], leftOut: 0 };

function isWanted(arrow, mode) {
  return mode === "all" || (mode === "main" && (arrow.far || arrow.target.label.kind === "stall"));
}

function lineOf(source, leaves, target, arrives) {
  const y0 = yOf(source), y1 = yOf(target);
  return y0 === null || y1 === null ? null : { source, target, x0: xOf(leaves), y0, x1: xOf(arrives), y1 };
}

function placeArrows(widthOf) {
  const mode = byId("arrows").value, selected = view.selected && wholeOf(view.selected), until = untilTime();
  let lines = [];
  const own = [];
  arrows.tags = [];
  for (const [lane, row] of view.placed) {
    const ends = [];
    for (const arrow of lane.arrows) {
      if (arrow.arrives < view.from || arrow.leaves > until) continue;
      const { source, target, far } = arrow, bold = source === selected || target === selected;
      if (!bold && (row === view.pinned || !isWanted(arrow, mode))) continue;
      const leaves = source.lane === lane, [bar, other] = leaves ? [source, target] : [target, source];
      const line = (bold || other.lane !== view.pinned?.lane) && lineOf(source, arrow.leaves, target, arrow.arrives);
      if (line) {
        if (leaves) (bold ? own : lines).push(Object.assign(line, { far, bold }));
      } else if (far && row !== view.pinned) {
        const x = xOf(leaves ? arrow.leaves : arrow.arrives), y = yOf(bar);
        if (y !== null && x >= GUTTER && x <= view.width) ends.push({ bar, other, leaves, x, y });
      }
    }
    for (const tag of tagsOf(ends, lane, widthOf)) arrows.tags.push({ ...tag, y: trackTop(row, lane.tracks.length) });
  }
  const count = lines.length;
  if (lines.length > MOST_LINES) lines = lines.filter((line) => line.far);
  if (lines.length > MOST_LINES) lines = [];
  arrows.leftOut = count - lines.length;
  // A barrier has no arrow, so what ended it gets one while it is selected.
  const { awaited } = view;
  if (awaited && awaited.lane !== selected.lane && !own.some((line) => line.source === awaited)) {
    const time = selected.label.kind === "stall" ? selected.end : selected.start;
    const line = lineOf(awaited, Math.min(awaited.end, time), selected, time);
    if (line) own.push({ ...line, bold: true });
  }
  arrows.lines = [...lines, ...own];
}

function tagText(ends, lane) {
  const way = ends.every((end) => end.leaves) ? "to " : ends.some((end) => end.leaves) ? "" : "from ";
  const others = ends.map((end) => end.other.lane), distinct = (field) => [...new Set(others.map((other) => other[field]))];
  const named = (noun, numbers) =>
    numbers.length > 2 ? counted(numbers.length, noun) : `${noun}${numbers.length > 1 ? "s" : ""} ${numbers.sort((a, b) => a - b).join(", ")}`;
  const ranks = distinct("rank"), cores = distinct("core");
  if (ranks.length > 1 || ranks[0] !== lane.rank) return way + named("rank", ranks);
  if (cores.includes(null)) return way + distinct("pipe").join(", ");
  const coresOf = (noun) => [...new Set(others.filter((other) => other.noun === noun).map((other) => other.core))];
  return way + distinct("noun").map((noun) => named(noun, coresOf(noun))).join(", ");
}

// Ends that are too close for a tag each share one.
function tagsOf(ends, lane, widthOf) {
  const tags = [];
  const tagOf = (group) => {
    const text = tagText(group, lane), width = widthOf(text) + 8;
    const left = Math.max(Math.min(group[0].x - 4, view.width - width), GUTTER);
    return { ends: group, text, left, right: Math.max(left + width, group.at(-1).x + 4) };
  };
  ends.sort((a, b) => a.x - b.x);
  for (let i = 0; i < ends.length; ) {
    let tag = tagOf([ends[i++]]);
    if (tag.left < tags.at(-1)?.right) tag = tagOf([...tags.pop().ends, ...tag.ends]);
    // Once is as far as a tag grows for the ends under it, or a busy lane would have only one.
    const first = i;
    while (i < ends.length && ends[i].x < tag.right + 6) i++;
    tags.push(i > first ? tagOf(tag.ends.concat(ends.slice(first, i))) : tag);
  }
  return tags;
}

// The stretches of x that arrows take between two heights, from left to right.
function crossings(top, bottom) {
  const found = [];
  for (const { x0, y0, x1, y1 } of arrows.lines) {
    if (Math.max(y0, y1) < top || Math.min(y0, y1) > bottom) continue;
    const xAt = (y) => x0 + (x1 - x0) * clamp((y - y0) / (y1 - y0), 0, 1);
    const xs = y0 === y1 ? [x0, x1] : [xAt(top), xAt(bottom)];
    found.push([Math.min(...xs) - 5, Math.max(...xs) + 5]);
  }
  for (const tag of arrows.tags) {
    if (tag.y >= top) for (const { x, y } of tag.ends) if (y <= bottom) found.push([x - 4, x + 4]);
  }
  return found.sort((a, b) => a[0] - b[0]);
}

function distanceTo({ x0, y0, x1, y1 }, x, y) {
  const dx = x1 - x0, dy = y1 - y0, share = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x0 + share * dx - x, y0 + share * dy - y);
}

// An end of an arrow gives its own bar, with the other end. The rest of a line gives its farther end.
function arrowAt(x, y, reach) {
  let best = null, least = END_REACH;
  const tryEnd = (endX, endY, bar, other, line) => {
    const distance = Math.hypot(endX - x, endY - y);
    if (distance <= least) [best, least] = [{ bar, other, line }, distance];
  };
  for (const line of arrows.lines) {
    tryEnd(line.x1, line.y1, line.target, line.source, line);
    tryEnd(line.x0, line.y0, line.source, line.target, line);
  }
  for (const tag of arrows.tags) {
    if (y >= tag.y && y < tag.y + TAGS && x >= tag.left && x <= tag.right && rowAt(y) !== view.pinned) return { tag };
    for (const end of tag.ends) tryEnd(end.x, end.y, end.bar, end.other);
  }
  if (best) return best;
  least = reach;
  for (const line of arrows.lines) {
    const distance = distanceTo(line, x, y);
    if (distance > least) continue;
    const nearTail = Math.hypot(line.x0 - x, line.y0 - y) < Math.hypot(line.x1 - x, line.y1 - y);
    [best, least] = [{ line, farther: nearTail ? line.target : line.source }, distance];
  }
  return best;
}
