// The address of a run's page holds all that a reader has chosen: `#logs?anomaly=3&frame=7&zoom=4`.
// Each part of the page follows the event `floodmark:address`, and writes its own choices back.

const address = {
  read() {
    const [place, query] = location.hash.slice(1).split("?");
    return { ...Object.fromEntries(new URLSearchParams(query)), place };
  },
  // An empty value drops its name.
  with(changes) {
    const { place, ...rest } = { ...this.read(), ...changes };
    const query = String(new URLSearchParams(Object.entries(rest).filter(([, value]) => value !== "")));
    return `#${place}${query && "?"}${query}`;
  },
  note(changes) {
    history.replaceState(null, "", this.with(changes));
  },
  // The browser's Back leads to where the reader was.
  go(changes) {
    history.pushState(null, "", this.with(changes));
    followAddress();
  },
};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function followAddress() {
  const detail = address.read();
  document.dispatchEvent(new CustomEvent("floodmark:address", { detail }));
  document.getElementById(detail.place)?.scrollIntoView();
}

addEventListener("hashchange", followAddress);
addEventListener("DOMContentLoaded", () => {
  const up = Number(address.read().up);
  if (Number.isInteger(up) && up > 0 && up < 9) {
    const href = `${"../".repeat(up)}index.html`;
    document.querySelector(".masthead nav").prepend(element("a", { href }, "‹ All runs"));
  }
  followAddress();
});
