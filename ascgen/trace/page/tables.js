// The tables under the timeline.

// The first `numbers` columns are set to the right.
function fillTable(id, heads, numbers, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell, i) => element(tag, i < numbers ? "number" : "", cell)));
  const body = rows.map((cells) => row("td", cells));
  byId(id).append(row("th", heads), ...body);
  return body;
}

// A row stands for those of `bars` that have its line and pipe.
function fillLines(id, heads, entries, second, bars, title) {
  const cells = entries.map(([line, pipe, time, cores]) => [
    microseconds(time), second(time, cores), pipe, data.lines[line][0], element("code", "", data.lines[line][1]),
  ]);
  fillTable(id, [...heads, "Pipe", "Line", "Source"], 2, cells).forEach((row, i) => {
    const [line, pipe] = entries[i];
    Object.assign(row, { className: "line", tabIndex: 0, title: data.lines[line][1] });
    row.dataset.line = line;
    row.onclick = () => {
      const own = bars().filter(({ label, lane }) => label.line === line && [lane.name, lane.pipe].some((name) => `${lane.kind} ${name}`.trim() === pipe));
      showMarking({ bars: own.sort(byStart), title, row });
    };
    row.onkeydown = (event) => {
      if (event.key === "Enter") row.click();
    };
  });
}

function fillBusy() {
  fillTable("busy", ["Average", "Busiest core", "Pipe", ""], 2, Object.entries(data.busy).map(([pipe, shares]) => {
    const mean = shares.reduce((a, b) => a + b) / shares.length, meter = element("span");
    Object.assign(meter.style, { width: percent(mean), background: COLOURS[pipe.split(" ").pop()] });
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

function fillTables() {
  const stalls = () => allBars.filter((bar) => bar.label.kind === "stall");
  fillLines("path-lines", ["Estimate", "Share"], data.pathLines, (time) => percent(time / data.time), () => path, "of this row, on the critical path");
  fillLines("stalls", ["Estimate, each", "Cores"], data.stalls, (time, cores) => `${cores}`, stalls, "stalls of this row");
  fillBusy();
  fillTraffic();
  data.memories.forEach(fillMemory);
  fillTable("costs", ["Value", "Name", "Origin", "Meaning"], 1, data.costs.map(([value, name, usual, origin, meaning]) => [
    `${value}`, element("code", "", name), value === usual ? origin : "--cost", meaning.replaceAll("`", ""),
  ]));
}
