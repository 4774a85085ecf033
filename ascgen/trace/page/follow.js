// Selecting a bar, marking the bars of its line, and going along a chain.

const selection = {
  step: null, // the selected bar or step of the path, as `marking` has it
  marking: null, // bars in order of time, their title, and the table's row that chose them
  onward: [], // what waited for the selected bar
  tag: null, // whose arrows the strip lists
  history: [],
};
let markedBars = new Set();

const isMarkedBar = (bar) => markedBars.has(bar);
const byStart = (a, b) => a.start - b.start || a.lane.number - b.lane.number;

function markingOfLine(step) {
  const { line, kind } = step.label;
  if (step.whole) return { bars: path.filter((each) => each.label.line === line), title: "of this line on the critical path" };
  const alike = (bar) => bar.label.line === line && (bar.label.kind === "mark") === (kind === "mark");
  return { bars: allBars.filter(alike).sort(byStart), title: "of this line" };
}

function mark(marking) {
  selection.marking = marking;
  markedBars = new Set(marking?.bars);
  view.marked = new Map([[path, []]]);
  for (const bar of markedBars) {
    if (bar.whole) {
      view.marked.get(path).push(bar);
      if (standIn(bar) !== bar) markedBars.add(bar.whole);
    }
    if (standIn(bar) !== bar) continue;
    if (!view.marked.has(bar.lane)) view.marked.set(bar.lane, []);
    view.marked.get(bar.lane).push(bar);
  }
  const line = marking?.bars[0].label.line;
  for (const row of document.querySelectorAll("tr.line")) {
    row.classList.toggle("chosen", marking?.row ? row === marking.row : Number(row.dataset.line) === line);
  }
}

function remember() {
  const { step, marking } = selection, { from, span } = view;
  if (step) selection.history.push({ step, row: marking.row && marking, from, span, top: scroller.scrollTop, followed: [...choice.followed] });
}

function select(step, marking = step && markingOfLine(step)) {
  const last = view.selected && wholeOf(view.selected);
  view.selected = step && standIn(step);
  view.awaited = step && before(step);
  const onward = step ? after(step) : [];
  // After a step back, the way on is the way that was come.
  if (onward.includes(last)) onward.unshift(...onward.splice(onward.indexOf(last), 1));
  Object.assign(selection, { step, onward, tag: null });
  if (marking !== selection.marking) mark(marking);
}

function selectHere(step) {
  if (step !== selection.step) remember();
  select(step);
  draw();
}

// Moves the view no more than it has to.
function reveal(bar) {
  showLane(bar.lane);
  const row = view.rows.find((each) => each.lane === bar.lane), room = view.height - HEAD;
  const top = row.top + bar.track * row.pitch, margin = Math.min(FOLDED + 30, room / 3), y = top - scroller.scrollTop;
  if (y < margin || y > room - margin) scroller.scrollTop = top - room / 2;
  const edge = view.span / 20, first = bar.start - edge, last = bar.end + edge;
  if (last - first > view.span) spanAround(bar.start, bar.end);
  else if (first < view.from || last > untilTime()) setSpan((first + last - view.span) / 2, view.span);
  byId("timeline").scrollIntoView({ block: "nearest" });
}

function goTo(step, marking) {
  if (!step) return;
  remember();
  select(step, marking);
  reveal(view.selected);
  draw();
}

function goBack() {
  const last = selection.history.pop();
  if (!last) return;
  choice.followed = new Set(last.followed);
  applyChoice();
  scroller.scrollTop = last.top;
  setSpan(last.from, last.span);
  select(last.step, last.row);
  // The choice of ranks may have changed since.
  placeRows();
  if (yOf(view.selected) === null) reveal(view.selected);
  draw();
}

function stepMarked(way) {
  const { marking, step } = selection;
  if (step) goTo(marking.bars.at((marking.bars.indexOf(step) + way) % marking.bars.length), marking);
}

// Selects the longest of a table row's bars, with as many of the others in view as leaves it easy to see.
function showMarking(marking) {
  const { bars } = marking, longest = largest(bars, lengthOf);
  remember();
  select(longest, marking);
  spanAround(bars[0].start, largest(bars, (bar) => bar.end).end);
  const span = Math.min(view.span, lengthOf(longest) * 100);
  if (span < view.span) setSpan((longest.start + longest.end - span) / 2, span);
  reveal(view.selected);
  draw();
}

function openTag(tag) {
  const { ends } = tag;
  if (ends.length > 1) {
    selectHere(ends[0].bar);
    selection.tag = tag;
    describeSelection();
  } else followArrow(ends[0].bar, ends[0].other);
}

// The near end is selected first, so that Back returns to it.
function followArrow(near, far) {
  if (near !== selection.step) {
    remember();
    select(near);
  }
  goTo(far);
}
