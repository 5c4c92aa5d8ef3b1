// The settings and the API key. Each has its own entry in the browser's storage, as plain text.

function recall(name) {
  try {
    return sessionStorage.getItem(`brisk.${name}`) ?? localStorage.getItem(`brisk.${name}`) ?? "";
  } catch {
    return ""; // storage is turned off
  }
}

function remember(name, value, storage = "localStorage") {
  try {
    window[storage].setItem(`brisk.${name}`, value);
  } catch {
    showNotice(
      "settings",
      "The browser cannot keep this setting, so it lasts until the page closes.",
    );
  }
}

function chosenSettings() {
  const temperature = byId("temperature");
  const isChosen = temperature.value !== "" && temperature.validity.valid;
  return {
    instructions: byId("instructions").value.trim(),
    temperature: isChosen ? temperature.valueAsNumber : undefined,
  };
}

function setUpSettings() {
  for (const name of ["instructions", "temperature"]) {
    byId(name).value = recall(name);
    byId(name).oninput = () => remember(name, byId(name).value);
    addEventListener("storage", ({ key, newValue }) => {
      if (key === `brisk.${name}`) byId(name).value = newValue ?? "";
    });
  }
  byId("open-settings").onclick = () => byId("settings").showModal();
}
