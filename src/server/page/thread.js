// Showing the open chat's messages.

const FOLLOWING_PIXELS = 40; // from the end, within which the view follows a growing answer
const GROWTH_MS = 60;
const ENDINGS = {
  length: "The answer reached its length limit.",
  stopped: "You stopped this answer.",
  unfinished: "This answer is unfinished.",
};

const articles = new WeakMap(); // by message
let editing = null; // the question whose text is in a field

const lastQuestion = (chat) => chat.messages.findLast((message) => message.role === "user");
const note = (text) => element("p", { className: "note" }, text);

// ---- Questions ----

function editor(question) {
  const field = element("textarea", { value: question.content, rows: 3, onkeydown: sendOnEnter });
  field.setAttribute("aria-label", "Your question");
  const cancel = textButton("Cancel", () => setEditing(null));
  const send = element("button", { className: "filled" }, "Ask again");
  const form = element("form", {}, field, element("div", { className: "choices" }, cancel, send));
  form.onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim() || question.images?.length) answerAgain(field.value.trim());
  };
  return form;
}

function setEditing(question) {
  editing = question;
  showThread();
  if (question) articles.get(question).querySelector("textarea").focus();
  else focusQuestion();
}

function bubble({ content, images = [] }) {
  const pictures = images.map((src) => element("img", { src, alt: "An image that you sent" }));
  return element("div", { className: "bubble" }, pictures, content && element("p", {}, content));
}

function showQuestion(article, question, index) {
  if (question === editing) return article.querySelector("form") ?? fill(article, editor(question));
  const isLast = question === lastQuestion(chat);
  const edit = iconButton("edit", "Edit the question", () => setEditing(question));
  fill(
    article,
    article.querySelector(".bubble") ?? bubble(question),
    isLast && !running && element("footer", {}, edit),
    !isLast && !isAnswered(chat.messages, index) &&
      note("Unanswered, so the model does not see it."),
  );
}

// ---- Answers ----

function figureList({ firstTokenMs, tokensPerSecond, cachedTokens, promptTokens, device } = {}) {
  const figure = (value, unit) => element("li", {}, element("b", {}, value), unit);
  const wait = firstTokenMs < 1000 ? `${firstTokenMs} ms` : `${(firstTokenMs / 1000).toFixed(1)} s`;
  return element(
    "ul",
    { className: "figures" },
    firstTokenMs >= 0 && figure(wait, " to first token"),
    tokensPerSecond > 0 && figure(formatRate(Number(tokensPerSecond)), " tokens/s"),
    promptTokens > 0 && figure(`${cachedTokens}`, ` of ${promptTokens} tokens cached`),
    device && figure(device, ""),
  );
}

function notesOn({ finish, figures: { droppedMessages, shiftedTokens, unseenImages } = {} }) {
  const tooLong = "The chat outgrew the model’s context, so";
  return [
    droppedMessages &&
    `${tooLong} it did not see the first ${counted(droppedMessages, "message")}.`,
    shiftedTokens &&
    `${tooLong} ${counted(shiftedTokens, "early token")} slid out during this answer.`,
    unseenImages &&
    `This model cannot see, so it did not get the chat’s ${counted(unseenImages, "image")}.`,
    ENDINGS[finish],
  ].filter(Boolean);
}

function answerParts() {
  const prose = () => element("div", { className: "prose" });
  return [
    element("details", {}, element("summary"), prose()),
    prose(),
    element("div"),
    element("footer"),
  ];
}

function showAnswerText(answer) {
  const [thought, text] = articles.get(answer).children;
  const isThinking = answer === running?.answer && !answer.content;
  thought.hidden = !answer.reasoning?.trim();
  thought.firstChild.textContent = isThinking ? "Thinking…" : "Reasoning";
  showMarkdown(thought.lastChild, answer.reasoning ?? "");
  showMarkdown(text, answer.content);
}

function showAnswer(article, answer) {
  if (!article.firstChild) fill(article, answerParts());
  const [, , notes, footer] = article.children;
  const isRunning = answer === running?.answer;
  const canRepeat = answer === chat.messages.at(-1) && !running;
  article.setAttribute("aria-busy", isRunning);
  showAnswerText(answer);
  fill(notes, !isRunning && notesOn(answer).map(note));
  if (isRunning) return fill(footer);
  fill(
    footer,
    figureList(answer.figures),
    copyButton("Copy the answer", answer.content),
    canRepeat && iconButton("again", "Regenerate", () => answerAgain()),
  );
}

// ---- The thread ----

function articleFor(message, index) {
  const isQuestion = message.role === "user";
  if (!articles.has(message)) {
    articles.set(message, element("article", { className: isQuestion ? "question" : "answer" }));
    articles.get(message).setAttribute("aria-label", isQuestion ? "You" : "The model");
  }
  (isQuestion ? showQuestion : showAnswer)(articles.get(message), message, index);
  return articles.get(message);
}

function retryNotice() {
  const failure = failures.get(chat);
  if (running || (!failure && chat.messages.at(-1)?.role !== "user")) return null;
  const text = element("p", {}, failure ?? "This question has no answer yet.");
  const className = failure ? "notice failure" : "notice";
  return element("div", { className }, text, textButton("Try again", () => answerAgain()));
}

function scrollToEnd() {
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
}

// Someone who has scrolled up to read is left there.
function followingTheEnd(change) {
  const { scrollHeight, scrollTop, clientHeight } = byId("scroller");
  change();
  if (scrollHeight - scrollTop - clientHeight < FOLLOWING_PIXELS) scrollToEnd();
}

function showThread() {
  byId("welcome").hidden = chat.messages.length > 0;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  document.title = chat.title ? `${chat.title} · brisk` : "brisk";
  followingTheEnd(() => {
    arrange(byId("thread"), [...chat.messages.map(articleFor), retryNotice()].filter(Boolean));
  });
}

let nextGrowth = 0;

// The browser often shares the model's CPUs, so it does not draw for every token.
function showGrowth(answer) {
  if (nextGrowth) return;
  nextGrowth = setTimeout(() => {
    nextGrowth = 0;
    followingTheEnd(() => showAnswerText(answer));
  }, GROWTH_MS);
}
