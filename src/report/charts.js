// Charts of series. Lines stretch with the page and labels are HTML, so that they are legible at any width.

const MISSING = 65535;
const CHARTS = 6;
const FEWEST_FRAMES = 20;
const DAY = 86400;
const ROUND_SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10800, 21600, 43200, DAY, 2 * DAY, 7 * DAY, 14 * DAY];

const add = (parent, tag, properties = {}) => parent.appendChild(Object.assign(document.createElement(tag), properties));

function unpack({ low, high, codes }) {
  const bytes = atob(codes);
  return Float64Array.from({ length: bytes.length / 2 }, (_, at) => {
    const code = bytes.charCodeAt(2 * at) + 256 * bytes.charCodeAt(2 * at + 1);
    return code === MISSING ? NaN : low + (high - low) * (code / (MISSING - 1));
  });
}

// A number with the digits that tell it from one a step away.
function spell(value, step) {
  const power = (number) => Math.floor(Math.log10(Math.abs(number)) + 1e-9);
  const bounded = (digits) => Math.max(0, Math.min(16, digits));
  if (Math.abs(value) < step / 2) return "0";
  if (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e10) return value.toFixed(bounded(-power(step)));
  return value.toExponential(bounded(power(value) - power(step)));
}

function roundStep(least) {
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= least * (1 - 1e-9));
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.min(20, Math.floor(high / step) - first + 1) }, (_, at) => (first + at) * step);
}

function spellTime(reckoning, time, step) {
  if (reckoning === "frames" || reckoning.numbers) return spell(time, step);
  const [date, clock] = (new Date(Math.round(1000 * time)).toJSON() ?? "T").split("T");
  const shown = clock.slice(0, step < 1 ? 12 : step < 60 ? 8 : 5);
  return reckoning === "times_of_day" ? shown : step >= DAY ? date : `${date} ${shown}`;
}

// The file, and the times from one of its frames to another.
function spellSpan({ name, reckoning, times }, first, last) {
  const step = reckoning === "frames" ? 1 : (times.at(-1) - times[0]) / (times.length - 1) || 0.01;
  const span = [...new Set([first, last])].map((frame) => spellTime(reckoning, times[frame], step)).join(" to ");
  const unit = reckoning.numbers ?? (reckoning === "frames" ? "frame" : "");
  return [name, unit === "seconds" ? `${span} s` : `${unit} ${span}`.trim()].filter(Boolean).join(", ");
}

// Round times with their labels, as many as fit in so many pixels.
function timeTicks(reckoning, low, high, pixels) {
  const isDate = reckoning === "dates";
  const least = (high - low) / Math.max(2.2, pixels / (isDate ? 110 : 90));
  if (isDate && least > ROUND_SECONDS.at(-1)) {
    const step = [1, 3, 6].find((months) => months * 30.5 * DAY >= least) ?? 12 * roundStep(Math.max(1, least / (365 * DAY)));
    const month = (time) => 12 * (new Date(1000 * time).getUTCFullYear() - 1970) + new Date(1000 * time).getUTCMonth();
    const starts = multiples(month(low), month(high), step).map((at) => Date.UTC(1970, at) / 1000);
    return starts.filter((time) => time >= low).map((time) => [time, spellTime(reckoning, time, DAY).slice(0, step < 12 ? 7 : 4)]);
  }
  const isClock = (isDate || reckoning === "times_of_day") && least > 1;
  const step = (isClock && ROUND_SECONDS.find((seconds) => seconds >= least)) || roundStep(Math.max(least, reckoning === "frames"));
  const shortened = (label) => (isDate && step < DAY ? label.slice(step < 3600 ? 11 : 5) : label);
  return multiples(low, high, step).map((time) => [time, shortened(spellTime(reckoning, time, step))]);
}

// The runs of frames at which a line has values.
function runsOf(values) {
  const runs = [[]];
  values.forEach((value, frame) => (Number.isNaN(value) ? runs.push([]) : runs.at(-1).push(frame)));
  return runs.filter((run) => run.length);
}

// Draws one channel, and returns the length of its longest label.
function chart(parent, template, name, lines, across, ticks) {
  const figure = add(parent, "figure", { className: "chart" });
  add(figure, "div", { className: "name", textContent: name });
  const plot = add(figure, "div", { className: "plot" });
  const svg = plot.appendChild(template.content.firstChild.cloneNode(true));
  const blank = svg.removeChild(svg.firstChild);
  svg.setAttribute("aria-label", name);
  const draw = (role, outline) => {
    const path = svg.appendChild(blank.cloneNode());
    path.setAttribute("class", role);
    path.setAttribute("d", outline);
  };
  let low = Infinity;
  let high = -Infinity;
  for (const value of lines.flatMap((line) => [...line.values]).filter(Number.isFinite)) {
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  if (low > high) return 0;
  const margin = 0.06 * (high - low) || 0.01 * Math.abs(high) || 1;
  const down = (value) => (100 * (high + margin - value)) / (high - low + 2 * margin);
  // A round step is at most 2.5 times the least, so there are always two labels.
  const step = roundStep((high - low + 2 * margin) / 5);
  const levels = multiples(low - margin, high + margin, step);
  draw("grid", levels.map((level) => `M0 ${down(level)}H1000`).join("") + ticks.map((x) => `M${x} 0V100`).join(""));
  const points = (values, run) => run.map((frame) => `${across[frame]} ${down(values[frame]).toFixed(2)}`).join(" ");
  const top = lines.find((line) => line.role === "high");
  for (const { role, values } of lines.filter((line) => line !== top)) {
    const closing = (run) => (role === "low" ? ` ${points(top.values, [...run].reverse())}Z` : "h0");
    draw(role, runsOf(values).map((run) => `M${points(values, run)}${closing(run)}`).join(""));
  }
  const labels = levels.map((level) => add(plot, "span", { className: "tick", textContent: spell(level, step) }));
  labels.forEach((label, at) => (label.style.top = `${down(levels[at])}%`));
  return Math.max(0, ...labels.map((label) => label.textContent.length));
}

// Charts of a few channels in a window of one stretch, with controls that reach all the others.
function view({ names, stretches, lines }, parent) {
  const controls = add(parent, "div", { className: "controls" });
  const control = (label, tag, properties) =>
    add(add(controls, "label", { textContent: label }), tag, { name: label.toLowerCase(), oninput: show, ...properties });
  const menu = (label, options) => {
    if (options.length < 2) return { selectedIndex: 0 };
    const select = control(label, "select");
    options.forEach((textContent) => add(select, "option", { textContent }));
    return select;
  };
  const pages = [...names.keys()].filter((at) => at % CHARTS === 0);
  const stretchMenu = menu("Stretch", stretches.map((stretch) => spellSpan(stretch, 0, stretch.times.length - 1)));
  const pageMenu = menu("Channels", pages.map((at) => `${at + 1} to ${Math.min(at + CHARTS, names.length)} of ${names.length}: ${names[at]}`));
  const zoom = control("Zoom", "input", { type: "range", min: 0, max: 1, step: "any", value: 0 });
  const position = control("Position", "input", { type: "range", min: 0, max: 1, step: "any", value: 0.5 });
  const keys = add(parent, "div", { className: "controls" });
  for (const { role, name } of lines.filter((line) => line.name && lines.length > 1)) {
    add(keys, "span", { className: `key ${role}`, textContent: name });
  }
  const charts = add(parent, "div");

  function show() {
    const stretch = stretches[stretchMenu.selectedIndex];
    const offset = stretches.slice(0, stretchMenu.selectedIndex).reduce((sum, { times }) => sum + times.length, 0);
    const all = stretch.times.length;
    const length = Math.round(all * Math.min(1, FEWEST_FRAMES / all) ** zoom.valueAsNumber);
    const first = Math.round((all - length) * position.valueAsNumber);
    const times = stretch.times.slice(first, first + length);
    const span = times.at(-1) - times[0] || 1;
    const place = (time) => ((1000 * (time - times[0])) / span).toFixed(2);
    const ticks = timeTicks(stretch.reckoning, times[0], times[0] + span, parent.clientWidth - 60);
    position.disabled = length === all;
    charts.replaceChildren();
    const page = pages[pageMenu.selectedIndex];
    const indents = names.slice(page, page + CHARTS).map((name, at) => {
      const cut = ({ role, channels }) => ({ role, values: unpack(channels[page + at]).subarray(offset + first, offset + first + length) });
      return chart(charts, parent.querySelector("template"), name, lines.map(cut), times.map(place), ticks.map(([time]) => place(time)));
    });
    charts.style.setProperty("--indent", `${8 + 7.7 * Math.max(...indents)}px`);
    const axis = add(charts, "div", { className: "axis" });
    add(axis, "div", { className: "span", textContent: spellSpan(stretch, first, first + length - 1) });
    for (const [time, textContent] of ticks) {
      const label = add(axis, "span", { className: "tick", textContent });
      label.style.left = `clamp(${label.offsetWidth / 2}px - var(--indent), ${place(time) / 10}%, 100% - ${label.offsetWidth / 2}px)`;
    }
  }
  addEventListener("resize", show);
  show();
}
