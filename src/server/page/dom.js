// Building the document out of nodes, so that no text is ever read as HTML.

const byId = (id) => document.getElementById(id);

// A child is a node, a string, a list of those, or something false, which is left out.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
}

// Touches only the children that differ, so that a selection or the focus in the others survives.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function icon(name) {
  const space = "http://www.w3.org/2000/svg";
  const picture = document.createElementNS(space, "svg");
  picture.setAttribute("class", "icon");
  picture.setAttribute("aria-hidden", "true");
  picture.appendChild(document.createElementNS(space, "use")).setAttribute("href", `#icon-${name}`);
  return picture;
}

function iconButton(name, label, onclick) {
  const button = element("button", { type: "button", title: label, onclick }, icon(name));
  button.setAttribute("aria-label", label);
  return button;
}

function textButton(label, onclick) {
  return element("button", { type: "button", className: "outlined", onclick }, label);
}

// For screen readers.
function announce(text) {
  byId("spoken").textContent = text;
}

const sentence = (clause) =>
  clause.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// ---- Notices, of which there is at most one on each topic ----

const notices = new Map();

function clearNotice(topic) {
  notices.get(topic)?.remove();
  notices.delete(topic);
}

function showNotice(
  topic,
  text,
  button = iconButton("close", "Dismiss", () => clearNotice(topic)),
) {
  if (notices.get(topic)?.firstChild.textContent === text) return;
  clearNotice(topic);
  notices.set(topic, element("div", { className: "notice" }, element("p", {}, text), button));
  byId("notices").append(notices.get(topic));
}

// ---- Copying ----

// Over plain HTTP, as from a phone, a page has no navigator.clipboard.
async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const focused = document.activeElement;
  const field = element("textarea", { className: "unseen", value: text, readOnly: true });
  document.body.appendChild(field).select();
  const copied = document.execCommand("copy");
  field.remove();
  focused.focus();
  if (!copied) throw new Error("refused");
}

function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    try {
      await copyText(text);
    } catch {
      return showNotice("copy", "The browser did not allow copying. Select the text instead.");
    }
    announce("Copied");
    fill(button, icon("done"));
    setTimeout(() => fill(button, icon("copy")), 1500);
  });
  return button;
}
