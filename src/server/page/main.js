// The frame around the chat, the keyboard, and starting up.

const isNarrow = matchMedia("(max-width: 1050px)");
const isTouched = matchMedia("(pointer: coarse)");
const SIDES = ["chats", "speed"];

// ---- The sides, which are drawers on a narrow screen ----

const openDrawer = () => isNarrow.matches && SIDES.find((side) => !byId(side).hidden);

function showSide(side, shown) {
  byId(side).hidden = !shown;
  byId(`${side}-toggle`).setAttribute("aria-expanded", shown);
  byId("main").inert = Boolean(openDrawer());
  byId("shade").hidden = !openDrawer();
  if (side === "speed" && shown) pollDoctor();
}

function toggleSide(side) {
  showSide(side, byId(side).hidden);
  if (isNarrow.matches) byId(side).querySelector(".close").focus();
  else remember(side, byId(side).hidden ? "hidden" : "shown");
}

function closeDrawers() {
  const side = openDrawer();
  if (!side) return;
  showSide(side, false);
  byId(`${side}-toggle`).focus();
}

function layOutSides() {
  for (const side of SIDES) showSide(side, !isNarrow.matches && recall(side) !== "hidden");
}

function setUpSides() {
  for (const side of SIDES) {
    byId(`${side}-toggle`).onclick = () => toggleSide(side);
    byId(side).querySelector(".close").onclick = closeDrawers;
  }
  byId("shade").onclick = closeDrawers;
  isNarrow.onchange = layOutSides;
  layOutSides();
}

// ---- Writing a question ----

// On a phone that would cover the answer with the keyboard.
function focusQuestion() {
  if (!isTouched.matches) byId("question").focus();
}

function fitQuestion() {
  const field = byId("question");
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

// A phone has no Shift+Enter, and Enter during composition only confirms a word.
function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouched.matches) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

async function sendQuestion(event) {
  event.preventDefault();
  await attaching;
  const content = byId("question").value.trim();
  if (running || (!content && attached.length === 0)) return;
  askQuestion(content, attached);
  setAttached([]);
  byId("question").value = "";
  fitQuestion();
  focusQuestion();
}

function onQuestionKey(event) {
  const question = lastQuestion(chat);
  if (event.key !== "ArrowUp" || event.target.value || !question || running) {
    return sendOnEnter(event);
  }
  event.preventDefault();
  setEditing(question);
}

function onEscape() {
  if (document.querySelector("dialog[open]")) return;
  if (openDrawer()) closeDrawers();
  else if (editing) setEditing(null);
  else stopAnswer();
}

function setUpComposer() {
  byId("composer").onsubmit = sendQuestion;
  byId("question").oninput = fitQuestion;
  byId("question").onkeydown = onQuestionKey;
  byId("stop").onclick = stopAnswer;
  addEventListener("keydown", (event) => event.key === "Escape" && onEscape());
}

// ---- Starting ----

function showModel() {
  const { model_alias: name, default_generation_settings: defaults } = server.props;
  const context = `This model keeps ${counted(defaults.n_ctx, "token")} in view`;
  byId("model").textContent = name;
  byId("welcome-detail").textContent = canSee() ? `${context}, and can see images.` : `${context}.`;
  byId("temperature").placeholder = defaults.params.temperature;
  byId("attach").hidden = !canSee();
}

for (const button of document.querySelectorAll("[data-icon]")) {
  button.prepend(icon(button.dataset.icon));
  button.title = button.getAttribute("aria-label") ?? "";
}
addEventListener("server", () => {
  if (server.isReady) showModel();
  pollDoctor();
});
document.onvisibilitychange = pollDoctor;
byId("key-form").onsubmit = takeKey;
setUpSettings();
setUpSides();
setUpChats();
setUpImages();
setUpComposer();
focusQuestion();
openAddressed();
connect();
