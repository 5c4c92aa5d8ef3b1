// The speed panel: this page's answers against the machine's limit, and the doctor's findings.

const POLL_MS = 1000;
const SAMPLE_MS = 250;
const WINDOW_MS = 1000; // over which the live rate is taken
const GRAPH = { width: 240, height: 72, fewestSamples: 8, mostSamples: 240 };

const pace = { arrivals: [], samples: [], sampledAt: 0, rate: 0, isLive: false };

const formatRate = (rate) => rate.toFixed(rate < 100 ? 1 : 0);
const knownLimit = () => server.doctor?.limit.tokens_per_second;

function formatBytes(bytes) {
  const [size, unit] = bytes >= 1e9 ? [bytes / 1e9, "GB"] : [bytes / 1e6, "MB"];
  return `${Number(size.toPrecision(3))} ${unit}`;
}

// ---- Live speed ----

function drawGraph() {
  const { samples } = pace;
  const top = 1.1 * Math.max(knownLimit() ?? 1, ...samples);
  const x = (index) => (index * GRAPH.width) / Math.max(samples.length - 1, GRAPH.fewestSamples);
  const y = (rate) => GRAPH.height * (1 - rate / top);
  const points = samples.map((rate, index) => `${x(index)},${y(rate)}`).join(" ");
  const floor = `${x(samples.length - 1)},${y(0)} 0,${y(0)}`;
  byId("graph-line").setAttribute("points", points);
  byId("graph-area").setAttribute("points", points && `${points} ${floor}`);
  byId("graph-limit").setAttribute("d", knownLimit() ? `M0 ${y(knownLimit())}H${GRAPH.width}` : "");
}

function describeShare() {
  if (!pace.rate) return "Shown here as an answer is written.";
  if (!knownLimit()) {
    return server.doctor?.limit.state === "pending" ? "The machine’s limit is not known yet." : "";
  }
  const percent = Math.round((100 * pace.rate) / knownLimit());
  const share = `${percent}% of this machine’s limit, which is the dashed line.`;
  const beats = percent > 100 && !pace.isLive;
  return beats ? `${share} That is an estimate, and guessing ahead can beat it.` : share;
}

function showPace() {
  byId("rate").textContent = pace.rate ? formatRate(pace.rate) : "0";
  byId("rate").classList.toggle("none", !pace.rate);
  byId("rate-unit").textContent = pace.rate && !pace.isLive ? "tokens/s, last answer" : "tokens/s";
  byId("share").textContent = describeShare();
  drawGraph();
}

function beginPace() {
  Object.assign(pace, { arrivals: [], samples: [], rate: 0, isLive: true });
  showPace();
}

function notePace(now) {
  const { arrivals, samples } = pace;
  arrivals.push(now);
  while (now - arrivals[1] > WINDOW_MS) arrivals.shift();
  if (now - Math.max(arrivals[0], pace.sampledAt) < SAMPLE_MS) return;
  pace.sampledAt = now;
  pace.rate = (1000 * (arrivals.length - 1)) / (now - arrivals[0]);
  if (samples.push(pace.rate) > GRAPH.mostSamples) samples.shift();
  showPace();
}

// The server's own figure, if the answer ran to its end, replaces the one counted here.
function endPace(rate) {
  Object.assign(pace, { rate: rate ?? pace.rate, isLive: false });
  showPace();
}

// ---- The doctor's report ----

function limitFacts({ limit }) {
  if (limit.state === "pending") return [["Limit", "not known until idle"]];
  if (limit.state !== "known") return [["Limit", "not measured here"]];
  return [
    ["Limit", `${formatRate(limit.tokens_per_second)} tokens/s`],
    ["Set by", limit.set_by === "memory" ? "memory bandwidth" : "arithmetic"],
    ["Memory reads", `${formatBytes(limit.read_bytes_per_second)}/s`],
    ["A token needs", formatBytes(limit.bytes_per_token)],
  ];
}

function machineFacts(report) {
  const waiting = report.waiting ? `, ${report.waiting} waiting` : "";
  return [
    ...limitFacts(report),
    ["Device", `${report.device}, ${counted(report.threads, "thread")}`],
    ["Kernels", report.kernels],
    ["Requests", report.running || waiting ? `${report.running} running${waiting}` : "none"],
  ];
}

function findingItem({ severity, message, fix }) {
  const label = severity !== "info" && element("b", {}, sentence(severity), " ");
  const cure = element("p", { className: "fix" }, `Fix: ${fix}.`);
  return element("li", { className: severity }, element("p", {}, label, sentence(message)), cure);
}

function findingItems(findings) {
  if (!findings) return element("li", {}, "Not known yet.");
  if (findings.length > 0) return findings.map(findingItem);
  return element("li", { className: "healthy" }, "Nothing found that holds it back.");
}

let shownReport;

function showReport(report) {
  if (JSON.stringify(report) === shownReport) return; // so that a selection survives
  shownReport = JSON.stringify(report);
  const facts = report ? machineFacts(report) : [["Server", "not connected"]];
  const row = ([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value));
  fill(byId("facts"), facts.map(row));
  fill(byId("findings"), findingItems(report?.findings));
  showPace();
}

let nextPoll = 0;

// Asks once, and goes on asking while the panel can be seen.
async function pollDoctor() {
  try {
    if (server.isReady) server.doctor = await askJson("doctor");
  } catch (error) {
    reconnectAfter(error);
  }
  showReport(server.isReady ? server.doctor : null);
  clearTimeout(nextPoll);
  if (server.isReady && !byId("speed").hidden && !document.hidden) {
    nextPoll = setTimeout(pollDoctor, POLL_MS);
  }
}
