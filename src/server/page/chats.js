// The list of chats: opening, saving, deleting, exporting and importing them.

let chat = newChat(); // the open one
const unsaved = new Set(); // chats that the store refused, which live as long as the page
const deleted = new WeakSet();
let storeTurn = Promise.resolve();

// One at a time, since a write needs the revision that the one before it made.
function inTurn(work) {
  const result = storeTurn.then(work);
  storeTurn = result.catch(() => {});
  return result;
}

// What the page holds of a chat is newer than what the store does.
const heldChat = (id) => [running?.chat, ...unsaved].find((held) => held?.id === id);
const findChat = async (id) => heldChat(id) ?? (await inTurn(() => readStored(id)));

function orNotice(failure, work) {
  return work().catch((error) => showNotice("chats", `${failure}: ${storeFault(error)}.`));
}

// ---- The list ----

let shownList;

function chatItem({ id, title, isUnsaved }) {
  const mark = isUnsaved && element("em", {}, "Not saved");
  const opener = element("a", { href: `#${id}`, title, onclick: closeDrawers }, mark, title);
  if (id === chat.id) opener.setAttribute("aria-current", "page");
  const exportIt = () =>
    orNotice("It cannot be exported", async () => download([await findChat(id)]));
  const exporter = iconButton("export", `Export “${title}”`, exportIt);
  const remover = iconButton("delete", `Delete “${title}”`, () => confirmDeletion(id, title));
  return element("li", {}, opener, exporter, remover);
}

async function showList() {
  const stored = (await orNotice("Saved chats cannot be read", listStored)) ?? [];
  const held = [...unsaved].reverse().map(({ id, title }) => ({ id, title, isUnsaved: true }));
  const entries = [...held, ...stored.filter(({ id }) => !held.some((entry) => entry.id === id))];
  if (JSON.stringify([chat.id, entries]) === shownList) return; // so that the focus survives
  shownList = JSON.stringify([chat.id, entries]);
  fill(byId("chat-list"), entries.map(chatItem));
}

// ---- Opening and saving ----

const addressedId = () => location.hash.slice(1);

function showAddress() {
  history.replaceState(null, "", chat.messages.length > 0 ? `#${chat.id}` : location.pathname);
}

function openChat(opened) {
  chat = opened;
  showAddress();
  showThread();
  scrollToEnd();
  showList();
}

async function openAddressed() {
  const id = addressedId();
  const found = await orNotice("That chat cannot be opened", async () => {
    const record = id && (await findChat(id));
    if (id && !record) throw new Error("it is not in this browser");
    return record && checkChat(record);
  });
  if (id !== addressedId()) return;
  openChat(found || newChat());
  if (found) focusQuestion();
}

function noteRefusal(refused, error) {
  unsaved.add(refused);
  const text = `Not saved: ${storeFault(error)}. Export what you need before you close this page.`;
  showNotice("unsaved", text, textButton("Export", () => download([...unsaved])));
}

function dropUnsaved(safe) {
  unsaved.delete(safe);
  if (unsaved.size === 0) clearNotice("unsaved");
}

async function saveChat(changed) {
  changed.updated = Date.now();
  try {
    const forked = await inTurn(() => !deleted.has(changed) && writeStored(changed));
    dropUnsaved(changed);
    if (forked) {
      showNotice("chats", "Another tab changed this chat too, so both versions are kept.");
    }
    if (forked && changed === chat) showAddress();
  } catch (error) {
    noteRefusal(changed, error);
  }
  await showList();
}

// A chat that is being changed here stays as it is, and becomes a copy when it is saved.
async function followOtherTab({ data: id }) {
  const stored = id === chat.id && (await readStored(id).catch(() => null));
  const isUntouched = id === chat.id && !heldChat(id) && !chat.messages.includes(editing);
  if (stored?.format === FORMAT && stored.revision > chat.revision && isUntouched) {
    chat = stored;
    showThread();
  }
  showList();
}

// ---- Deleting ----

async function deleteChat(id) {
  const held = heldChat(id);
  if (held) deleted.add(held);
  if (held && held === running?.chat) stopAnswer();
  dropUnsaved(held);
  await orNotice("It cannot be deleted from the store", () => inTurn(() => deleteStored(id)));
  if (id === chat.id) openChat(newChat());
  else showList();
  byId("new-chat").focus();
  for (const refused of unsaved) saveChat(refused); // there may be room now
}

function confirmDeletion(id, title) {
  const dialog = Object.assign(byId("delete-dialog"), { returnValue: "" });
  byId("delete-name").textContent = `“${title}” will be gone from this browser for good.`;
  dialog.onclose = () => dialog.returnValue === "delete" && deleteChat(id);
  dialog.showModal();
}

// ---- Files ----

function download(chats) {
  const file = new Blob([JSON.stringify({ format: FORMAT, chats })], { type: "application/json" });
  const name = `brisk-${chats.length === 1 ? chats[0].title : "chats"}.json`;
  const href = URL.createObjectURL(file);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function exportAll() {
  const stored = await orNotice("Saved chats cannot be exported", () => inTurn(readAllStored));
  if (stored || unsaved.size > 0) download([...unsaved, ...(stored ?? [])]);
}

// Nothing is replaced: a chat that differs from the stored one with its id becomes a copy.
async function importChats(file) {
  const { format, chats } = JSON.parse(await file.text()) ?? {};
  if (format > FORMAT) throw new Error(NEWER);
  if (!Array.isArray(chats)) throw new Error("it holds no chats");
  for (const added of chats.map(checkChat)) {
    const stored = await readStored(added.id);
    if (JSON.stringify(stored?.messages) !== JSON.stringify(added.messages)) {
      await inTurn(() => writeStored({ ...added, revision: null }));
    }
  }
  showNotice("chats", `Imported ${counted(chats.length, "chat")}.`);
}

function setUpChats() {
  const picker = byId("import-file");
  byId("import").onclick = () => picker.click();
  picker.onchange = async () => {
    closeDrawers();
    await orNotice("The file cannot be imported", () => importChats(picker.files[0]));
    picker.value = "";
    showList();
  };
  byId("export-all").onclick = exportAll;
  byId("new-chat").onclick = () => {
    closeDrawers();
    openChat(newChat());
    focusQuestion();
  };
  otherTabs.onmessage = followOtherTab;
  addEventListener("hashchange", openAddressed);
  addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());
}
