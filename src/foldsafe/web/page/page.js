// The queue of files, and what the buttons and keys do. All results live here, and none on the server.

import { dropped, inOutputs, picked } from "./files.js";
import { csv, describe, predict } from "./requests.js";
import { KINDS, counted, fillRow, kindOf, verdict, waitingRow } from "./view.js";

const LANES = 2; // requests under way, so that one uploads while the model works on the other
const BATCH_FILES = 32;
const BATCH_BYTES = 32e6;
const HEAD_BYTES = 256;
const THUMBNAIL = { picture: 128 };
const CLOSER = { picture: 512, explain: true };

const $ = (id) => document.getElementById(id);
const detail = $("detail"); // beside the list, or on a phone under the chosen row
const narrow = matchMedia("(max-width: 820px)");
const itemOf = new WeakMap(); // by its element in the list
const model = await describe();
let session = newSession();

// Clearing starts a new one, so that answers still on their way land nowhere.
function newSession() {
  const counts = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, 0]));
  return { items: [], sent: 0, done: 0, lanes: 0, counts, ignored: [], chosen: null, abort: new AbortController() };
}

function add(chosen) {
  $("problem").textContent = chosen.length ? "" : "There are no files in that.";
  if (!chosen.length) return;
  const isOutput = inOutputs(chosen, model.output_marker);
  const order = new Intl.Collator("en", { numeric: true });
  for (const item of chosen.sort((a, b) => order.compare(a.name, b.name))) {
    if (isOutput(item.name)) session.ignored.push(item.name);
    else session.items.push(item);
  }
  session.chooseNext = true;
  for (let lane = session.lanes; lane < LANES; lane++) work(session);
  showTally();
}

function failed(item, status) {
  const meaning = status[0].toUpperCase() + status.slice(1).replace(/\.?$/, ".");
  return { file: item.name, status, headline: "Could not be read", meaning };
}

// The server would refuse it too, but a browser shows no answer until it has sent the whole file.
// Its first bytes still go, since they tell an image from a video or archive that is only to be ignored.
function cutIfTooLarge(item) {
  const [size, limit] = [item.file.size / 1e6, model.limits.max_file_mb];
  if (size <= limit) return;
  item.problem = `too large: ${size.toLocaleString("en")} MB, and the limit is ${limit} MB (--max-file-mb)`;
  item.file = item.file.slice(0, HEAD_BYTES);
}

function nextBatch(own) {
  const batch = [];
  const most = own.chooseNext ? BATCH_FILES / 4 : BATCH_FILES; // the first results should come soon
  let room = Math.min(BATCH_BYTES, (model.limits.max_request_mb * 1e6) / 2);
  while (own.sent < own.items.length && batch.length < most) {
    const item = own.items[own.sent];
    if (item.file) cutIfTooLarge(item);
    room -= item.file?.size ?? 0;
    if (room < 0 && batch.length) break;
    own.sent++;
    item.row = waitingRow(item.name);
    itemOf.set(item.row, item);
    $("list").append(item.row);
    if (item.file) batch.push(item);
    else record(own, item, {});
  }
  return batch;
}

async function work(own) {
  own.lanes++;
  for (let batch; own === session && (batch = nextBatch(own)).length; ) await send(own, batch);
  if (--own.lanes === 0) lookCloser(own); // unless a row is picked, the verdicts come first
  showTally();
}

async function send(own, batch) {
  const results = await predict(batch, THUMBNAIL, own.abort.signal).catch((error) => error);
  if (own !== session) return;
  if (!(results instanceof Error)) {
    batch.forEach((item, index) => record(own, item, { ...results[index], file: item.name }));
  } else if (batch.length > 1) {
    for (const item of batch) await send(own, [item]); // so that one file's fault costs no other its result
  } else {
    $("problem").textContent = results.message;
    record(own, batch[0], failed(batch[0], results.message));
  }
  showTally();
}

function record(own, item, result) {
  own.done++;
  if (result.status === "ignored") {
    own.ignored.push(item.name);
    item.row.remove();
    if (own.chosen === item) own.chooseNext = true;
    return;
  }
  item.result = item.problem ? failed(item, item.problem) : result;
  own.counts[kindOf(item.result)]++;
  fillRow(item.row, item.result);
  if (own.chooseNext || own.chosen === item) choose(item);
}

function showTally() {
  const { items, done, counts, ignored } = session;
  const begun = items.length + ignored.length > 0;
  const busy = done < items.length;
  const results = Object.values(counts).reduce((a, b) => a + b);
  const parts = Object.keys(KINDS).filter((kind) => counts[kind]).map((kind) => `${counts[kind]}\u00a0${KINDS[kind]}`);
  document.body.classList.toggle("begun", begun);
  $("results").hidden = !begun;
  $("tally").textContent = busy
    ? `Working: ${done} of ${counted(items.length, "file")}`
    : [counted(results, "image"), ...parts].join(" · ");
  Object.assign($("progress"), { hidden: !busy, max: items.length, value: done });
  $("download").disabled = busy || !results; // half a table would pass for the whole
  $("ignored").hidden = !ignored.length;
  $("ignored").firstChild.textContent = `Ignored ${counted(ignored.length, "file")}: not images, or not data`;
  if (!busy) $("ignored").lastChild.textContent = ignored.join("\n");
}

function choose(item) {
  if (session.chosen) Object.assign(session.chosen.row.firstChild, { ariaCurrent: null, tabIndex: -1 });
  Object.assign(item.row.firstChild, { ariaCurrent: "true", tabIndex: 0 });
  Object.assign(session, { chosen: item, chooseNext: false });
  showChosen();
}

function showChosen() {
  const item = session.chosen;
  detail.replaceChildren(item?.result ? verdict(model, item.result, item.closer) : "");
  (narrow.matches && item ? item.row : $("panes")).append(detail);
}

// A heat map can take seconds, so only the chosen image gets one, and only one is asked for at a time.
async function lookCloser(own) {
  if (own.looking) return;
  own.looking = true;
  for (let item; (item = own.chosen)?.result?.picture && !item.closer && own === session; ) {
    const failure = (error) => [failed(item, error.message)];
    [item.closer] = await predict([item], CLOSER, own.abort.signal).catch(failure);
    if (item === session.chosen) showChosen();
  }
  own.looking = false;
}

function goTo(row) {
  if (!itemOf.has(row)) return;
  choose(itemOf.get(row));
  lookCloser(session);
  row.firstChild.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

async function download() {
  const finished = session.items.filter((item) => item.result);
  const rows = finished.map(({ result }) => Object.fromEntries(model.columns.map((name) => [name, result[name]])));
  const href = URL.createObjectURL(await csv(rows));
  Object.assign(document.createElement("a"), { href, download: "predicted.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}

function clear() {
  session.abort.abort();
  session = newSession();
  for (const part of [$("list"), $("problem")]) part.replaceChildren();
  showChosen();
  showTally();
  $("choose-files").focus();
}

function introduce() {
  document.title = `${model.name} · foldsafe serve`;
  $("name").textContent = model.name;
  const facts = [
    model.classes.join(", "),
    model.images && `trained on ${counted(model.images, "image")}`,
    model.recipe && `recipe “${model.recipe}”`,
  ];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  $("declines").hidden = !model.declines;
  $("never-declines").hidden = model.declines;
  for (const [id, href] of Object.entries(model.documents)) Object.assign($(id), { href, hidden: false });
}

introduce();
for (const id of ["files", "folder"]) {
  $(id).onchange = () => add(picked($(id)));
  Object.assign($(`choose-${id}`), { onclick: () => $(id).click(), disabled: false });
}
$("download").onclick = () => download().catch((error) => ($("problem").textContent = error.message));
$("clear").onclick = clear;
$("list").onclick = ({ target }) => goTo(target.closest("button")?.parentElement);
$("list").onkeydown = (event) => {
  const row = event.target.closest("li");
  const { firstElementChild: Home, lastElementChild: End } = $("list");
  const rows = { ArrowUp: row.previousElementSibling, ArrowDown: row.nextElementSibling, Home, End };
  if (!(event.key in rows)) return;
  event.preventDefault();
  goTo(rows[event.key]);
};
narrow.onchange = showChosen;

// The whole window takes a drop: otherwise a near miss would open the file in place of the page.
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = async (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  add(await dropped(event.dataTransfer));
};
document.ondragstart = (event) => event.preventDefault(); // a heat map dragged astray is no upload
