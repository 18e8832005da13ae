"use strict";
// The grid shows one page at a time, so its size does not depend on the experiment's.
const ROWS = 20;
const COLUMNS = 25;
const OUTCOMES = {
  "+": { name: "repair", mark: "+", sides: [false, true] },
  "-": { name: "regression", mark: "\u2212", sides: [true, false] },
  "=": { name: "preserved", mark: "=", sides: [true, true] },
  x: { name: "unresolved", mark: "\u00d7", sides: [false, false] },
  "!": { name: "error", mark: "!", sides: [null, null] },
  ".": { name: "not run", mark: "\u00b7" },
};
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = { top: 0, left: 0 };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function filtered() {
  const [words, outcome, wanted] = ["search", "outcome", "column"].map((id) => byId(id).value);
  const columns = data.columns.filter((column) => ["", column.id, column.result].includes(wanted));
  const rows = [...data.cases.keys()].filter(
    (row) =>
      data.cases[row].slice(0, 2).join(" ").toLowerCase().includes(words.trim().toLowerCase()) &&
      (!outcome || columns.some((column) => column.cells[row] === outcome)),
  );
  const shows = (column) => !outcome || rows.some((row) => column.cells[row] === outcome);
  return { rows, columns: columns.filter(shows) };
}

function cell(row, column) {
  const { name, mark } = OUTCOMES[column.cells[row]];
  const label = `${data.cases[row][0]}, ${column.id}: ${name}`;
  const properties = { className: `cell ${name}`, tabIndex: -1, ariaLabel: label, title: label };
  return element("td", {}, element("button", { ...properties, onclick: () => showOutputs(row, column) }, mark));
}

function draw() {
  const all = filtered();
  const rows = all.rows.slice(view.top, view.top + ROWS);
  const columns = all.columns.slice(view.left, view.left + COLUMNS);
  const heads = columns.map((c) => element("th", { scope: "col", className: c.result, title: c.result }, c.id));
  const lines = rows.map((row) => {
    const [id, family, train] = data.cases[row];
    const note = element("span", { className: "quiet" }, ` ${train ? "(train)" : family}`);
    const head = element("th", { scope: "row", title: `${id} ${family}` }, id, note);
    return element("tr", {}, head, ...columns.map((column) => cell(row, column)));
  });
  const top = element("tr", {}, element("th", { scope: "col" }, "Case"), ...heads);
  byId("grid").replaceChildren(element("thead", {}, top), element("tbody", {}, ...lines));
  byId("grid").querySelector("button")?.setAttribute("tabindex", "0");
  const span = (start, shown, total) => `${start + 1} to ${start + shown.length} of ${total.length}`;
  byId("range").textContent = rows.length
    ? `Cases ${span(view.top, rows, all.rows)}; candidates ${span(view.left, columns, all.columns)}.`
    : "No case matches.";
  byId("up").disabled = view.top === 0;
  byId("down").disabled = view.top + ROWS >= all.rows.length;
  byId("left").disabled = view.left === 0;
  byId("right").disabled = view.left + COLUMNS >= all.columns.length;
  byId("left").hidden = byId("right").hidden = all.columns.length <= COLUMNS;
}

function showOutputs(row, column) {
  const outcome = OUTCOMES[column.cells[row]];
  const readable = data.withText || data.cases[row][2];
  const absent = readable ? "No output was stored." : "Held-out text is left out. --include-text adds it.";
  const side = (title, [passed, text]) =>
    element(
      "div",
      {},
      element("b", {}, `${title}: ${passed === null ? "no verdict" : passed ? "pass" : "fail"}`),
      text === null ? element("p", { className: "quiet" }, absent) : element("pre", {}, data.texts[text]),
    );
  const trials = column.trials[row] ?? (outcome.sides ? [outcome.sides.map((passed) => [passed, null])] : []);
  byId("outputs-title").textContent = `${data.cases[row][0]}, ${column.id}: ${outcome.name}`;
  byId("outputs-body").replaceChildren(
    ...trials.map(([a, b]) => element("div", { className: "sides" }, side("Parent", a), side("Candidate", b))),
  );
  byId("outputs").showModal();
}

function move(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from) return;
  event.preventDefault();
  const line = byId("grid").rows[from.parentElement.rowIndex + step[0]];
  const to = line?.cells[from.cellIndex + step[1]]?.querySelector("button");
  if (!to) return;
  byId("grid").querySelector('[tabindex="0"]').tabIndex = -1;
  to.tabIndex = 0;
  to.focus();
}

function reveal() {
  const target = byId(location.hash.slice(1));
  if (target?.tagName === "DETAILS") target.open = true;
}

addEventListener("hashchange", reveal);
reveal();
if (data.columns.length) {
  for (const [code, { name, mark }] of Object.entries(OUTCOMES)) {
    byId("outcome").append(element("option", { value: code }, name));
    byId("legend").append(element("span", {}, element("span", { className: `cell ${name}` }, mark), ` ${name}`), " ");
  }
  byId("column").append(...data.columns.map(({ id }) => element("option", { value: id }, id)));
  for (const id of ["search", "outcome", "column"]) {
    byId(id).oninput = () => {
      view.top = view.left = 0;
      draw();
    };
  }
  const pages = { up: [-ROWS, 0], down: [ROWS, 0], left: [0, -COLUMNS], right: [0, COLUMNS] };
  for (const [id, [down, right]] of Object.entries(pages)) {
    byId(id).onclick = () => {
      view.top += down;
      view.left += right;
      draw();
    };
  }
  byId("grid").onkeydown = move;
  draw();
}
