function start(root, { dials, pictures }) {
  const choices = [...root.querySelectorAll(".rvos-choices button")];
  const [dial, time] = root.querySelectorAll("input");
  const viewer = root.querySelector(".rvos-viewer");
  const play = viewer.querySelector("button");
  let stops = [];

  // The player keeps its place, and goes on playing.
  function turn() {
    const { name, gains, text, length, shown, holds, layers, j } = stops[read(dial, (n) => stops[n].name)];
    dial.setAttribute("aria-valuetext", name);
    root.querySelectorAll("tbody td").forEach((cell, n) => (cell.textContent = gains[n]));
    viewer.querySelector(".rvos-title").textContent = `One clip: ${text}`;
    for (const chart of viewer.querySelectorAll("svg")) chart.setAttribute("viewBox", `0 0 ${shown.length} 1`);
    time.max = shown.length - 1;

    const [frames, ...masks] = layers;
    const tracks = masks.map((mask, n) => ({ layers: [frames, mask], j: j[n - 1] ?? [] }));
    const notes = shown.map((t, n) => `Frame ${t} of ${length}. The sentence ${holds[n] ? "holds" : "cannot be checked"} here.`);
    const playing = play.textContent === "Pause";
    if (playing) play.click();
    film(viewer, { pictures, notes, tracks });
    if (playing) play.click();
  }
  function choose(chosen) {
    choices.forEach((button, n) => button.setAttribute("aria-pressed", n === chosen));
    stops = dials[chosen];
    dial.max = stops.length - 1;
    dial.setAttribute("aria-label", choices[chosen].textContent);
    turn();
  }
  choices.forEach((button, n) => (button.onclick = () => choose(n)));
  dial.oninput = turn;
  choose(0);
}
