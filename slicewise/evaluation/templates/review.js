"use strict";
const $ = (id) => document.getElementById(id);
// IDs and notes only ever become text nodes, and keys of a Map, so they can be neither markup nor `__proto__`.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const run = JSON.parse($("run").textContent), marks = new Map(run.marks), prefix = `slicewise ${run.key} `;
const LAYERS = ["evidence", "outline", "reference"], MARKS = ["right", "wrong", "unusable"];
const DIRECTIONS = { S: "upwards", A: "forwards", R: "to the right" };
let listed = [], current, view, sorted = [0, 1], wheel = 0, unexported = false;

// Marks. Each has an entry of its own in the browser's store, so that two tabs do not overwrite each other's.
const markOf = (item) => marks.get(item.case) ?? { label: item.label, mark: "", corrected_label: "", note: "" };
const marked = () => [...marks].filter(([, each]) => each.mark || each.note.trim());
function stored(action) {
  try { action(localStorage); } catch { $("unsaved").hidden = false; }
}
function restore(key, value) {
  if (value && key.startsWith(prefix)) marks.set(key.slice(prefix.length), JSON.parse(value));
}
function change(fields) {
  marks.set(current.case, { ...markOf(current), ...fields });
  stored((store) => store.setItem(prefix + current.case, JSON.stringify(markOf(current))));
  unexported = true;
  fill(current);
  showMarks();
}
function toggle(chosen) {
  const { label, mark: before } = markOf(current), mark = chosen === before ? "" : chosen;
  const others = run.classes.filter((name) => name !== label);
  change({ mark, corrected_label: mark !== "wrong" ? "" : others.length === 1 ? others[0] : run.exclude });
}
function showMarks() {
  $("progress").textContent = `${run.cases.filter((item) => markOf(item).mark).length} of ${run.cases.length} marked`;
  $("export").disabled = !marked().length;
  if (!current) return;
  const { label, mark, corrected_label, note } = markOf(current);
  for (const button of document.querySelectorAll("[data-mark]")) button.ariaPressed = button.dataset.mark === mark;
  const others = run.classes.filter((name) => name !== label).map((name) => new Option(name, name));
  $("corrected").replaceChildren(...others, new Option("left out", run.exclude));
  $("corrected").value = corrected_label;
  $("correction").hidden = mark !== "wrong";
  $("label").textContent = label;
  if ($("note").value !== note) $("note").value = note;
}
function exportMarks() {
  const formula = new RegExp(`^(?:${run.formula})`);
  // Where a spreadsheet splits lines at semicolons, a cell can also start after one.
  const guarded = (text) => (formula.test(text) ? `'${text}` : text).replace(/[;\t](?="?[=+\-@])/g, "$& ");
  const rows = marked().map(([name, each]) => run.columns.map((column) => ({ ...each, case: name })[column].trim()));
  const lines = [run.columns, ...rows].map((row) => row.map((text) => `"${guarded(text).replaceAll('"', '""')}"`));
  const file = new Blob(["\ufeff", ...lines.map((cells) => `${cells.join(",")}\r\n`)], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "review.csv" }).click();
  unexported = false;
}

// The list. A column is its heading, its value and, if that is a number, its text.
const kinds = (item) => Object.keys(item.warnings), capital = (name) => name[0].toUpperCase() + name.slice(1);
const groups = run.by.map((name, n) => [capital(name), (item) => item.groups[n]]);
const columns = [
  ["Rank", (item) => item.rank, String], ["Case", (item) => item.case], ["Label", (item) => item.label],
  ["Predicted", (item) => item.predicted], ["p(label)", (item) => item.probability, (value) => value.toFixed(3)],
  ["Mark", (item) => markOf(item).mark + (markOf(item).note && " ✎")],
  ...groups, ["Warning", (item) => kinds(item).join(", ")],
];
const order = new Intl.Collator(undefined, { numeric: true }).compare;
const filters = [
  ["Class", (item) => [item.label]], ["Model", (item) => [item.errors ? "errors" : "no errors"]],
  ...groups.map(([name, value]) => [name, (item) => [value(item) || "(blank)"]]),
  ["Warning", (item) => (kinds(item).length ? ["any", ...kinds(item)] : ["none"])],
  ["Mark", (item) => [markOf(item).mark || "unmarked"], ["unmarked", ...MARKS]],
].map(([name, values, fixed]) => {
  const options = (fixed ?? [...new Set(run.cases.flatMap(values))].sort(order)).map((each) => new Option(each, each));
  const select = element("select", { onchange: list, ariaLabel: name }, new Option("all", ""), ...options);
  $("filters").append(element("label", {}, name, select));
  return (item) => !select.value || values(item).includes(select.value);
});
function fill(item) {
  item.row.replaceChildren(...columns.map(([, value, text = String]) => element("td", {}, text(value(item)))));
}
function list() {
  const [column, sign] = sorted, [, value, isNumber] = columns[column], sought = $("search").value.trim().toLowerCase();
  const found = (item) => [item.case, item.patient].some((name) => name.toLowerCase().includes(sought));
  listed = run.cases.filter((item) => found(item) && filters.every((passes) => passes(item)));
  listed.sort((a, b) => sign * (isNumber ? value(a) - value(b) : order(value(a), value(b))));
  for (const body of [...$("table").tBodies]) body.remove();
  for (let start = 0; start < listed.length; start += 100) {
    const rows = listed.slice(start, start + 100).map((item) => item.row);
    $("table").append(element("tbody", { style: `--rows: ${rows.length}` }, ...rows));
  }
  [...$("headings").children].forEach((th, n) => (th.ariaSort = n !== column ? null : sign > 0 ? "ascending" : "descending"));
  $("shown").textContent = `${listed.length} of ${run.cases.length} cases shown.`;
}

// The open case.
function openCase(item) {
  if (!item) return;
  if (current) current.row.ariaCurrent = null;
  [current, view] = [item, undefined];
  item.row.ariaCurrent = true;
  item.row.scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", `#${item.rank}`);
  [$("start").hidden, $("case").hidden, $("picture").style.visibility] = [true, false, "hidden"];
  const repeats = item.tests > 1 ? ` It was wrong in ${item.errors} of ${item.tests} tests; this is the first.` : "";
  $("name").textContent = item.case;
  $("answer").textContent = `Patient ${item.patient}. The model says ${item.predicted}. `
    + `p(${item.label}) = ${item.probability.toFixed(3)}.${repeats}`;
  $("warnings").textContent = Object.values(item.warnings).join("\n");
  for (const id of ["position", "path", "left", "right", "top", "bottom"]) $(id).textContent = "";
  const script = element("script", { src: item.file, onload: () => script.remove() });
  script.onerror = () => item === current && ($("position").textContent = `${item.file} is missing. Keep the review folder beside this page.`);
  document.head.append(script);
  showMarks();
}
// Each case's file calls this.
function loaded(name, pictures) {
  if (name !== current.case) return;
  view = pictures;
  const names = Object.keys(view.images), before = $("modality").value, count = view.images[names[0]].length;
  $("modality").replaceChildren(...names.map((each) => new Option(each, each, false, each === before)));
  $("modality").hidden = names.length < 2;
  Object.assign($("slice"), { max: count - 1, value: view.start, disabled: count < 2 });
  for (const side of ["left", "right", "top", "bottom"]) $(side).textContent = view.sides?.[side] ?? "";
  for (const layer of LAYERS) $(`show-${layer}`).disabled = !view[layer]?.some(Boolean);
  $("picture").setAttribute("viewBox", `0 0 ${view.size.join(" ")}`);
  $("picture").style.visibility = "";
  draw();
}
function draw() {
  if (!view) return;
  const index = $("slice").valueAsNumber, images = view.images[$("modality").value];
  $("scan").setAttribute("href", images[index]);
  $("scan").style.filter = `brightness(${$("brightness").value})`;
  for (const layer of LAYERS) {
    const content = $(`show-${layer}`).checked && view[layer]?.[index];
    $(layer).style.display = content ? "" : "none";
    if (content) $(layer).setAttribute(layer === "evidence" ? "href" : "d", content);
  }
  const way = !view.sides ? ". Left and right are not known" : images.length > 1 ? `, counted ${DIRECTIONS[view.sides.last]}` : "";
  $("position").textContent = `Slice ${index + 1} of ${images.length}${way}`;
  $("path").textContent = view.files[$("modality").value];
}
const step = (by) => openCase(listed[listed.includes(current) ? listed.indexOf(current) + by : 0]);
function scrollSlices(by) {
  $("slice").valueAsNumber += by;
  draw();
}
const KEYS = new Map(Object.entries({
  arrowup: () => scrollSlices(1), arrowdown: () => scrollSlices(-1), arrowleft: () => step(-1), arrowright: () => step(1),
  e: () => $("show-evidence").click(), o: () => $("show-outline").click(), m: () => $("show-reference").click(),
  1: () => toggle("right"), 2: () => toggle("wrong"), 3: () => toggle("unusable"),
}));
onkeydown = (event) => {
  const key = event.key.toLowerCase(), typing = event.target.matches("select, #note, #search, #brightness");
  if (typing && !event.isComposing && ["escape", "enter"].includes(key)) event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(key)) return;
  event.preventDefault();
  current ? KEYS.get(key)() : step(0);
};
$("viewer").onwheel = (event) => {
  if (event.ctrlKey) return;
  event.preventDefault();
  // A touchpad sends many small steps, and a wheel one large step a notch.
  if (Math.abs((wheel += event.deltaY)) < 40) return;
  scrollSlices(-Math.sign(wheel));
  wheel = 0;
};
for (const id of ["slice", "modality", "brightness", ...LAYERS.map((layer) => `show-${layer}`)]) $(id).oninput = draw;
for (const button of document.querySelectorAll("[data-mark]")) button.onclick = () => toggle(button.dataset.mark);
$("corrected").onchange = () => change({ corrected_label: $("corrected").value });
$("note").oninput = () => change({ note: $("note").value });
[$("previous").onclick, $("next").onclick] = [() => step(-1), () => step(1)];
[$("search").oninput, $("export").onclick] = [list, exportMarks];
onbeforeunload = (event) => { if (unexported && !$("unsaved").hidden) event.preventDefault(); };
onstorage = ({ key, newValue }) => {
  restore(key, newValue);
  run.cases.filter((item) => prefix + item.case === key).forEach(fill);
  showMarks();
};

stored((store) => Object.entries(store).forEach((entry) => restore(...entry)));
columns.forEach(([name], n) => {
  const onclick = () => {
    sorted = [n, sorted[0] === n ? -sorted[1] : 1];
    list();
  };
  $("headings").append(element("th", { onclick }, element("button", {}, name)));
});
run.cases.forEach((item, n) => {
  item.rank = n + 1;
  item.row = element("tr", { className: item.errors ? "error" : "", onclick: () => openCase(item) });
  fill(item);
});
const widths = columns.map(([name], n) => 3 + Math.min(32, run.cases.reduce(
  (most, item) => Math.max(most, item.row.cells[n].textContent.length), name === "Mark" ? "unusable".length : name.length + 1,
)));
$("table").style.setProperty("--columns", widths.map((width) => `${width}fr`).join(" "));
$("table").style.minWidth = `${0.85 * widths.reduce((sum, width) => sum + width)}ch`;
list();
showMarks();
openCase(run.cases[location.hash.slice(1) - 1]);
