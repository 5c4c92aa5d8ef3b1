// The chats in the browser's IndexedDB. docs/chat-page.md has the format, which every later release
// must go on reading.

const FORMAT = 1;
const NEWER = "a newer version of brisk wrote it";

// Over plain HTTP a page has no crypto.randomUUID.
function newChatId() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
}

function newChat() {
  const now = Date.now();
  const id = newChatId();
  return { format: FORMAT, id, revision: 0, title: "", created: now, updated: now, messages: [] };
}

function isMessage(message) {
  const { role, content, images = [], reasoning = "", figures } = message ?? {};
  if (figures === null) return false;
  const isImage = (image) => typeof image === "string" && image.startsWith("data:image/");
  const hasText = typeof content === "string" && typeof reasoning === "string";
  return ["user", "assistant"].includes(role) && hasText && Array.isArray(images) &&
    images.every(isImage);
}

function checkChat(chat) {
  if (chat?.format > FORMAT) throw new Error(NEWER);
  const isListed = typeof chat?.id === "string" && typeof chat.title === "string";
  const isWhole = isListed && Number.isFinite(chat.updated) && chat.messages?.every?.(isMessage);
  if (!isWhole || chat.format !== FORMAT) throw new Error("it is not a chat that brisk wrote");
  return chat;
}

// ---- The database ----

let connection = null;

function openDatabase() {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("brisk", FORMAT);
    opening.onupgradeneeded = () => {
      const chats = opening.result.createObjectStore("chats", { keyPath: "id" });
      chats.createIndex("listing", ["updated", "title"]); // so that listing reads no images
    };
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => resolve(opening.result);
  }).then((database) => {
    // A newer page in another tab cannot upgrade the store until this one lets go.
    database.onversionchange = database.onclose = () => {
      database.close();
      connection = null;
    };
    return database;
  });
}

// Gives what `work` returned, once all of its requests have been committed.
async function transact(mode, work) {
  const database = await (connection ??= openDatabase()).catch((error) => {
    connection = null;
    throw error;
  });
  return new Promise((resolve, reject) => {
    const transaction = database.transaction("chats", mode);
    const result = work(transaction.objectStore("chats"));
    transaction.oncomplete = () => resolve(result);
    transaction.onabort = () => reject(transaction.error ?? new Error("the browser refused"));
  });
}

function storeFault(error) {
  if (error.name === "QuotaExceededError") return "the browser’s storage is full";
  if (error.name === "VersionError") return "the store belongs to a newer version of brisk";
  return error.message.replace(/\.$/, "");
}

// ---- The interface ----

const otherTabs = new BroadcastChannel("brisk"); // carries the id of each chat that changes

// Ids and titles, newest first.
function listStored() {
  return transact("readonly", (chats) => {
    const entries = [];
    chats.index("listing").openKeyCursor(null, "prev").onsuccess = ({ target: { result } }) => {
      if (result) entries.push({ id: result.primaryKey, title: result.key[1] });
      result?.continue();
    };
    return entries;
  });
}

const readStored = async (id) => (await transact("readonly", (chats) => chats.get(id))).result;
const readAllStored = async () => (await transact("readonly", (chats) => chats.getAll())).result;

async function deleteStored(id) {
  await transact("readwrite", (chats) => chats.delete(id));
  otherTabs.postMessage(id);
}

// If the stored chat has changed since this one was read, both are kept: this one gets a new id,
// and the result is true.
async function writeStored(chat) {
  const record = { ...chat, revision: (chat.revision ?? 0) + 1 };
  await transact("readwrite", (chats) => {
    chats.get(chat.id).onsuccess = ({ target: { result: stored } }) => {
      if (stored && (stored.revision !== chat.revision || stored.format !== FORMAT)) {
        Object.assign(record, { id: newChatId(), title: `${chat.title} (copy)` });
      }
      chats.put(record);
    };
  });
  const forked = record.id !== chat.id;
  Object.assign(
    chat,
    { revision: record.revision },
    forked && { id: record.id, title: record.title },
  );
  otherTabs.postMessage(chat.id);
  return forked;
}
