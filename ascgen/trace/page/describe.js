// Bars in words: the tip at the pointer, and the strip under the timeline.

const MOST_LISTED = 50, MOST_IN_TIP = 5;
const HELP = [
  "Point at a bar for its time and source line. Click it to see what it waited for. Click an arrow to go to its other end.",
  "Drag, or press A and D, to move. Use Ctrl and the wheel, or W and S, to zoom. Double-click a bar to fill the view.",
  "With a bar selected, Q goes to what it waited for, E to what waited for it, and B back to where you were.",
  "N and P go to the next and the previous bar of its line. F fills the view with it, and Esc lets it go.",
];

const time = (value) => microseconds(value, decimals());
const placeOf = ({ rank, noun, core, name }) => `rank ${rank}${core === null ? "" : ` ${noun} ${core}`} ${name}`;
const sourceOf = (line) => element("code", "", data.lines[line].join("  "));
const key = (letter) => element("kbd", "", letter);

function timesOf(bar) {
  const { start, end, parts, label } = bar;
  if (label.kind === "mark") return [`At an estimated ${time(end)}.`];
  if (!parts) return [`${label.kind === "stall" ? "Stalls" : "Takes"} an estimated ${time(end - start)}, from ${time(start)} to ${time(end)}.`];
  const moving = Math.max(lengthOf(bar) - parts.latency, 0), issue = issueOf(bar);
  const named = [["posting", parts.posting], ["queued", parts.queued], ["moving bytes", moving], ["latency", parts.latency]];
  return [
    `Issue to arrival: an estimated ${time(end - issue)}, from ${time(issue)} to ${time(end)}.`,
    named.filter(([, value], i) => i > 1 || value).map(([name, value]) => `${name} ${time(value)}`).join(" + "),
  ];
}

function describe(bar) {
  const { name, line, size, peer } = bar.label, facts = [placeOf(bar.lane)];
  if (size) facts.push(bytes(size) + (peer === null ? "" : ` ${data.loadPipes.includes(bar.lane.name) ? "from" : "to"} rank ${peer}`));
  if (barsOnPath.has(wholeOf(bar))) facts.push("on the critical path");
  return [
    element("p", "", element("strong", "", name), `: ${facts.join(", ")}`),
    element("p", "", sourceOf(line)),
    ...timesOf(bar).map((text) => element("p", "", text)),
  ];
}

// In one line. The file is left out, so that more of the source fits.
function mention(bar) {
  const [place, source] = data.lines[bar.label.line];
  return [element("strong", "", bar.label.name), ` ${placeOf(bar.lane)} `, element("code", "", `:${place.split(":").pop()} ${source}`)];
}

const mentioned = (words, bar) => element("p", "", element("span", "faint", `${words} `), ...mention(bar));

function tipFor({ bar, other, line, farther, tag }) {
  const hint = (text) => element("p", "faint", text);
  if (bar) return [...describe(standIn(bar)), ...(other ? [mentioned("Other end:", other)] : [])];
  if (line) return [mentioned("From", line.source), mentioned("To", line.target), hint(`Click to go to ${placeOf(farther.lane)}.`)];
  const { ends } = tag, listed = ends.slice(0, MOST_IN_TIP).map((end) => mentioned(end.leaves ? "To" : "From", end.other));
  return [...listed, hint(ends.length > 1 ? `Click to list all ${ends.length}.` : "Click to go there.")];
}

// Shows what the pointer is on, at (x, y) in the window.
function point(found, x, y) {
  const tip = byId("tip");
  drawPointed(found);
  tip.hidden = !found;
  canvas.style.cursor = found ? "pointer" : "";
  if (!found) return;
  tip.replaceChildren(...tipFor(found));
  tip.style.left = `${Math.max(Math.min(x + 14, document.documentElement.clientWidth - tip.offsetWidth - 4), 0)}px`;
  tip.style.top = `${y + 24 + tip.offsetHeight < innerHeight ? y + 20 : y - 14 - tip.offsetHeight}px`;
}

function link(words, bar, letter) {
  const lead = element("span", "lead", letter ? key(letter) : "", words);
  const node = button("link", () => goTo(bar), lead, ...mention(bar));
  node.title = data.lines[bar.label.line].join("  ");
  return node;
}

function listed(links, count) {
  return count > links.length ? [...links, element("p", "faint", `and ${count - links.length} more`)] : links;
}

function chainOf(bar) {
  const { awaited } = view, links = [], { onward } = selection;
  if (awaited) {
    const { label, cause } = wholeOf(bar);
    links.push(link(label.kind === "stall" ? "Ended by" : awaited === cause ? "Follows" : "Waits for", awaited, "Q"));
    // A set says little without the work that it announces.
    if (awaited.label.kind === "mark" && before(awaited)) links.push(link("which follows", before(awaited)));
  }
  const ends = (each) => each.label.kind === "stall" && each.cause === wholeOf(bar);
  const next = onward.slice(0, MOST_LISTED).map((each, i) => link(ends(each) ? "Ends" : "Then", each, i ? "" : "E"));
  return [...links, ...listed(next, onward.length)];
}

function markedRow() {
  const { bars, title } = selection.marking, at = bars.indexOf(selection.step);
  return element("p", "steps",
    button("", goBack, key("B"), "Back"),
    button("", () => stepMarked(-1), key("P"), "Previous"),
    button("", () => stepMarked(1), key("N"), "Next"),
    element("span", "faint", `${at + 1} of ${bars.length.toLocaleString("en")} ${title}`));
}

// The strip is written again only if it would differ, so that its buttons keep the focus.
let described = [];
function describeSelection() {
  const { selected } = view, { tag } = selection, state = [selection.step, selection.marking, tag, selected && decimals()];
  if (state.every((part, i) => part === described[i])) return;
  described = state;
  byId("detail").replaceChildren(...(selected ? [...describe(selected), markedRow()] : HELP.map((text) => element("p", "faint", text))));
  const ends = tag?.ends.slice(0, MOST_LISTED).map((end) => link(end.leaves ? "To" : "From", end.other));
  byId("chain").replaceChildren(...(tag ? listed(ends, tag.ends.length) : selected ? chainOf(selected) : []));
  byId("chain").scrollTop = 0;
}
