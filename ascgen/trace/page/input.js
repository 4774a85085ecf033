// The mouse and the keys.

function foundAt({ offsetX: x, offsetY: y }) {
  if (x < GUTTER) return null;
  // An arrow that passes over a bar must leave it easy to point at.
  const bar = barAt(x, y), reach = !bar ? 4 : lengthOf(bar) > 16 * pixelTime() ? 1.5 : -1;
  return (y >= HEAD && arrowAt(x, y, reach)) || (bar && { bar });
}

function laneToOpen({ offsetX: x, offsetY: y }) {
  const row = x < GUTTER && rowAt(y);
  return row && row !== view.pinned && canOpen(row.lane) ? row.lane : null;
}

function click(event) {
  const found = foundAt(event), lane = laneToOpen(event);
  if (lane) {
    if (!view.opened.delete(lane)) view.opened.add(lane);
    layOut();
    draw();
  } else if (found?.tag) openTag(found.tag);
  else if (found?.farther) followArrow(found.farther === found.line.source ? found.line.target : found.line.source, found.farther);
  else if (found && (found.bar.whole || found.bar.lane === view.pinned?.lane)) goTo(found.bar);
  else selectHere(found?.bar ?? null);
}

function listenToMouse() {
  let drag = null;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    drag = { x: event.clientX, y: event.clientY, from: view.from, top: scroller.scrollTop, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag && event.buttons && (drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > 3)) {
      scroller.scrollTop = drag.top - (event.clientY - drag.y);
      moveTo(drag.from - (event.clientX - drag.x) * pixelTime(), view.span);
      return;
    }
    point(foundAt(event), event.clientX, event.clientY);
    if (laneToOpen(event)) canvas.style.cursor = "pointer";
  };
  canvas.onpointerleave = () => point(null);
  canvas.onpointercancel = () => (drag = null);
  // The first click of two may have moved the view, so the second must not select again.
  canvas.onclick = (event) => {
    if (!drag?.moved && event.detail < 2) click(event);
    drag = null;
  };
  canvas.ondblclick = (event) => {
    if (event.offsetX >= GUTTER) fitSelected();
  };
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 200), timeAt(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) moveTo(timeAt(GUTTER + event.deltaX), view.span);
    else return;
    event.preventDefault();
  }, { passive: false });
}

function fitSelected() {
  const bar = view.selected;
  if (!bar) return;
  spanAround(bar.start, bar.end);
  draw();
}

// Keeps the selected bar in its place, if it is in view.
function zoomBy(factor) {
  const bar = view.selected, middle = view.from + view.span / 2;
  zoom(factor, bar && isInSpan(bar) ? clamp(middle, bar.start, bar.end) : middle);
}

const KEYS = {
  w: () => zoomBy(1.5),
  s: () => zoomBy(1 / 1.5),
  a: () => pan(-0.2),
  d: () => pan(0.2),
  f: fitSelected,
  q: () => goTo(view.awaited),
  e: () => goTo(selection.onward[0]),
  b: goBack,
  n: () => stepMarked(1),
  p: () => stepMarked(-1),
  escape: () => selectHere(null),
};

// No field takes letters and no menu needs them, so the keys work whatever has the focus.
function pressed(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // On a keyboard without Latin letters, the place of the key counts.
  const name = (/^[ -~]$|^Escape$/.test(event.key) ? event.key : (/^Key(.)$/.exec(event.code)?.[1] ?? "")).toLowerCase();
  if (KEYS[name] || (event.target.tagName === "INPUT" && /^[a-z]$/.test(name))) event.preventDefault();
  KEYS[name]?.();
}

function listen() {
  const thenDraw = (change) => () => {
    change();
    draw();
  };
  listenToMouse();
  addEventListener("keydown", pressed, true);
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(0.5);
  byId("fit").onclick = () => moveTo(0, Infinity);
  byId("ranks").oninput = byId("cores").oninput = byId("followed").onclick = thenDraw(readChoice);
  byId("only-path").onchange = thenDraw(readOnlyPath);
  byId("arrows").onchange = byId("path").onchange = scroller.onscroll = draw;
  onresize = thenDraw(layOut);
}
