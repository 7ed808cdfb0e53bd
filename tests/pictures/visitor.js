// Uses each control of the report as a reader would, and tells the page around it what happened.
const faults = [];
addEventListener("error", (event) => faults.push(event.message ?? "a picture did not load"), true);
addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));

addEventListener("load", async () => {
  const find = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const box = (element) => element.getBoundingClientRect();
  const set = (control, properties) => Object.assign(control, properties).dispatchEvent(new Event("input"));
  const plays = async (button, state) => {
    const before = state();
    find(button).click();
    for (let tries = 0; tries < 100 && state() === before; tries++) await new Promise((done) => setTimeout(done, 50));
    find(button).click();
    return state() !== before;
  };

  // The marker's place and the first slider's value, after each move.
  const moves = [];
  const slider = find("#sliders input");
  const decoded = () => find("#decoded").innerHTML;
  const note = (changed) => moves.push([parseFloat(find("#marker").style.left), slider.valueAsNumber]) && changed;
  const changes = (act) => {
    const before = decoded();
    act();
    return note(decoded() !== before);
  };

  // Labels of one axis that touch.
  const collisions = () =>
    all(".tick + .tick").flatMap((tick) => {
      const [a, b] = [tick.previousElementSibling, tick].map(box);
      return a.left < b.right && b.left < a.right && a.top < b.bottom - 3 && b.top < a.bottom - 3 ? [tick.textContent] : [];
    });

  function browse() {
    const control = (name) => find(`#recording [name=${name}]`);
    const recording = {
      stretches: texts("#recording [name=stretch] option"),
      pieces: all("#recording path.estimate").map((path) => path.getAttribute("d").split("M").length - 1),
      levels: texts("#recording .chart:first-child .tick").map(Number),
    };
    recording.names = [...control("channels").options].flatMap((_, selectedIndex) => {
      set(control("channels"), { selectedIndex });
      return texts("#recording .name");
    });
    set(control("stretch"), { selectedIndex: 2 });
    set(control("zoom"), { value: 1 });
    set(control("position"), { value: 1 });
    return { ...recording, end: find("#recording .span").textContent };
  }

  const seen = { name: window.name, faults };
  try {
    const pad = find("#pad");
    const { left, top, width, height } = box(pad);
    const point = { clientX: left + width / 4, clientY: top + height / 4 };
    const drawn = (text) => parseFloat(getComputedStyle(text).fontSize) * (text.getScreenCTM?.().a ?? 1);
    Object.assign(seen, {
      pictures: all("img").filter((picture) => picture.naturalWidth > 0).length,
      changes: {
        pointer: changes(() => pad.dispatchEvent(new PointerEvent("pointermove", point))),
        key: changes(() => pad.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }))),
        slider: changes(() => set(slider, { value: slider.max })),
        play: note(await plays("#play-path", decoded)),
      },
      plays: find("#play") && (await plays("#play", () => find("#sample-frame").src)),
      names: texts(".channel span:first-child"),
      decoded: Number(texts(".channel span:last-child")[0]),
      stray: Boolean(find("#stray")),
      collisions: collisions(),
      recording: find("#recording [name=stretch]") && find("#recording [name=channels]") && browse(),
      overflows: document.documentElement.scrollWidth > innerWidth,
      smallestText: Math.min(...all("text, .tick, .name, p, td, label").map(drawn)),
      oneColumn: box(find("#decoded")).top >= box(find(".map")).bottom,
      paper: getComputedStyle(find(".ff-paper")).fill,
    });
    seen.collisions.push(...collisions());
    // If the marker and the slider agree, all the moves lie on one line.
    const [from, , to] = moves;
    const share = (move, axis) => (move[axis] - from[axis]) / (to[axis] - from[axis]);
    seen.disagreement = Math.max(...moves.map((move) => Math.abs(share(move, 0) - share(move, 1))));
  } catch (error) {
    faults.push(String(error));
  }
  parent.postMessage(seen, "*");
});
