// Results as elements. Users' text only ever goes into textContent.

export const KINDS = { ok: "answered", unsure: "unsure", seen: "seen in training", unfamiliar: "unfamiliar", unread: "not read" };
const METHODS = { exact: "Read from the model’s own weights.", occlusion: "Found by hiding each part in turn." };

export const kindOf = (result) => (Object.hasOwn(KINDS, result.status) ? result.status : "unread");
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

const copyOf = (id) => document.getElementById(id).content.cloneNode(true);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
// No model is certain, so nothing is rounded to 0% or 100%.
const percent = (p) => (p < 0.01 ? "<1%" : p > 0.99 ? ">99%" : `${Math.round(100 * p)}%`);

function label(parent, result) {
  parent.querySelector(".headline").textContent = result.headline;
  const badge = parent.querySelector(".badge");
  badge.dataset.kind = kindOf(result);
  badge.textContent = KINDS[kindOf(result)];
}

export function waitingRow(name) {
  const row = copyOf("row").firstElementChild;
  Object.assign(row.querySelector(".file"), { textContent: name, title: name });
  return row;
}

// Loading a thumbnail is most of a row's cost, and loading="lazy" does not hold back a data URL.
const thumbnails = new WeakMap();
const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target: row } of entries.filter((entry) => entry.isIntersecting)) {
      Object.assign(row.querySelector("img"), { src: thumbnails.get(row), hidden: false });
      nearScreen.unobserve(row);
    }
  },
  { rootMargin: "300px" },
);

export function fillRow(row, result) {
  label(row, result);
  if (!result.picture) return;
  thumbnails.set(row, result.picture);
  nearScreen.observe(row);
}

function probabilityRow(name, result) {
  const row = copyOf("probability").firstElementChild;
  const p = result[`p_${name}`];
  row.cells[0].textContent = name;
  if (`|${result.plausible}|`.includes(`|${name}|`)) {
    row.className = "plausible";
    row.cells[0].append(" ", element("small", "plausible"));
  }
  row.querySelector("i").style.width = `${100 * p}%`;
  row.cells[2].textContent = percent(p);
  return row;
}

// `closer` is the answer with the full picture and the heat map, once it has come.
export function verdict(model, result, closer) {
  const view = copyOf("verdict");
  const part = (selector) => view.querySelector(selector);
  label(view, result);
  part(".file").textContent = result.file;
  part(".meaning").textContent = result.meaning;
  for (const name of model.classes.filter((name) => result[`screen_${name}`])) {
    const screen = element("p", `Screening for ${name}: `);
    screen.append(element("b", result[`screen_${name}`]));
    screen.className = result[`screen_${name}`];
    part(".screens").append(screen);
  }
  if (result.predicted) {
    const ranked = [...model.classes].sort((a, b) => result[`p_${b}`] - result[`p_${a}`]);
    part("tbody").append(...ranked.map((name) => probabilityRow(name, result)));
    if (model.coverage) {
      part(".aside").textContent =
        `The plausible classes are meant to include the true one for ${+(100 * model.coverage).toFixed(1)}% of new ` +
        "patients like those studied. The model knows no other classes.";
    }
    fillHeatMap(part(".heat"), result, closer);
  } else {
    for (const selector of [".heat", "table", ".aside"]) part(selector).remove();
  }
  const [figures, picture] = [part(".figures"), part(".original img")];
  if (result.picture) {
    picture.onload = () => figures.style.setProperty("--shape", Math.max(1, picture.naturalWidth / picture.naturalHeight));
    picture.src = closer?.picture ?? result.picture;
  } else {
    figures.remove();
  }
  return view;
}

function fillHeatMap(figure, result, closer) {
  const [heat, caption] = [closer?.heat_map, figure.querySelector("figcaption")];
  figure.ariaBusy = String(!closer);
  if (heat?.picture) {
    const alt = `Heat map for ${result.predicted}`;
    Object.assign(figure.querySelector("img"), { src: heat.picture, alt, hidden: false });
    caption.textContent = `Colour marks what speaks for ${result.predicted}, yellow most. ${METHODS[heat.method]}`;
  } else {
    caption.textContent = heat ? `No heat map: ${heat.reason}.` : (closer?.meaning ?? "Making the heat map…");
  }
}
