// Steps through the frames of the replicas' logs. Only the current frame stays in the document.
"use strict";

(() => {
  const section = document.getElementById("logs");
  const stage = section.querySelector(".stage");
  const stepper = section.querySelector(".stepper");
  const slider = stepper.querySelector("input");
  const chooser = section.querySelector("select");
  const buttons = stepper.querySelectorAll("[data-go]");

  const views = [...stage.querySelectorAll(".view")].map((element) => ({
    element,
    frames: [...element.querySelectorAll(".frame")].sort((a, b) => a.dataset.number - b.dataset.number),
    opening: Number(element.dataset.opening),
    anomalies: new Map(
      element.dataset.anomalies.split(" ").filter(Boolean).map((pair) => pair.split(":").map(Number)),
    ),
  }));
  let view;
  let current;

  function target(move) {
    const last = view.frames.length - 1;
    return { first: 0, previous: Math.max(current - 1, 0), next: Math.min(current + 1, last), last }[move];
  }

  function show(frame) {
    current = frame;
    view.element.replaceChildren(view.frames[frame]);
    section.dataset.frame = slider.value = frame;
    stepper.querySelector("output").textContent = `${frame + 1} of ${view.frames.length}`;
    // A disabled button would drop the keyboard's focus.
    for (const button of buttons) button.setAttribute("aria-disabled", target(button.dataset.go) === frame);
  }

  function open(chosen, frame = chosen.opening) {
    view = chosen;
    stage.replaceChildren(view.element);
    section.dataset.frames = view.frames.length;
    slider.max = view.frames.length - 1;
    stepper.hidden = view.frames.length === 1;
    if (chooser) chooser.selectedIndex = views.indexOf(view);
    show(frame);
  }

  for (const button of buttons) button.addEventListener("click", () => show(target(button.dataset.go)));
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  chooser?.addEventListener("change", () => open(views[chooser.selectedIndex]));

  document.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: "previous", ArrowRight: "next" }[event.key];
    const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (!move || modified || document.activeElement?.closest("input, select, textarea")) return;
    show(target(move));
  });

  document.addEventListener("floodmark:anomaly", ({ detail: { index } }) => {
    const home = views.find(({ anomalies }) => anomalies.has(index));
    if (home) open(home, home.anomalies.get(index));
  });

  section.querySelector(".controls").hidden = false;
  open(views[0]);
})();
