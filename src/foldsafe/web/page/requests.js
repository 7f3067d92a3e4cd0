// The server's endpoints. A failure is an Error whose message is fit to show.

async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("No answer: foldsafe serve has stopped, or the file has changed since it was chosen.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export async function describe() {
  return (await request("/api/model")).json();
}

export async function predict(items, options, signal) {
  const body = new FormData();
  for (const { name, file } of items) body.append("files", file, name);
  const response = await request(`/api/predict?${new URLSearchParams(options)}`, { method: "POST", body, signal });
  return (await response.json()).results;
}

export async function csv(results) {
  return (await request("/api/csv", { method: "POST", body: JSON.stringify({ results }) })).blob();
}
