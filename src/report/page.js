// The report's pictures and their controls. Every frame that they show was computed when the page was written.

const byId = (id) => document.getElementById(id);

// Returns a function that shows the frame at a point: a picture, or a bar for each channel.
function frameView(parent, frames, names) {
  if (!names) {
    const picture = add(parent, "img", { alt: "The decoded frame" });
    return (point) => (picture.src = frames[point]);
  }
  const rows = frames.map((channel, at) => {
    const row = add(parent, "div", { className: "channel" });
    add(row, "span", { textContent: names[at] });
    const bar = add(row, "progress");
    const number = add(row, "span");
    const values = unpack(channel);
    return (point) => {
      bar.value = (values[point] - channel.low) / (channel.high - channel.low) || 0;
      number.textContent = spell(values[point], (channel.high - channel.low) / 100);
    };
  });
  return (point) => rows.forEach((show) => show(point));
}

// Makes a button and a slider play so many frames. Returns a function that stops them.
function player(button, slider, frames, rate, show) {
  let timer = null;
  const stop = () => {
    timer = clearInterval(timer);
    button.textContent = "Play";
  };
  slider.max = frames - 1;
  slider.oninput = () => show(slider.valueAsNumber);
  const advance = () => {
    slider.value = (slider.valueAsNumber + 1) % frames;
    slider.oninput();
  };
  button.onclick = () => {
    if (timer) return stop();
    timer = setInterval(advance, 1000 / Math.max(2, Math.min(60, rate)));
    button.textContent = "Pause";
  };
  return stop;
}

// The points are those of the grid, row by row, and then those of the path. Every control picks
// one of them, and all then show it.
function explore({ grid, points, places, frames, names, path, rate }) {
  const pad = byId("pad");
  const view = frameView(byId("decoded"), frames, names);
  let current;

  const sliders = points[0].map((_, latent) => {
    const values = points.map((point) => point[latent]);
    const label = add(byId("sliders"), "label", { textContent: `z${latent + 1}` });
    const input = add(label, "input", { type: "range", step: "any", min: Math.min(...values), max: Math.max(...values) });
    input.oninput = () => slide(latent, input.valueAsNumber);
    return { input, number: add(label, "span"), range: input.max - input.min || 1 };
  });

  function show(point) {
    current = point;
    view(point);
    byId("marker").style.left = `${100 * places[point][0]}%`;
    byId("marker").style.top = `${100 * places[point][1]}%`;
    sliders.forEach(({ input, number, range }, latent) => {
      input.value = points[point][latent];
      number.textContent = spell(points[point][latent], range / 100);
    });
    const frame = point - grid * grid;
    byId("position").textContent = frame < 0 ? "A point of the plane" : spellSpan(path, frame, frame);
  }

  const stop = player(byId("play-path"), byId("path-time"), path.times.length, rate, (frame) => show(grid * grid + frame));

  // The point whose latent is nearest to the value, and whose others have moved least. A small
  // move must still lead somewhere, or the arrow keys would stick.
  function slide(latent, value) {
    const from = points[current];
    const cost = (point) => {
      if ((point[latent] - from[latent]) * (value - from[latent]) <= 0) return Infinity;
      const apart = (z, at) => (at === latent ? 4 * (z - value) : z - from[at]) / sliders[at].range;
      return Math.hypot(...point.map(apart));
    };
    const costs = points.map(cost);
    const least = Math.min(...costs);
    stop();
    show(least < Infinity ? costs.indexOf(least) : current);
  }

  function visit(across, down) {
    const [column, row] = [across, down].map((share) => Math.max(0, Math.min(grid - 1, Math.floor(grid * share))));
    stop();
    show(row * grid + column);
  }

  pad.onpointermove = pad.onpointerdown = ({ clientX, clientY }) => {
    const { left, top, width, height } = pad.getBoundingClientRect();
    visit((clientX - left) / width, (clientY - top) / height);
  };
  pad.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    visit(...places[current].map((share, axis) => share + step[axis] / grid));
  };
  show(grid * grid);
}

function compare({ rate, source, sample }) {
  const show = (frame) => {
    byId("source-frame").src = source[frame % source.length];
    byId("sample-frame").src = sample[frame];
  };
  player(byId("play"), byId("time"), sample.length, rate, show);
  show(0);
}

function pair({ names, frames }, parent) {
  for (const { time, pictures } of frames) {
    const both = add(parent, "div", { className: "pair" });
    add(both, "p", { textContent: spellSpan(time, 0, 0) });
    pictures.forEach((src, at) => {
      const figure = add(both, "figure");
      add(figure, "img", { src, alt: names[at] });
      add(figure, "figcaption", { textContent: names[at] });
    });
  }
}

for (const element of document.querySelectorAll('script[type="application/json"]')) {
  const start = { "explorer-data": explore, "player-data": compare, "pairs-data": pair }[element.id] ?? view;
  start(JSON.parse(element.textContent), element.parentElement);
}
