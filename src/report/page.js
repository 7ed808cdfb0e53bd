// The report's two controls. Every frame that they show was computed when the page was written.
"use strict";

const byId = (id) => document.getElementById(id);
const rounded = (value) =>
  value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e7) ? value.toExponential(1) : String(Number(Number(value).toPrecision(4)));
const add = (parent, tag, properties = {}) =>
  parent.appendChild(Object.assign(document.createElement(tag), properties));

// Returns a function that shows a frame: a picture, or a bar for each channel.
function frameView(parent, channels) {
  if (!channels) {
    const picture = add(parent, "img", { alt: "The decoded frame" });
    return (address) => (picture.src = address);
  }
  const rows = channels.map(({ name, low, high }) => {
    const row = add(parent, "div", { className: "channel", title: name });
    add(row, "span", { textContent: name });
    const [bar, number] = [add(row, "progress"), add(row, "span")];
    return (value) => {
      bar.value = (value - low) / (high - low);
      number.textContent = rounded(value);
    };
  });
  return (values) => rows.forEach((show, index) => show(values[index]));
}

// The frames are those of the grid, row by row, and then those of each slider.
function explore({ grid, stops, points, frames, channels }) {
  const [pad, marker, view] = [byId("pad"), byId("marker"), frameView(byId("decoded"), channels)];
  const sliders = [];
  let cell;

  function show(index, moved) {
    view(frames[index]);
    byId("position").textContent = points[index].map((z, i) => `z${i + 1}\u00a0=\u00a0${rounded(z)}`).join(", ");
    marker.hidden = Boolean(moved);
    sliders.filter((slider) => slider !== moved).forEach((slider) => (slider.value = (stops - 1) / 2));
  }

  function visit(column, row) {
    cell = [column, row].map((index) => Math.max(0, Math.min(grid - 1, Math.floor(index))));
    [marker.style.left, marker.style.top] = cell.map((index) => `${(100 * (index + 0.5)) / grid}%`);
    show(cell[1] * grid + cell[0]);
  }

  pad.onpointermove = pad.onpointerdown = ({ clientX, clientY }) => {
    const { left, top, width, height } = pad.getBoundingClientRect();
    visit((grid * (clientX - left)) / width, (grid * (clientY - top)) / height);
  };
  pad.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    visit(cell[0] + step[0], cell[1] + step[1]);
  };
  points[0].forEach((_, latent) => {
    const label = add(byId("sliders"), "label", { textContent: `z${latent + 1}` });
    const slider = add(label, "input", { type: "range", max: stops - 1 });
    slider.oninput = () => show(grid * grid + latent * stops + slider.valueAsNumber, slider);
    sliders.push(slider);
  });
  visit(grid / 2, grid / 2);
}

function play({ rate, source, sample }) {
  const [time, button] = [byId("time"), byId("play")];
  let timer = null;
  time.max = sample.length - 1;
  time.oninput = () => {
    byId("source-frame").src = source[time.valueAsNumber % source.length];
    byId("sample-frame").src = sample[time.valueAsNumber];
  };
  const advance = () => {
    time.value = (time.valueAsNumber + 1) % sample.length;
    time.oninput();
  };
  button.onclick = () => {
    timer = timer ? clearInterval(timer) : setInterval(advance, 1000 / Math.max(2, Math.min(60, rate)));
    button.textContent = timer ? "Pause" : "Play";
  };
  time.oninput();
}

for (const [id, start] of [["explorer-data", explore], ["player-data", play]]) {
  if (byId(id)) start(JSON.parse(byId(id).textContent));
}
