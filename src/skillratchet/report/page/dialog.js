// One case under one candidate: its texts, and each trial before and after.
const OUTCOMES = {
  "+": { name: "fixed", style: "repair", mark: "+", verdicts: "fp" },
  "-": { name: "broken", style: "regression", mark: "\u2212", verdicts: "pf" },
  "=": { name: "still passes", style: "preserved", mark: "=", verdicts: "pp" },
  x: { name: "still fails", style: "unresolved", mark: "\u00d7", verdicts: "ff" },
  "!": { name: "no verdict", style: "error", mark: "!", verdicts: "nn" },
  ".": { name: "not run", style: "absent", mark: "\u00b7" },
};
const VERDICTS = { p: ["passed", "good"], f: ["failed", "bad"], n: ["no verdict", "quiet"] };
const STATUS_STYLES = { met: "good", "not met": "bad" };
const PIECE_TAGS = { differs: "mark", cut: "i" };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function textBlock(pieces) {
  const nodes = pieces.map(([kind, text]) => (kind in PIECE_TAGS ? element(PIECE_TAGS[kind], {}, text) : text));
  return nodes.length ? [element("pre", {}, ...nodes)] : [];
}

function withCommand(sentence, line) {
  const command = element("pre", { className: "command" }, element("code", {}, line));
  return [element("p", { className: "quiet" }, sentence), ...(line ? [command] : [])];
}

function sides(className, nodes) {
  return element("div", { className: `sides ${className}` }, ...nodes.map((each) => element("div", {}, ...each)));
}

function trialRow(shared, [label, about, differs, ...cells]) {
  const heading = element("h5", {}, about ? `${label}: ` : label, element("span", {}, about));
  const side = ([status, text]) => [
    ...(status ? [element("b", { className: STATUS_STYLES[status] ?? "quiet" }, status)] : []),
    ...textBlock(shared[text]),
  ];
  if (differs) return [heading, sides("differs", cells.map(side))];
  if (!cells[0][0] && !shared[cells[0][1]].length) return [heading];
  heading.append(element("small", { className: "quiet" }, " the same before and after"));
  return [heading, element("div", { className: "same" }, ...side(cells[0]))];
}

function trial(data, column, verdicts, rows, number, total) {
  const verdict = (side) => {
    const [words, className] = VERDICTS[verdicts[side]];
    return [`${column.sides[side]}: `, element("b", { className }, words)];
  };
  return element(
    "section",
    { className: "trial" },
    element("h4", {}, `Trial ${number} of ${total}`),
    sides("verdicts", [0, 1].map(verdict)),
    ...(data.shared[rows] ?? []).flatMap((row) => trialRow(data.shared, data.shared[row])),
  );
}

function aboutTheCase(data, found, column, hasDetails) {
  if (!found.texts) return withCommand(...data.whyNoText);
  const texts = found.texts.flatMap(([label, text]) => [element("h5", {}, label), ...textBlock(data.shared[text])]);
  const more = `${column.show} ${found.word}`;
  if (!hasDetails) return [...texts, ...withCommand("The page has no room for these trials. This shows them:", more)];
  return texts.length ? texts : withCommand(data.whyNoInput, "");
}

function showCase(data, row, column) {
  const [found, outcome, details] = [data.cases[row], OUTCOMES[column.cells[row]], column.trials[row]];
  const pairs = (column.verdicts[row] ?? outcome.verdicts).match(/../g);
  const labels = [found.train ? "train case" : "validation case", ...found.labels];
  const body = byId("outputs-body");
  byId("outputs-title").textContent = `${found.id}, ${column.id}: ${outcome.name}`;
  body.replaceChildren(
    element("p", { className: "quiet" }, labels.join(" \u00b7 ")),
    ...aboutTheCase(data, found, column, details),
    ...pairs.map((verdicts, n) => trial(data, column, verdicts, details?.[n], n + 1, pairs.length)),
  );
  if (body.querySelector("pre i")) {
    body.append(...withCommand("Long texts are cut. This shows more:", `${column.show} ${found.word}`));
  }
  byId("outputs").showModal();
  body.scrollTop = 0;
}
