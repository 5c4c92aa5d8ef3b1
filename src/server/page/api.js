// Talking to the server. Paths are relative, so that the page also works behind a proxy's prefix.

const RETRY_MS = 1000;

const server = {
  key: recall("key"),
  props: null, // the last that it gave
  doctor: null, // likewise
  isReady: false,
};

// status is 0 if there was no reply.
const serverError = (status, message) => Object.assign(new Error(message), { status });

// Without a body, it gets.
async function ask(path, body, signal) {
  const keyBytes = String.fromCharCode(...new TextEncoder().encode(server.key));
  const headers = server.key ? { Authorization: `Bearer ${keyBytes}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
  const response = await fetch(path, { ...options, cache: "no-store" }).catch(() => {
    throw serverError(0, "the server cannot be reached");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw serverError(
    response.status,
    refusal?.error?.message ?? `the server said ${response.status}`,
  );
}

const askJson = async (path) => (await ask(path)).json();

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "";;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
}

async function* streamChat(body, signal) {
  for await (const line of linesOf(await ask("v1/chat/completions", body, signal))) {
    if (!line.startsWith("data:")) continue;
    const data = line.slice("data:".length).trim();
    if (data === "[DONE]") return;
    const chunk = JSON.parse(data);
    if (chunk.error) throw serverError(500, chunk.error.message);
    yield chunk;
  }
  throw serverError(0, "the connection to the server was lost");
}

// ---- Connecting ----

let nextAttempt = 0;

function askForKey() {
  byId("key-help").textContent = server.key
    ? "The server did not accept that key."
    : "The one given to brisk with --api-key.";
  if (!byId("key-dialog").open) byId("key-dialog").showModal();
  byId("key").select();
}

function takeKey() {
  server.key = byId("key").value.trim();
  remember("key", server.key, "sessionStorage");
  remember("key", byId("keep-key").checked ? server.key : "");
  connect();
}

function showAbsence({ status }) {
  if (status === 401) {
    showNotice("server", "The server needs its API key.", textButton("Enter it", askForKey));
    return askForKey();
  }
  const cause = status === 503 ? "The model is loading." : "The server is not answering.";
  showNotice("server", `${cause} This page connects when it is ready.`, null);
  clearTimeout(nextAttempt);
  nextAttempt = setTimeout(connect, RETRY_MS);
}

// Tries until the server is ready, or wants a key. Each try sends the window a "server" event.
async function connect() {
  try {
    server.props = await askJson("props");
    server.isReady = true;
    clearNotice("server");
  } catch (error) {
    server.isReady = false;
    showAbsence(error);
  }
  dispatchEvent(new Event("server"));
}

// After a failed request, in case the server has gone, restarted or changed its key.
function reconnectAfter(error) {
  if ([0, 401, 503].includes(error.status)) connect();
}
