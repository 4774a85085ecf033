// Which ranks and cores are shown.

// A set that is null has all numbers. `followed` has the cores that a chain has led to, whatever the rest says.
const choice = { ranks: null, cores: null, followed: new Set() };

function isChosen(lane) {
  if (byId("only-path").checked && !ownersOnPath.has(lane.owner)) return false;
  return (choice.ranks?.has(lane.rank) ?? true) && (lane.core === null || !choice.cores || hasCore(lane));
}

// A cube core is shown with any of its vector cores.
function hasCore({ kind, core }) {
  const count = kind ? data.vectorsPerCube : 1;
  return [...Array(count).keys()].some((i) => choice.cores.has(core * count + i));
}

const isShown = (lane) => isChosen(lane) || choice.followed.has(lane.owner);

// Reads a text such as "0, 4-7".
function readNumbers(text, noun, count) {
  const numbers = new Set();
  for (const word of text.replace(/\s*-\s*/g, "-").split(/[\s,\uff0c]+/).filter(Boolean)) {
    const match = /^(\d+)(-(\d*))?$/.exec(word);
    if (!match) throw new RangeError(`Write ${noun}s as in 0, 4-7.`);
    const ends = [Number(match[1]), Number(match[2] ? match[3] || count - 1 : match[1])];
    const first = Math.min(...ends), last = Math.max(...ends);
    if (last >= count) throw new RangeError(`There is no ${noun} ${last}: the last is ${count - 1}.`);
    for (let number = first; number <= last; number++) numbers.add(number);
  }
  return numbers.size ? numbers : null;
}

// A field with a mistake keeps its last good choice.
function readChoice() {
  const mistakes = [];
  for (const [noun, count] of [["rank", data.ranks], ["core", coreCount]]) {
    const field = byId(`${noun}s`);
    try {
      choice[field.id] = readNumbers(field.value, noun, count);
      field.setCustomValidity("");
    } catch (error) {
      field.setCustomValidity(error.message);
      mistakes.push(error.message);
    }
  }
  byId("mistake").replaceChildren(mistakes.join(" "));
  choice.followed.clear();
  applyChoice();
}

function applyChoice() {
  byId("followed").hidden = !choice.followed.size;
  layOut();
}

function showLane(lane) {
  if (isShown(lane)) return;
  choice.followed.add(lane.owner);
  applyChoice();
}

// It clears the fields, which would hide parts of the path.
function readOnlyPath() {
  if (byId("only-path").checked) byId("ranks").value = byId("cores").value = "";
  readChoice();
}

// A large run opens with a few cores of each rank.
function chooseAtFirst() {
  const few = data.ranks > 2 ? 1 : 3;
  if (lanes.length > 64 && coreCount > few) byId("cores").value = few > 1 ? `0-${few - 1}` : "0";
  byId("ranks").nextElementSibling.append(`of ${data.ranks}`);
  byId("cores").nextElementSibling.append(`of ${coreCount}`);
  readChoice();
}
