// The grid shows one page at a time, so its size does not depend on the experiment's.
const ROWS = 20;
const COLUMNS = 25;
const FILTERS = ["search", "outcome", "column"];
const PAGES = { up: [-ROWS, 0], down: [ROWS, 0], left: [0, -COLUMNS], right: [0, COLUMNS] };
// The filters and the grid are both drawn from this, and the browser's history keeps it.
const view = { search: "", outcome: "", column: "", top: 0, left: 0, ...history.state?.grid };
let data;
let lastCell;

function filtered() {
  const words = view.search.trim().toLowerCase();
  const columns = data.columns.filter((column) => ["", column.id, column.result].includes(view.column));
  const fits = (column, row) => (view.outcome ? column.cells[row] === view.outcome : column.cells[row] !== ".");
  const rows = [...data.cases.keys()].filter((row) => {
    const { id, labels, train } = data.cases[row];
    const names = [id, ...labels, train ? "train" : ""];
    return names.some((name) => name.toLowerCase().includes(words)) && columns.some((column) => fits(column, row));
  });
  return { rows, columns: columns.filter((column) => rows.some((row) => fits(column, row))) };
}

function cell(row, column) {
  const { name, style, mark, verdicts } = OUTCOMES[column.cells[row]];
  const label = `${data.cases[row].id}, ${column.id}: ${name}`;
  const className = `cell ${style}`;
  if (!verdicts) return element("td", { ariaLabel: label }, element("span", { className, title: label }, mark));
  const key = JSON.stringify([data.cases[row].id, column.id]);
  const onclick = () => {
    lastCell = key;
    showCase(data, row, column);
  };
  return element("td", {}, element("button", { className, value: key, tabIndex: -1, ariaLabel: label, title: label, onclick }, mark));
}

function line(row, columns) {
  const { id, labels, train } = data.cases[row];
  const notes = [...(train ? ["train"] : []), ...labels].join(", ");
  const head = element("th", { scope: "row" }, element("span", {}, id), element("small", { className: "quiet", title: notes }, notes));
  return element("tr", {}, head, ...columns.map((column) => cell(row, column)));
}

function columnHead({ id, result }) {
  const link = element("a", { href: id === "draft" ? "#pool" : `#${id}`, tabIndex: -1 }, id);
  return element("th", { scope: "col", className: result === "accepted" ? result : "", title: result }, link);
}

function cellFor(key) {
  return [...byId("grid").querySelectorAll("button")].find((button) => button.value === key);
}

function draw() {
  const all = filtered();
  if (view.top >= all.rows.length) view.top = 0;
  if (view.left >= all.columns.length) view.left = 0;
  const rows = all.rows.slice(view.top, view.top + ROWS);
  const columns = all.columns.slice(view.left, view.left + COLUMNS);
  const focused = byId("grid").contains(document.activeElement) && document.activeElement.value;
  const top = element("tr", {}, element("th", { scope: "col" }, "Case"), ...columns.map(columnHead));
  byId("grid").replaceChildren(element("thead", {}, top), element("tbody", {}, ...rows.map((row) => line(row, columns))));
  const current = cellFor(focused) ?? byId("grid").querySelector("button");
  current?.setAttribute("tabindex", "0");
  if (focused) current?.focus({ preventScroll: true });
  const span = (start, shown, total) => `${start + 1} to ${start + shown.length} of ${total.length}`;
  byId("range").textContent = rows.length
    ? `Cases ${span(view.top, rows, all.rows)}; candidates ${span(view.left, columns, all.columns)}.`
    : "No case matches.";
  // A button that is really disabled would lose the keyboard's place.
  byId("up").ariaDisabled = view.top === 0;
  byId("down").ariaDisabled = view.top + ROWS >= all.rows.length;
  byId("left").ariaDisabled = view.left === 0;
  byId("right").ariaDisabled = view.left + COLUMNS >= all.columns.length;
  byId("left").hidden = byId("right").hidden = all.columns.length <= COLUMNS;
  for (const id of FILTERS) if (byId(id).value !== view[id]) byId(id).value = view[id];
}

function change(parts) {
  Object.assign(view, parts);
  draw();
  remember();
}

function remember() {
  history.replaceState({ grid: view }, "");
}

function move(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from) return;
  event.preventDefault();
  const beyond = (place) => byId("grid").rows[place.parentElement.rowIndex + step[0]]?.cells[place.cellIndex + step[1]];
  let place = beyond(from);
  while (place && !place.querySelector("button")) place = beyond(place);
  if (!place) return;
  byId("grid").querySelector('[tabindex="0"]').tabIndex = -1;
  place.firstChild.tabIndex = 0;
  place.firstChild.focus();
}

function offer(id, choices) {
  const had = [...byId(id).options].map((option) => option.value);
  if (had.join() !== choices.map(([value]) => value).join()) {
    byId(id).replaceChildren(...choices.map(([value, name]) => element("option", { value }, name)));
  }
  if (!choices.some(([value]) => value === view[id])) view[id] = "";
}

function load() {
  data = JSON.parse(byId("data").textContent);
  byId("case-grid").hidden = !data.columns.length;
  offer("column", [["", "all"], ["accepted", "accepted"], ...data.columns.map(({ id }) => [id, id])]);
  draw();
}

const outcomes = Object.entries(OUTCOMES);
offer("outcome", [["", "any"], ...outcomes.filter(([, each]) => each.verdicts).map(([code, { name }]) => [code, name])]);
for (const [, { name, style, mark }] of outcomes) {
  byId("legend").append(element("span", {}, element("span", { className: `cell ${style}` }, mark), ` ${name}`), " ");
}
for (const id of FILTERS) byId(id).oninput = () => change({ [id]: byId(id).value, top: 0, left: 0 });
for (const [id, [down, right]] of Object.entries(PAGES)) {
  byId(id).onclick = () => byId(id).ariaDisabled === "true" || change({ top: view.top + down, left: view.left + right });
}
byId("grid").onkeydown = move;
byId("outputs").onclose = () => cellFor(lastCell)?.focus({ preventScroll: true });
addEventListener("click", (event) => {
  const column = event.target.closest("[data-column]")?.dataset.column;
  if (column) change({ search: "", outcome: "", column, top: 0, left: 0 });
});
addEventListener("hashchange", remember);
addEventListener("pageshow", draw);
document.addEventListener("report-data", load);
load();
