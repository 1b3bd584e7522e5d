// Choosing an anomaly, and filtering the history around it. The address names the choice, and
// each view follows the event `floodmark:anomaly`, whose `detail.index` counts from 0.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// What a row offers to each filter.
const FILTERS = {
  process: (row) => [row.cells[2].textContent],
  key: (row) => row.dataset.keys?.split("\n") ?? [],
  outcome: (row) => [row.cells[4].textContent].filter(Boolean),
};

function filterMenu(name, rows) {
  const values = [...new Set(rows.flatMap(FILTERS[name]))];
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const options = values.map((value) => new Option(value, value));
  return element("select", { name }, new Option("all", ""), ...options);
}

// These scroll without changing the address, so that it still names the anomaly.
function viewButtons() {
  return ["logs", "timeline"].flatMap((id) => {
    const view = document.getElementById(id);
    const onclick = () => view.scrollIntoView();
    return view ? [element("button", { type: "button", onclick }, `Show in the ${id}`)] : [];
  });
}

function addFilters(anomaly) {
  const events = anomaly.querySelector(".events");
  if (!events || anomaly.querySelector(".filters")) return;
  const rows = [...events.querySelectorAll("tbody tr:not(.gap)")];
  const menus = Object.keys(FILTERS).map((name) => filterMenu(name, rows));
  const nearby = element("input", { type: "checkbox", name: "nearby", checked: true });
  const count = element("output");
  const apply = () => {
    const used = menus.filter((menu) => menu.value);
    for (const row of rows) {
      const matches = used.every((menu) => FILTERS[menu.name](row).includes(menu.value));
      row.hidden = !matches || !(nearby.checked || row.matches(".evidence, .cited"));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    for (const gap of events.querySelectorAll(".gap")) gap.hidden = shown < rows.length;
    count.value = `${shown} of ${rows.length} events`;
  };
  const capital = (word) => word[0].toUpperCase() + word.slice(1);
  const labels = menus.map((menu) => element("label", {}, capital(menu.name), menu));
  labels.push(element("label", {}, nearby, "Nearby events"));
  events.before(element("div", { className: "filters", onchange: apply }, ...labels, count, ...viewButtons()));
  apply();
}

function scrollToEvidence(anomaly) {
  const row = anomaly.querySelector(".events .evidence:not([hidden])");
  const events = row?.closest(".events");
  if (events) events.scrollTop = row.offsetTop - events.clientHeight / 3;
}

function markOnTimeline(anomaly) {
  const line = document.querySelector("#timeline .guides .first");
  if (!line || !anomaly.dataset.at) return;
  line.style.left = anomaly.dataset.at;
  for (const mark of document.querySelectorAll("#timeline a.found")) {
    mark.ariaCurrent = mark.hash === `#${anomaly.id}` ? "true" : null;
  }
  const viewport = line.closest(".viewport");
  viewport.scrollLeft = line.parentElement.offsetLeft + line.offsetLeft - viewport.clientWidth / 2;
}

function choose(anomaly) {
  for (const other of document.querySelectorAll(".anomaly")) {
    other.open = other === anomaly;
    other.ariaCurrent = other === anomaly ? "true" : null;
  }
  const fold = anomaly.closest(".more");
  if (fold) fold.open = true;
  addFilters(anomaly);
  scrollToEvidence(anomaly);
  markOnTimeline(anomaly);
  const detail = { index: Number(anomaly.dataset.index) };
  document.dispatchEvent(new CustomEvent("floodmark:anomaly", { detail }));
}

// The address of a kind stands for its first anomaly.
function addressedAnomaly() {
  const target = document.getElementById(location.hash.slice(1));
  return target?.matches(".kind") ? target.querySelector(".anomaly") : target?.closest(".anomaly");
}

function followAddress() {
  const anomaly = addressedAnomaly();
  if (!anomaly) return false;
  choose(anomaly);
  anomaly.scrollIntoView();
  return true;
}

document.addEventListener("click", (event) => {
  // A link to the present address fires no `hashchange`.
  if (event.target.closest("a")?.href === location.href) followAddress();

  const anomaly = event.target.closest(".anomaly > summary")?.parentElement;
  if (!anomaly || anomaly.open) return;
  event.preventDefault();
  // What is above may change its height. The line that was clicked stays under the pointer.
  const top = anomaly.getBoundingClientRect().top;
  history.replaceState(null, "", `#${anomaly.id}`);
  choose(anomaly);
  scrollBy(0, anomaly.getBoundingClientRect().top - top);
});
addEventListener("hashchange", followAddress);
addEventListener("DOMContentLoaded", () => {
  const gravest = document.getElementById("anomaly-1");
  if (!followAddress() && gravest) choose(gravest);
});
