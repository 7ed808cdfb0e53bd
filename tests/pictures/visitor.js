// Uses each control of the report as a reader would, and writes down what happened.
const faults = [];
addEventListener("error", (event) => faults.push(event.message ?? "a picture did not load"), true);
addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));

addEventListener("load", async () => {
  const find = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const wait = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
  const changes = (act) => {
    const before = find("#decoded").innerHTML;
    act();
    return find("#decoded").innerHTML !== before;
  };
  const [pad, slider] = [find("#pad"), find("#sliders input")];
  const { left, top, width, height } = pad.getBoundingClientRect();
  const point = { clientX: left + width / 4, clientY: top + height / 4 };
  const seen = {
    faults,
    pictures: all("img").filter((picture) => picture.naturalWidth > 0).length,
    changes: {
      pointer: changes(() => pad.dispatchEvent(new PointerEvent("pointermove", point))),
      key: changes(() => pad.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }))),
      slider: changes(() => {
        slider.value = slider.max;
        slider.dispatchEvent(new Event("input"));
      }),
    },
    names: all(".channel span:first-child").map((name) => name.textContent),
    stray: Boolean(find("#stray")),
    overflows: document.documentElement.scrollWidth > innerWidth,
    paper: getComputedStyle(find(".ff-paper")).fill,
  };
  if (find("#play")) {
    const first = find("#sample-frame").src;
    find("#play").click();
    await wait(300);
    find("#play").click();
    seen.plays = find("#sample-frame").src !== first;
  }
  // These three would be written as entities.
  const text = JSON.stringify(seen).replace(/[<>&]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
  document.body.appendChild(document.createElement("output")).textContent = text;
});
