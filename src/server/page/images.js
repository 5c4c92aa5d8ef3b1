// Images that are pasted, dropped or picked, waiting to go with the next question.

// Every turn sends all of a chat's images again, and no model looks at more pixels than this.
const LONGEST_SIDE = 2048;
const LARGEST_FILE = 1 << 20;

let attached = []; // data URLs
let attaching = Promise.resolve();

const canSee = () => Boolean(server.props?.modalities.vision);

function dataUrlOf(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function asJpeg(bitmap, scale) {
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
  pen.imageSmoothingQuality = "high";
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", 0.9);
}

async function readImage(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(LONGEST_SIDE / Math.max(bitmap.width, bitmap.height), 1);
  const goesAsItIs = /^image\/(png|jpeg)$/.test(file.type) && file.size <= LARGEST_FILE;
  return goesAsItIs && scale === 1 ? dataUrlOf(file) : asJpeg(bitmap, scale);
}

function setAttached(images) {
  attached = images;
  const thumbnails = images.map((src, index) => {
    const remove = iconButton("close", `Remove image ${index + 1}`, () => {
      setAttached(attached.filter((_, other) => other !== index));
      byId("question").focus();
    });
    return element("span", {}, element("img", { src, alt: `Image ${index + 1}` }), remove);
  });
  fill(byId("attached"), thumbnails);
}

async function attachOne(file) {
  try {
    const image = await readImage(file);
    setAttached([...attached, image]);
    announce("Image added");
  } catch {
    showNotice("image", `“${file.name}” is not an image that this browser can read.`);
  }
}

function attach(files) {
  if (!canSee()) return showNotice("image", "This model cannot see images.");
  clearNotice("image");
  for (const file of files) attaching = attaching.then(() => attachOne(file));
}

function setUpDropping() {
  const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
  const showTarget = (shown) => byId("main").classList.toggle("dropping", shown);
  document.ondragleave = () => showTarget(false);
  document.ondragover = (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault(); // or the browser leaves the page for the file
    showTarget(canSee());
  };
  document.ondrop = (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    showTarget(false);
    attach(event.dataTransfer.files);
  };
}

function setUpImages() {
  const picker = byId("image-file");
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    attach(picker.files);
    picker.value = "";
  };
  // Spreadsheets offer a picture of the text that was copied, and the text is what is meant.
  byId("question").onpaste = ({ clipboardData }) => {
    if (clipboardData.files.length > 0 && !clipboardData.getData("text/plain")) {
      attach(clipboardData.files);
    }
  };
  setUpDropping();
}
