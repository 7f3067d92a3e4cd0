// What was dropped or picked, as a list of { name, file }, or { name, problem } for what cannot be opened.

export function picked(input) {
  const chosen = [...input.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
  input.value = ""; // so that the same files can be picked again
  return chosen;
}

export async function dropped(transfer) {
  // A drop's items are gone after the first await, so all are taken at once.
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    return entry?.isDirectory ? within(entry) : [{ name: file.name, file }];
  });
  return (await Promise.all(found)).flat();
}

async function within(entry) {
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ name, file: await new Promise((...then) => entry.file(...then)) }];
    const reader = entry.createReader();
    const entries = [];
    // A reader gives at most a hundred at a time.
    for (let some; (some = await new Promise((...then) => reader.readEntries(...then))).length; ) entries.push(...some);
    return (await Promise.all(entries.map(within))).flat();
  } catch (error) {
    return [{ name, problem: `cannot be opened: ${error.name}` }];
  }
}

// Whether a name lies in one of foldsafe's own output folders, such as one of heat maps, below the one given.
export function inOutputs(chosen, marker) {
  const markers = chosen.map(({ name }) => name).filter((name) => name.endsWith(`/${marker}`));
  const folders = markers.map((name) => name.slice(0, -marker.length)).filter((folder) => folder.split("/").length > 2);
  return (name) => folders.some((folder) => name.startsWith(folder));
}
