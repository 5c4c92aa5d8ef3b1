// Asking the model, and taking in its answer. One answer is written at a time.

const CHECKPOINT_MS = 2000; // between saves of an answer that is still growing
const TITLE_LENGTH = 60;

let running = null; // { chat, answer, stopper }
const failures = new WeakMap(); // by chat: why its last request failed

// ---- The request ----

// Templates want turns to alternate, so a question without an answer is left out.
const isAnswered = (messages, at) =>
  messages[at + 1]?.role === "assistant" && messages[at + 1].content;

function sentMessages(messages) {
  const last = messages.length - 1;
  return messages.filter((message, at) =>
    message.role === "user" ? at === last || isAnswered(messages, at) : message.content
  );
}

function wireMessage({ role, content, images = [] }) {
  if (images.length === 0 || !canSee()) return { role, content };
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: content ? [...parts, { type: "text", text: content }] : parts };
}

function requestFor(messages) {
  const { instructions, temperature } = chosenSettings();
  const system = instructions ? [{ role: "system", content: instructions }] : [];
  const turns = messages.map(wireMessage);
  return { messages: [...system, ...turns], temperature, stream: true, truncation: "auto" };
}

// ---- The reply ----

function takeCosts(figures, { timings, context_usage: usage }) {
  Object.assign(figures, {
    tokensPerSecond: timings.predicted_per_second,
    cachedTokens: timings.cache_n,
    promptTokens: timings.cache_n + timings.prompt_n,
    droppedMessages: usage.dropped_messages,
    shiftedTokens: usage.shifted_tokens,
  });
}

// True if the chunk had a token's text.
function takeChunk(answer, chunk) {
  const { delta = {}, finish_reason: finish } = chunk.choices[0] ?? {};
  answer.content += delta.content ?? "";
  answer.reasoning += delta.reasoning_content ?? "";
  answer.finish = finish ?? answer.finish;
  answer.model = chunk.model;
  if (chunk.timings) takeCosts(answer.figures, chunk);
  return Boolean(delta.content || delta.reasoning_content);
}

async function streamAnswer({ chat: asked, answer, stopper }, messages) {
  if (!server.isReady) await connect(); // it may be back, and with another model
  const images = messages.flatMap((message) => message.images ?? []);
  answer.figures = { device: server.doctor?.device, unseenImages: canSee() ? 0 : images.length };
  const start = performance.now();
  let savedAt = start;
  for await (const chunk of streamChat(requestFor(messages), stopper.signal)) {
    if (!takeChunk(answer, chunk)) continue;
    const now = performance.now();
    answer.figures.firstTokenMs ??= Math.round(now - start);
    notePace(now);
    showGrowth(answer);
    if (now - savedAt < CHECKPOINT_MS) continue;
    savedAt = now;
    saveChat(asked);
  }
}

function noteFailure({ chat: asked, answer, stopper }, error) {
  if (stopper.signal.aborted) {
    answer.finish = "stopped";
    return;
  }
  failures.set(asked, sentence(error.message));
  reconnectAfter(error);
}

// `fallback` is what the chat goes back to if nothing comes, so that a failure loses no answer.
async function answerLastQuestion(asked, fallback) {
  const messages = sentMessages(asked.messages);
  const answer = { role: "assistant", content: "", reasoning: "", finish: "unfinished" };
  const task = { chat: asked, answer, stopper: new AbortController() };
  running = task;
  asked.messages = [...asked.messages, answer];
  failures.delete(asked);
  showThread();
  scrollToEnd();
  beginPace();
  announce("Answering");
  await streamAnswer(task, messages).catch((error) => noteFailure(task, error));
  const wasCutShort = ["unfinished", "stopped"].includes(answer.finish);
  if (wasCutShort && !answer.content && !answer.reasoning) asked.messages = fallback;
  answer.figures.device ??= server.doctor?.device;
  running = null;
  saveChat(asked);
  endPace(answer.figures.tokensPerSecond);
  pollDoctor();
  const hadFocus = document.activeElement === byId("stop");
  showThread();
  if (hadFocus) focusQuestion();
  const text = articles.get(answer).children[1].innerText;
  announce(failures.get(asked) ?? [text, ...notesOn(answer)].join(" "));
}

// ---- The interface ----

function titleFrom(content) {
  return [...content.replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("") || "An image";
}

function askQuestion(content, images) {
  editing = null;
  chat.title ||= titleFrom(content);
  chat.messages = [...chat.messages, { role: "user", content, images }];
  showAddress();
  saveChat(chat);
  answerLastQuestion(chat, chat.messages);
}

// Answers the last question afresh. New wording for it replaces the old, and the old answer too.
function answerAgain(wording) {
  if (running) return;
  const before = chat.messages;
  const question = lastQuestion(chat);
  const earlier = before.slice(0, before.indexOf(question));
  const isReworded = wording !== undefined && wording !== question.content;
  editing = null;
  chat.messages = [...earlier, isReworded ? { ...question, content: wording } : question];
  if (isReworded && earlier.length === 0) chat.title = titleFrom(wording);
  if (isReworded) saveChat(chat);
  answerLastQuestion(chat, isReworded ? chat.messages : before);
  focusQuestion();
}

function stopAnswer() {
  running?.stopper.abort();
}
