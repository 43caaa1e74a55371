// What the scripts of the player and the two lists share. Names and messages reach the page as text, never as HTML.

const TAB = crypto.randomUUID();

function announce(name, detail) {
  dispatchEvent(new CustomEvent(`steadyframe:${name}`, { detail }));
}

function listen(name, handle) {
  addEventListener(`steadyframe:${name}`, event => handle(event.detail));
}

// The elements under `root` that have a data-part, by that name.
function partsOf(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map(part => [part.dataset.part, part]));
}

// Text that has not changed is left alone, so that it can be selected, and a screen reader says it once.
function say(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

// Keep one child of `list` for each name, in order. Those that stay are not rebuilt, so they keep the focus.
function keepRows(list, names, build) {
  const rows = new Map([...list.children].map(row => [row.dataset.name, row]));
  rows.forEach((row, name) => names.includes(name) || row.remove());
  return names.map((name, place) => {
    const row = rows.get(name) ?? build(name);
    row.dataset.name = name;
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
    return row;
  });
}

function showMessages(parts, status) {
  say(parts.error, status?.error);
  keepRows(parts.warnings, status?.warnings ?? [], textContent =>
    Object.assign(document.createElement("p"), { className: "warning", textContent }));
}

function showProgress(bar, status) {
  const { progress, secondsLeft } = status;
  bar.value = progress?.done ?? 0;
  const seconds = Math.ceil(secondsLeft);
  const left = secondsLeft && (seconds < 100 ? `${seconds} s left` : `${Math.round(seconds / 60)} min left`);
  return progress ? [progress.task, progress.note, left].filter(Boolean).join(", ") : "Starting";
}
